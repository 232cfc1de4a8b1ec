"""Searches on real servers. These run unchanged on the local runner and on Temporal."""

import pytest

import backprop
from tests.e2e.tables import QUICK, SEARCH, blobs, history, trial_results
from tests.harness import importing_from, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::backprop.ModelWarning")

TABLE = blobs(300)


def has_ended_trials(job, count):
    return job.refresh().progress.trials >= count


@pytest.fixture(scope="module")
def unbroken(bp):
    job = bp.train(TABLE, "label", model="searched", **SEARCH)
    job.wait()
    return job


def test_a_search_is_one_job_and_one_version_from_every_worker(server, bp, unbroken):
    assert [job.name for job in bp.jobs.list(model="searched")] == [unbroken.name]
    assert bp.predict("searched", blobs(3)).version == "searched@1"
    trials, progress = unbroken.trials(), unbroken.refresh().progress
    assert sorted(trial.number for trial in trials) == list(range(1, SEARCH["trials"] + 1))
    assert sum(trial.weight for trial in trials) == pytest.approx(1)
    assert progress.trials == len(trials)
    assert [trial.number for trial in progress.leaders] == [trial.number for trial in trials[:5]]
    assert len(history(unbroken)) == progress.epoch > 0
    events = [
        entry["event"] for entry in server.log() if entry.get("job", "").startswith(f"{unbroken.name}.")
    ]
    assert events.count("table read") <= 2 < events.count("job started")


def test_one_worker_that_is_killed_and_cancelled_gives_the_same_bits(start_server, unbroken):
    server = start_server(workers=1, checkpoint_seconds=0.05)
    with server.client(timeout=120) as bp:
        job = bp.train(TABLE, "label", model="searched", **SEARCH)
        wait_until(lambda: has_ended_trials(job, 1))
        assert job.cancel().state == "cancelled"
        assert "running" not in [trial.state for trial in job.trials()]
        job.resume()
        wait_until(lambda: has_ended_trials(job, 3))
        server.kill_workers()
        finished = {trial.number: trial.seconds for trial in job.trials() if trial.state == "succeeded"}
        assert job.wait().fingerprint == unbroken.wait().fingerprint
        assert (trial_results(job), history(job)) == (trial_results(unbroken), history(unbroken))
        assert finished.items() <= {(trial.number, trial.seconds) for trial in job.trials()}, (
            "none is repeated"
        )
    assert not server.log("internal error")


@pytest.mark.parametrize("is_search", [True, False])
def test_a_job_whose_plan_a_later_release_cannot_follow_starts_again(start_server, tmp_path, is_search):
    options = SEARCH if is_search else {"epochs": 3000, "patience": 0, "hidden": [8], "members": 1}
    server = start_server(checkpoint_seconds=0.05)
    with server.client(timeout=120) as bp:
        unbroken = bp.train(TABLE, "label", model="replanned", **options)
        expected = unbroken.wait().fingerprint
        job = bp.train(TABLE, "label", model="replanned", **options)
        wait_until(lambda: has_ended_trials(job, 1) if is_search else bp.jobs.checkpoints(job.name))
        assert job.cancel().state == "cancelled"
        later_release = "import backpropd.training.plan.file as file\nfile.FORMAT += 1\n"
        (tmp_path / "sitecustomize.py").write_text(later_release)
        server.env = importing_from(tmp_path)
        server.restart()
        version = job.resume().wait()
        assert version.fingerprint == expected
        assert [found.code for found in version.findings].count("started_again") == 1
        assert history(job) == history(unbroken)
        assert trial_results(job) == trial_results(unbroken)
    assert not server.log("internal error")


def test_a_search_lets_others_in_and_cancel_stops_all_of_it(bp):
    endless = bp.train(TABLE, "label", model="endless-search", epochs=10, budget=3600)
    wait_until(lambda: has_ended_trials(endless, 3))
    bp.train(TABLE, "label", model="meanwhile", **QUICK).wait()
    assert endless.refresh().state == "running"
    endless.cancel()
    after = bp.train(TABLE, "label", model="meanwhile", **QUICK)
    assert after.queue_position == 1
    after.wait()
    bp.jobs.delete(endless.name)


def test_a_budget_ends_with_the_best_so_far_even_of_an_unfinished_default(bp):
    job = bp.train(TABLE, "label", model="hurried", epochs=1_000_000, patience=0, budget=1.5)
    assert job.wait().name == "hurried@1"
    assert [(trial.number, trial.weight) for trial in job.trials() if trial.state == "succeeded"] == [(1, 1)]


def test_a_trial_that_diverges_fails_alone(bp):
    rows = blobs(100) | {"label": blobs(100)["x0"] * 3}
    options = {"optimizer": "sgd", "epochs": 3, "trials": 9}
    job = bp.train(rows, "label", model="daring", ranges={"learning_rate": [0.01, 1e9]}, **options)
    job.wait()
    assert any("diverged" in trial.error for trial in job.trials() if trial.state == "failed")
    with pytest.raises(backprop.JobFailed, match="no trial"):
        bp.train(rows, "label", model="doomed", learning_rate=1e9, **options).wait()
