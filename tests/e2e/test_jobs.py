"""A job's life. These run unchanged on the local runner and on Temporal."""

from contextlib import closing
from itertools import islice

import numpy as np
import pytest

import backprop
from backprop import v1 as pb
from backprop.v1.job_pb2_grpc import JobServiceStub
from backpropd.config.limits import Limits
from backpropd.config.names import new_name
from backpropd.config.settings import Location
from backpropd.core.access import Role, add_token
from backpropd.store import Store
from tests.e2e.tables import ENDLESS, QUICK, STATEFUL, blobs, epochs_for, history
from tests.harness import wait_until
from tests.store.records import own


@pytest.fixture(scope="module")
def dataset(bp):
    return bp.datasets.upload(blobs(2000, 10))


def test_each_success_publishes_the_next_version(bp, dataset):
    first = bp.train(dataset, "label", model="series", seed=1, **QUICK).wait()
    before = bp.predict("series", blobs(20, 10)).probabilities
    second = bp.train(dataset, "label", model="series", seed=2, **QUICK).wait()
    assert (first.name, second.name) == ("series@1", "series@2")
    assert bp.predict("series", blobs(20, 10)).version == "series@2"
    np.testing.assert_array_equal(bp.predict("series@1", blobs(20, 10)).probabilities, before)


def test_the_same_seed_gives_the_same_bits(bp, dataset):
    jobs = [bp.train(dataset, "label", model="seeded", epochs=3, seed=seed) for seed in (7, 7, 8)]
    same, again, other = (job.wait().fingerprint for job in jobs)
    assert same == again != other


def test_a_job_records_its_full_spec_and_progress(bp, dataset):
    job = bp.train(dataset, "label", model="recorded", epochs=4, **STATEFUL)
    assert (job.spec.task, job.spec.optimizer, job.spec.learning_rate) == ("binary", "adam", 0.001)
    job.wait()
    polled = bp.jobs.get(job.name)
    assert (polled.state, polled.progress.epoch, polled.progress.metric_name) == ("succeeded", 4, "accuracy")
    assert polled.progress.rows_per_second > 0
    assert polled.create_time <= polled.start_time <= polled.end_time


def test_a_job_says_what_the_reader_left_out(bp, tmp_path):
    rows = "".join(f"{row % 7}.5,{row % 3}.25\n" for row in range(30))
    (tmp_path / "report.csv").write_text(f"Monthly report\n\nsize,price\n{rows}")
    job = bp.train(tmp_path / "report.csv", "price", model="titled", **QUICK)
    assert "title_rows" in [found.code for found in job.findings]


def test_a_watcher_that_leaves_and_returns_sees_each_epoch_once(bp, dataset):
    job = bp.train(dataset, "label", model="watched", **ENDLESS)
    seen = [progress.epoch for progress in islice(job.watch(), 5)]
    wait_until(lambda: job.refresh().progress.epoch > 10)
    job.cancel()
    seen += [progress.epoch for progress in job.watch(after_epoch=seen[-1])]
    assert seen == list(range(1, len(seen) + 1))
    assert len(seen) > 10


def test_a_long_history_arrives_whole(bp):
    job = bp.train(blobs(4), "label", model="long", preset="plain", hidden=[2], epochs=25_000)
    job.wait()
    assert [progress.epoch for progress in job.watch()] == list(range(1, 25_001))


def test_a_cancelled_job_resumes_to_the_unbroken_result(bp, dataset):
    options = STATEFUL | {"epochs": epochs_for(bp, dataset, 1.5, **STATEFUL)}
    unbroken = bp.train(dataset, "label", model="unbroken", **options)
    job = bp.train(dataset, "label", model="paused", **options)
    next(job.watch())
    assert job.cancel().state == "cancelled"
    with pytest.raises(backprop.JobCancelled):
        job.wait()
    [checkpoint] = wait_until(lambda: bp.jobs.checkpoints(job.name))
    assert job.resume().wait().fingerprint == unbroken.wait().fingerprint
    assert job.resumed_epochs == [checkpoint.progress.epoch]
    assert history(job) == history(unbroken)


def test_queued_jobs_know_their_place_and_can_be_cancelled(bp, dataset):
    running = [bp.train(dataset, "label", model="busy", **ENDLESS) for _ in range(2)]
    for job in running:
        next(job.watch())
    first, second = (bp.train(dataset, "label", model="waiting", **QUICK) for _ in range(2))
    assert (first.refresh().queue_position, second.refresh().queue_position) == (1, 2)
    with pytest.raises(backprop.FailedPrecondition, match="in use by job-"):
        bp.datasets.delete(dataset)
    first.cancel()
    assert second.refresh().queue_position == 1
    for job in running:
        job.cancel()
    assert second.wait().name == "waiting@1"
    assert first.refresh().attempt == 0


def test_a_long_line_of_jobs_does_not_shut_another_out(bp, dataset):
    running = [bp.train(dataset, "label", model="busy", **ENDLESS) for _ in range(2)]
    for job in running:
        next(job.watch())
    line = [bp.train(dataset, "label", model="sweep", **QUICK) for _ in range(24)]
    newcomer = bp.train(dataset, "label", model="newcomer", **QUICK)
    assert newcomer.queue_position <= 3
    for job in running:
        job.cancel()
    for job in (newcomer, *line):
        job.wait()
    assert sum(job.start_time < newcomer.start_time for job in line) < 12


def test_tokens_take_turns_whatever_their_models(start_server, tmp_path):
    tokens = [add_token(tmp_path / "tokens", Role.TRAIN, "") for _ in range(2)]
    server = start_server(workers=0, tokens_file=tmp_path / "tokens", max_queued_jobs=6)
    with server.client(token=tokens[0]) as busy, server.client(token=tokens[1]) as other:
        dataset = busy.datasets.upload(blobs())
        line = [busy.train(dataset, "label", model=f"sweep-{number}", **QUICK) for number in range(6)]
        with pytest.raises(backprop.ResourceExhausted, match="queued jobs"):
            busy.train(dataset, "label", model="one-more", **QUICK)
        assert other.train(dataset, "label", model="other", **QUICK).queue_position == 3
        assert [job.refresh().queue_position for job in line] == [1, 2, 4, 5, 6, 7]


def test_no_later_job_passes_one_that_waits_for_memory(start_server, tmp_path):
    server = start_server(workers=2, max_job_memory_bytes=2**32)
    location = Location(
        server.data_dir, server.flags.get("database_url", ""), server.flags.get("blob_url", "")
    )
    with server.client() as bp, closing(Store(location, tmp_path)) as store:
        dataset = bp.datasets.upload(blobs())

        def add_large():
            """Of a size that no quick job really has."""
            job = pb.Job(name=new_name("job"), model="m", dataset=dataset.name, spec=spec)
            job = own(store).jobs.add(job, Limits(), memory_bytes=2**32, useful_threads=1)
            return bp.jobs.get(job.name)

        spec = own(store).jobs.get(bp.train(dataset, "label", model="m", **QUICK).name).spec
        in_the_way = bp.train(dataset, "label", model="m", **ENDLESS)
        next(in_the_way.watch())
        unwanted = add_large()
        wait_until(lambda: waits_for_room(server, unwanted))
        behind = bp.train(dataset, "label", model="m", **QUICK)
        unwanted.cancel()
        behind.wait()

        large = add_large()
        wait_until(lambda: waits_for_room(server, large))
        later = [bp.train(dataset, "label", model="m", **QUICK) for _ in range(4)]
        in_the_way.cancel()
        for job in (large, *later):
            job.wait()
        assert large.end_time <= min(job.start_time for job in later)


def waits_for_room(server, job):
    return job.name in [entry["job"] for entry in server.log("job waits for memory")]


def test_a_job_trains_on_from_a_version_and_leaves_it_untouched(bp, dataset):
    source = bp.train(dataset, "label", model="source", **QUICK).wait()
    new_rows = blobs(100, 10, seed=5)
    new_rows["label"][:] = "yes"
    job = bp.train(new_rows, "label", model="continued", start_from="source", epochs=2)
    assert job.start_from == "source@1"
    assert job.wait().fingerprint != source.fingerprint == bp.models.version("source").fingerprint
    assert list(bp.predict("continued", blobs(3, 10)).classes) == ["no", "yes"]


def test_a_job_started_from_a_checkpoint_outlives_its_source(bp, dataset):
    source = bp.train(dataset, "label", model="abandoned", **ENDLESS)
    next(source.watch())
    source.cancel()
    checkpoint = wait_until(lambda: bp.jobs.checkpoints(source.name))[0]
    job = bp.train(blobs(100, 10, seed=6), "label", model="branched", start_from=checkpoint, epochs=2)
    bp.jobs.delete(source.name)
    assert job.wait().name == "branched@1"


def test_a_diverged_job_says_so_and_publishes_nothing(bp):
    inputs = np.linspace(0, 1, 100)[:, None]
    options = {"preset": "plain", "optimizer": "sgd", "learning_rate": 1e6}
    with pytest.raises(backprop.JobFailed, match=r"diverged.*epoch \d+.*lower"):
        bp.train(inputs, inputs[:, 0] * 3.5, model="diverged", **options).wait()
    with pytest.raises(backprop.NotFound):
        bp.models.get("diverged")


def test_a_retried_submission_makes_one_job(server, bp, dataset):
    job = pb.Job(dataset=dataset.name, model="retried", spec=pb.TrainingSpec(targets=["label"], epochs=1))
    with server.channel() as channel:
        names = {
            JobServiceStub(channel).CreateJob(pb.CreateJobRequest(job=job, request_id="r")).name for _ in "ab"
        }
    assert [job.wait().name for job in bp.jobs.list(model="retried")] == ["retried@1"]
    assert len(names) == 1


@pytest.mark.parametrize(
    ("wrong", "field"),
    [
        ({"target": None}, "target"),
        ({"target": "lable"}, "target"),
        ({"hidden": [8, 0]}, "hidden"),
        ({"activation": "rleu"}, "activation"),
        ({"model": "../escape"}, "model"),
        ({"learning_rate": float("nan")}, "learning_rate"),
    ],
)
def test_a_bad_job_is_refused_at_submission_by_field(bp, dataset, wrong, field):
    with pytest.raises(backprop.InvalidArgument) as refusal:
        bp.train(dataset, **{"target": "label", "model": "refused"} | wrong)
    assert field in refusal.value.field
    assert not bp.jobs.list(model="refused")
