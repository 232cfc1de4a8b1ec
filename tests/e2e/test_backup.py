import fcntl
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

import backprop
from tests.e2e.tables import ENDLESS, QUICK, blobs
from tests.harness import Server, backpropd, clean_environment, wait_until


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    """A data folder with a dataset and three versions, and their files."""
    with Server(tmp_path_factory.mktemp("source"), workers=1) as server, server.client() as bp:
        dataset = bp.datasets.upload(blobs())
        files = {}
        for _ in range(3):
            name = bp.train(dataset, "label", model="m", **QUICK).wait().name
            [files[name]] = {file.name for file in server.blobs("model")} - set(files.values())
    return server.data_dir, files


@pytest.fixture
def source(stopped, tmp_path):
    folder = shutil.copytree(stopped[0], tmp_path / "source")
    return folder, {name: folder / "blobs" / file for name, file in stopped[1].items()}


def test_a_server_on_a_backup_has_everything(server, bp, start_server, tmp_path):
    version = bp.train(blobs(), "label", model="saved", **QUICK).wait()
    bp.models.promote(version)
    running = bp.train(blobs(), "label", model="unsaved", **ENDLESS)
    next(running.watch())
    copied = backpropd("backup", tmp_path / "copy", "--data-dir", server.data_dir)
    running.cancel()
    assert copied.returncode == 0, copied.stderr
    assert "not empty" in backpropd("backup", tmp_path / "copy", "--data-dir", server.data_dir).stderr

    with start_server(data_dir=tmp_path / "copy").client() as restored:
        assert [d.to_dict() for d in restored.datasets.list()] == [d.to_dict() for d in bp.datasets.list()]
        answers = (client.predict("saved@prod", blobs(5)).probabilities for client in (restored, bp))
        np.testing.assert_array_equal(*answers)
        wait_until(lambda: restored.jobs.get(running.name).attempt == 2)


def test_bad_files_are_named_and_all_the_rest_is_copied(source, start_server, tmp_path):
    folder, files = source
    whole = files["m@1"].read_bytes()
    files["m@1"].write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    files["m@2"].unlink()
    result = backpropd("backup", tmp_path / "copy", "--data-dir", folder)
    assert result.returncode == 1
    assert "m@1: the model's file is damaged" in result.stderr
    assert f"m@2: the model's file is missing ({files['m@2'].name})" in result.stderr
    with start_server(data_dir=tmp_path / "copy", workers=0).client() as bp:
        assert bp.predict("m@3", blobs(3)).version == "m@3"
        with pytest.raises(backprop.DataLoss, match="m@1"):
            bp.predict("m@1", blobs(3))


def test_a_mounted_volume_takes_a_backup_if_it_has_room(source, disk):
    command = ("backup", disk.mount, "--data-dir", source[0])
    (disk.outside / "lost+found").mkdir()
    (disk.outside / "lost+found/taken").write_bytes(bytes(disk.free_bytes() - 2**20))
    assert "has no room for the backup" in backpropd(*command, prefix=disk.prefix).stderr
    (disk.outside / "lost+found/taken").unlink()
    result = backpropd(*command, prefix=disk.prefix)
    assert result.returncode == 0, result.stderr
    assert (disk.outside / "backprop.db").exists()
    assert all((disk.outside / "blobs" / file.name).exists() for file in source[1].values())


@pytest.mark.skipif(sys.platform != "linux", reason="leases on files are Linux's")
def test_a_backup_that_is_stopped_leaves_no_folder_and_no_hold(source, tmp_path):
    def holds():
        with closing(sqlite3.connect(folder / "backprop.db")) as records:
            return records.execute("SELECT name FROM holds").fetchall()

    folder, files = source
    # A lease makes the copy wait for this file, as a slow disk would, and tells us when it does.
    lease = os.open(files["m@1"], os.O_RDONLY)
    command = [sys.executable, "-m", "backpropd", "backup", tmp_path / "backups/copy", "--data-dir", folder]
    asked = []
    earlier = signal.signal(signal.SIGIO, lambda *_: asked.append(True))
    fcntl.fcntl(lease, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    with subprocess.Popen(command, env=clean_environment()) as backup:
        wait_until(lambda: asked)
        assert holds()
        backup.terminate()
        os.close(lease)
    signal.signal(signal.SIGIO, earlier)
    assert backup.returncode == 128 + signal.SIGTERM
    assert not list((tmp_path / "backups").iterdir())
    assert not holds()
