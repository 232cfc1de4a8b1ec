"""Other people's servers, as child processes on loopback."""

import os
import random
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from tests.harness import has_ended, wait_until

ROOT = Path(__file__).parents[2]

# Below the ports that the kernel hands out, so that nothing takes a server's port while it restarts.
_PORTS = iter(random.SystemRandom().sample(range(12_000, 32_000), 2_000))


def tool(name):
    found = shutil.which(name, path=ROOT / ".tools/cluster/bin") or shutil.which(name)
    assert found, f"{name} is not installed; run .ci/install-cluster-tools"
    return found


def run(*command, **options):
    """The output of a command that must succeed."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{result.stdout[-5000:]}{result.stderr[-5000:]}"
    return result.stdout


def free_port():
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no port is free")


class Daemon:
    """A subclass gives the command, and says when it answers. A restart keeps the folder and the ports."""

    def __init__(self, folder):
        self.folder = folder
        self.log_file = folder / "log"
        self.process = None
        folder.mkdir()

    def command(self):
        raise NotImplementedError

    def answers(self):
        raise NotImplementedError

    def launch(self):
        env = os.environ | {"TMPDIR": str(self.folder), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        with self.log_file.open("a") as log:
            command = list(map(str, self.command()))
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder, env=env)

    def wait(self, seconds=120):
        wait_until(lambda: self.process.poll() is not None or self.answers(), seconds)
        assert self.process.poll() is None, self.log_file.read_text()[-5000:]

    def start(self):
        self.launch()
        self.wait()

    def kill(self):
        if self.process and self.process.poll() is None:
            parent = psutil.Process(self.process.pid)
            parent.suspend()  # or it would replace its children
            family = [*parent.children(recursive=True), parent]
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()
            wait_until(lambda: all(map(has_ended, family)))
