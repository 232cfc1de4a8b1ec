"""A table that is too large for a job's memory trains on a real server, with no option."""

from tests.e2e.tables import blobs
from tests.harness import wait_until

LIMIT = 365 * 2**20  # a worker's own memory, and 15 MiB more
OPTIONS = {"hidden": [16], "members": 1, "epochs": 10, "refit": False}


def test_it_trains_within_the_limit_and_ends_the_same_after_a_kill(start_server):
    server = start_server(workers=1, max_job_memory_bytes=LIMIT, checkpoint_seconds=0.05)
    table = blobs(60_000, 40)  # large enough to be mapped from its file
    with server.client(timeout=120) as bp:
        dataset = bp.datasets.upload(table)
        unbroken = bp.train(dataset, "label", model="large", **OPTIONS)
        version = unbroken.wait()
        assert 0 < unbroken.spec.memory_rows < 30_000
        assert "larger_than_memory" in [finding.code for finding in unbroken.findings]
        assert bp.evaluate(version, table).metrics.accuracy > 0.85

        job = bp.train(dataset, "label", model="large", **OPTIONS)
        wait_until(lambda: bp.jobs.checkpoints(job.name))
        server.kill_workers()
        assert job.wait().fingerprint == version.fingerprint
        assert job.attempt == 2
    assert not [path for path in (server.data_dir / "backprop-scratch").rglob("*") if path.is_file()]
