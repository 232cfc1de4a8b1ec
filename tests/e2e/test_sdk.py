import io
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest

import backprop
from tests.harness import has_ended

QUICK = {"preset": "plain", "hidden": 8, "epochs": 60, "learning_rate": 0.05, "seed": 1}
X = np.random.default_rng(0).normal(size=(120, 3))
SIDE = (X[:, 0] > 0).astype(int)
FRAME = pd.DataFrame(
    {"x": X[:, 0], "colour": ["red", "blue", None] * 40, "pet": np.array(["cat", "dog"])[SIDE]}
)


@pytest.fixture(scope="module")
def pets(bp):
    return bp.train(FRAME, "pet", model="sdk-pets", **QUICK).wait()


@pytest.mark.parametrize(
    "labels", [[3, 62], [0.5, 1.5], [False, True], ["No", "Yes"], ["cat", "dog"]], ids=str
)
def test_predictions_are_the_users_own_labels(bp, labels):
    y = [labels[side] for side in SIDE]
    answer = bp.predict(bp.train(X, y, model="sdk-labels", task="classification", **QUICK).wait(), X)
    assert answer.classes == labels
    assert {type(value) for value in answer.values.tolist()} == {type(labels[0])}
    assert np.mean(answer.values == np.array(y)) > 0.95
    assert answer.values.tolist() == [labels[best] for best in answer.probabilities.argmax(axis=1)]


def test_classes_that_are_numbers_also_give_their_expected_value(bp, pets):
    stars = np.array([1, 2, 10])[np.digitize(X[:, 0], [-0.5, 0.5])]
    answer = bp.predict(bp.train(X, stars, model="sdk-stars", task="classification", **QUICK).wait(), X)
    np.testing.assert_allclose(answer.expected, answer.probabilities @ [1, 2, 10], rtol=1e-5)
    assert bp.predict(pets, FRAME).expected is None


def test_several_targets_come_back_side_by_side(bp):
    y = np.c_[X[:, 0] * 2, X[:, 1] - 1]
    version = bp.train(X, y, model="sdk-several", **QUICK).wait()
    answer = bp.predict(version, X)
    assert answer.probabilities is None
    np.testing.assert_allclose(answer.values, y, atol=0.6)
    assert bp.evaluate(version, X, y).metrics.r2 > 0.95


def test_every_form_of_the_same_rows_gets_the_same_answer(bp, pets, tmp_path):
    FRAME.to_csv(path := tmp_path / "pets.csv", index=False)
    expected = bp.predict(pets, FRAME).probabilities
    forms = [path, io.StringIO(path.read_text()), FRAME.to_dict("records"), pl.read_csv(path)]
    for rows in [*forms, pl.read_csv(path).to_arrow(), FRAME.astype({"colour": "category"})]:
        np.testing.assert_allclose(bp.predict(pets, rows).probabilities, expected, atol=1e-5)
    assert bp.predict(pets, path, keep="colour").kept == {"colour": ["red", "blue", ""] * 40}
    assert len(bp.predict(pets, FRAME[:0])) == 0


def test_many_rows_stream_through_in_order(bp, pets):
    many = pd.concat([FRAME] * 500)
    parts = list(bp.predict_stream(pets, many))
    assert len(parts) > 1
    expected = bp.predict(pets, FRAME).values.tolist() * 500
    assert (
        [value for part in parts for value in part.values]
        == bp.predict(pets, many).values.tolist()
        == expected
    )


def test_threads_share_a_client(bp, pets):
    rows = FRAME.to_dict("records")
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda row: bp.predict(pets, row).values[0], rows))
    assert answers == bp.predict(pets, rows).values.tolist()


def test_weights_and_validation_rows_may_be_arrays(bp):
    flipped = np.r_[SIDE, 1 - SIDE]
    weights = np.r_[np.ones(120), np.zeros(120)]
    options = {**QUICK, "task": "classification", "weight": weights, "validation": (X[:50], SIDE[:50])}
    evaluation = bp.train(np.r_[X, X], flipped, model="sdk-weights", **options).wait().evaluation
    assert evaluation.row_count == 50
    assert evaluation.metrics.accuracy > 0.95


def test_a_validation_file_is_read_as_the_training_file_was(bp):
    def table(amounts):
        return io.StringIO("x;y\n" + "".join(f"{x:.3f};{2 * x:.3f}\n".replace(".", ",") for x in amounts))

    # Alone, "1,250" would be over a thousand. The training file's "0,250" shows what the comma is.
    training = np.linspace(0, 3, 200)
    validation = np.linspace(1, 3, 20)
    version = bp.train(table(training), "y", model="sdk-style", validation=table(validation), **QUICK).wait()
    assert version.evaluation.metrics.rmse < 0.5


def test_an_error_offers_keywords_and_a_stream_counts_all_its_rows(bp, pets):
    with pytest.raises(backprop.InvalidArgument, match="day_first=True") as refusal:
        bp.datasets.upload(io.StringIO("day,n\n01/02/2024,1\n03/04/2024,2\n"))
    assert "day_first" not in refusal.value.message and "--" not in str(refusal.value)
    rows = pd.DataFrame({"x": np.zeros(50_000), "colour": ["green"] * 15_000 + ["red"] * 34_999 + ["green"]})
    [finding] = bp.predict(pets, rows).findings
    assert "15,001" in finding.message


def test_a_serious_finding_is_a_warning_at_the_callers_line(bp):
    job = bp.train(
        pd.concat([FRAME.assign(copy=FRAME["pet"], x=X[:, n]) for n in (1, 2)]), "pet", model="sdk-leak"
    )
    with pytest.warns(backprop.ModelWarning, match="sdk-leak@1: .*'copy'") as caught:
        version = job.wait()
    assert caught[0].filename == __file__
    assert len(caught) == sum(finding.serious for finding in version.findings)


def test_a_refused_job_names_the_field_and_leaves_no_dataset(bp):
    before = {dataset.name for dataset in bp.datasets.list()}
    with pytest.raises(backprop.InvalidArgument) as refusal:
        bp.train(FRAME[1:], "pet", model="sdk-refused", hidden=[0])
    assert "hidden" in refusal.value.field
    assert {dataset.name for dataset in bp.datasets.list()} == before


def test_an_upload_that_fails_midway_stores_nothing(bp):
    before = len(bp.datasets.list())
    with pytest.raises(backprop.InvalidArgument, match="row 20001"):
        bp.datasets.upload([{"a": 1.5}] * 20_000 + [{"a": float("inf")}])
    assert len(bp.datasets.list()) == before


def test_a_job_is_cancelled_resumed_and_deleted(bp):
    dataset = bp.datasets.upload(FRAME)
    job = bp.train(dataset, "pet", model="sdk-long", **{**QUICK, "epochs": 5_000_000})
    with pytest.raises(backprop.DeadlineExceeded, match="was not cancelled"):
        job.wait(timeout=0.1)
    assert next(job.watch()).epoch == 1
    job.cancel()
    with pytest.raises(backprop.JobCancelled):
        job.wait()
    assert not job.resume().done
    assert bp.jobs.cancel(job).state == "cancelled"
    assert [found.name for found in bp.jobs.list(model="sdk-long", state="Cancelled")] == [job.name]
    bp.jobs.delete(job)
    with pytest.raises(backprop.NotFound):
        job.refresh()


def test_a_failed_job_raises_with_the_cause(bp):
    job = bp.train(X, X[:, 0], model="sdk-diverges", preset="plain", optimizer="sgd", learning_rate=1e6)
    with pytest.raises(backprop.JobFailed, match="diverged"):
        job.wait()


def test_versions_are_exported_imported_promoted_and_rolled_back(bp, pets, tmp_path):
    file = pets.export(tmp_path / "pets.safetensors")
    first, second = (bp.models.import_file(file, model="sdk-copy") for _ in range(2))
    assert first.fingerprint == pets.fingerprint
    assert bp.models.versions("sdk-copy", limit=1)[0].name == second.name
    bp.models.promote(first)
    bp.models.promote(second)
    assert bp.models.rollback("sdk-copy").aliases == {"prod": 1}
    assert bp.predict("sdk-copy", FRAME).version == "sdk-copy@1"
    assert bp.models.delete_alias("sdk-copy", "prod").aliases == {}
    bp.models.delete(first)
    with pytest.raises(backprop.NotFound):
        first.export(file)
    assert list(tmp_path.iterdir()) == [file]
    assert bp.models.import_file(file, model="sdk-copy").number == 3


def test_a_watcher_rides_out_a_restart_and_sees_each_epoch_once(start_server):
    server = start_server()
    with server.client(timeout=120) as bp, ThreadPoolExecutor(2) as threads:
        job = bp.train(X, SIDE, model="m", task="classification", **{**QUICK, "hidden": [32], "epochs": 1500})
        waiter = threads.submit(bp.jobs.get(job.name).wait)
        watcher = job.watch()
        epochs = [next(watcher).epoch]
        server.kill()
        retried = threads.submit(bp.datasets.upload, X)
        server.start()
        epochs += [progress.epoch for progress in watcher]
        assert epochs == list(range(1, 1501))
        assert waiter.result().name == "m@1"
        assert [retried.result().name, job.dataset] == [dataset.name for dataset in bp.datasets.list()]


def test_with_no_server_the_first_call_fails_at_once_and_says_how_to_start_one():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with backprop.Client(f"127.0.0.1:{unused.getsockname()[1]}", timeout=600) as bp:
            started = time.monotonic()
            for call in (bp.jobs.list, lambda: bp.train(X, SIDE, model="m"), bp.learn("m").__enter__):
                with pytest.raises(backprop.Unavailable, match="backpropd serve"):
                    call()
            assert time.monotonic() - started < 60


def test_a_private_server_ignores_the_environment_and_ends_with_its_client(monkeypatch):
    monkeypatch.setenv("BACKPROPD_MAX_COLUMNS", "1")
    monkeypatch.setenv("BACKPROP_TLS", "1")
    before = set(psutil.Process().children())
    with backprop.local(workers=1) as bp:
        assert bp.datasets.upload(X).column_count == 3
        (process,) = set(psutil.Process().children()) - before
    assert has_ended(process)
    with pytest.raises(backprop.FailedPrecondition, match="closed"):
        bp.jobs.list()
