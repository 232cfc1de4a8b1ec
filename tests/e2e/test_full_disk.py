"""A server whose disk is full to the last byte."""

import os
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

import backprop
from backpropd.store.disk import RESERVE_BYTES, RESERVE_FILE
from tests.e2e.pages import visitor
from tests.e2e.tables import ENDLESS, QUICK, blobs
from tests.harness import Server, backpropd, clean_environment, wait_until


def test_a_full_disk_stops_new_work_and_lets_users_free_space(disk, tmp_path):
    server = Server(tmp_path, prefix=disk.prefix, data_dir=disk.mount / "data", workers=1)
    with server, server.client(timeout=60) as bp:
        dataset = bp.datasets.upload(blobs())
        large = bp.datasets.upload(np.random.default_rng(0).normal(size=(400_000, 10)))
        versions = [bp.train(dataset, "label", model="kept", **QUICK).wait() for _ in range(3)]
        running = bp.train(dataset, "label", model="endless", **ENDLESS)
        next(running.watch())
        unwanted, waiting = (bp.train(dataset, "label", model="waiting", **QUICK) for _ in range(2))

        disk.fill()
        with pytest.raises(backprop.JobFailed, match="disk is full"):
            running.wait()
        wait_until(lambda: server.readiness().status_code == 503)
        assert "disk is full" in server.readiness().text
        for grow in (lambda: bp.datasets.upload(blobs()), lambda: bp.train(dataset, "label", model="new")):
            with pytest.raises(backprop.ResourceExhausted, match="disk is full"):
                grow()

        # Whatever filled the disk takes all that is freed, and a restart is no worse off.
        for act in (
            unwanted.cancel,
            lambda: os.truncate(disk.outside / "data" / RESERVE_FILE, RESERVE_BYTES // 2),  # as if used up
            lambda: bp.models.promote("kept@1"),
            lambda: bp.models.promote("kept@2"),
            lambda: bp.models.rollback("kept"),
            server.restart,
            lambda: bp.models.delete("kept@3"),
            lambda: bp.jobs.delete(versions[0].job),
        ):
            disk.fill()
            act()
        assert bp.predict("kept", blobs(3)).version == "kept@1"
        assert httpx.get(f"{server.http_url}/v2/health/ready", trust_env=False).is_success
        backup = backpropd("backup", tmp_path / "copy", "--data-dir", server.data_dir, prefix=disk.prefix)
        assert backup.returncode == 0, backup.stderr
        assert (waiting.refresh().state, waiting.attempt) == ("queued", 0)
        assert len(server.log("job interrupted")) <= 2, "it is not tried again and again"

        disk.fill()
        bp.datasets.delete(large)
        wait_until(lambda: server.readiness().is_success, 20)  # well before --collect-seconds
        assert waiting.wait().name == "waiting@1"
        assert running.resume().state in ("queued", "running")
        assert not server.log("internal error")


@pytest.mark.parametrize("free_mib", [0, 17], ids=["full", "full in mid-upload"])
def test_files_are_predicted_on_a_full_disk_by_every_interface(disk, tmp_path, free_mib):
    table = pd.DataFrame(blobs(12_000, 10))
    table.to_csv(tmp_path / "rows.csv", index=False)
    table.to_csv(tmp_path / "rows.csv.gz", index=False)
    spare_folders = set(Path("/dev/shm").glob("backprop-*"))
    server = Server(tmp_path, prefix=disk.prefix, data_dir=disk.mount / "data", workers=1)
    with server, server.client() as bp, visitor(server) as web:
        bp.train(table, "label", model="kept", **QUICK).wait()
        expected = bp.predict("kept", tmp_path / "rows.csv").values.tolist()
        disk.fill()
        filler = disk.outside / "filler"
        os.truncate(filler, filler.stat().st_size - free_mib * 2**20)

        for rows in (tmp_path / "rows.csv", tmp_path / "rows.csv.gz", table):
            assert bp.predict("kept", rows).values.tolist() == expected
            assert bp.evaluate("kept", rows).row_count == len(table)
        command = [Path(sys.executable).with_name("backprop"), "predict", "kept", tmp_path / "rows.csv"]
        printed = subprocess.check_output(command, env=clean_environment(BACKPROP_SERVER=server.address))
        assert len(printed.splitlines()) == 1 + len(table)
        download = web.post("/models/kept/1/download", content=(tmp_path / "rows.csv").read_bytes())
        assert len(download.content.partition(b"\0")[0].splitlines()) == 1 + len(table)
        reply = web.post("/v1/models/kept/predict", content=table.to_json(orient="records"))
        assert len(reply.json()["predictions"]) == len(table)
        wait_until(lambda: set(Path("/dev/shm").glob("backprop-*")) <= spare_folders)
