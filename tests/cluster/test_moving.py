"""From a data folder to a cluster, and back."""

import numpy as np

from tests.e2e.tables import QUICK, STATEFUL, blobs, epochs_for, history
from tests.harness import backpropd, wait_until


def test_a_data_folder_moves_to_a_cluster_in_mid_job_and_is_backed_up_from_it(start, backend, tmp_path):
    store = ("--database-url", backend["database_url"], "--blob-url", backend["blob_url"])
    single = start(workers=1, checkpoint_seconds=0.1)
    rows = blobs(20, 10)
    with single.client() as bp:
        dataset = bp.datasets.upload(blobs(2000, 10))
        options = STATEFUL | {"epochs": epochs_for(bp, dataset, 3, **STATEFUL)}
        unbroken = bp.train(dataset, "label", model="moved", **options)
        bp.models.promote(unbroken.wait())
        fingerprint = unbroken.wait().fingerprint
        epochs = history(unbroken)
        answer = bp.predict("moved", rows)
        bp.projects.create("risk", max_running_jobs=1)
        with single.client(project="risk") as risk:
            risk.train(blobs(), "label", model="moved", **QUICK).wait()
            risk_before = risk.projects.get(), risk.events(), risk.models.version("moved@1")
        assert "another server is using" in backpropd("move", "--data-dir", single.data_dir, *store).stderr
        running = bp.train(dataset, "label", model="moved", **options)
        queued = bp.train(dataset, "label", model="queued", **QUICK)
        wait_until(lambda: bp.jobs.checkpoints(running.name))
    assert single.stop() == 0

    moved = backpropd("move", "--data-dir", single.data_dir, *store)
    assert moved.returncode == 0, moved.stderr
    assert "already holds" in backpropd("move", "--data-dir", single.data_dir, *store).stderr
    with start(**backend, workers=1).client() as bp:
        job = bp.jobs.get(running.name)
        assert (job.wait().name, job.wait().fingerprint, history(job)) == ("moved@2", fingerprint, epochs)
        assert job.resumed_epochs[0] > 0
        assert bp.jobs.get(queued.name).wait().name == "queued@1"
        assert bp.predict("moved", rows).version == "moved@1"
        backup = backpropd("backup", tmp_path / "backup", *store)
        assert backup.returncode == 0, backup.stderr

    restored = start(data_dir=tmp_path / "backup", workers=0)
    with restored.client(project="risk") as risk:
        assert (risk.projects.get(), risk.events(), risk.models.version("moved@1")) == risk_before
    with restored.client() as bp:
        np.testing.assert_array_equal(bp.predict("moved@2", rows).probabilities, answer.probabilities)
