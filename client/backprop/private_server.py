"""A server of one's own, for a script, a notebook or a test."""

import os
import re
import subprocess
import sys
import tempfile
import weakref
from contextlib import ExitStack
from importlib.util import find_spec

from backprop.client import Client
from backprop.errors import FailedPrecondition, Unavailable

_STOP_SECONDS = 30


class LocalClient(Client):
    """A client that stops its server when it is closed, or when this process ends."""

    def __init__(self, address: str, http_address: str, server: ExitStack) -> None:
        super().__init__(address, project="", token="", tls=False, tls_ca="", tls_cert="", tls_key="")
        self.http_address = http_address
        # Jobs and versions hold the link, and so keep the server for as long as they can call it.
        self._stop_server = weakref.finalize(self._link, server.close)

    def close(self) -> None:
        super().close()
        self._stop_server()


def local(data_dir: str | os.PathLike[str] | None = None, workers: int | None = None) -> LocalClient:
    """Start a private server on free loopback ports. Without `data_dir`, closing deletes its data."""
    if find_spec("backpropd") is None:
        raise FailedPrecondition(
            "backprop.local() needs the server, and only the client is installed: "
            "run `pip uninstall backprop-client`, then `pip install .` at the top of backprop's repository"
        )
    with ExitStack() as server:
        folder = data_dir or server.enter_context(tempfile.TemporaryDirectory(prefix="backprop-"))
        log = server.enter_context(tempfile.TemporaryFile("a+", errors="replace"))
        command = [sys.executable, "-m", "backpropd", "serve", "--data-dir", os.fspath(folder)]
        command += ["--listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0", "--stop-with-stdin"]
        command += ["--serving-processes", "1"]  # one client makes one connection
        if workers is not None:
            command += ["--workers", str(workers)]
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env={name: value for name, value in os.environ.items() if not re.match("BACKPROPD?_", name)},
            start_new_session=True,  # Ctrl-C in a notebook interrupts the cell, not the server.
        )
        server.enter_context(process)
        server.callback(_stop, process)
        for line in process.stdout or ():
            if ready := re.search(r"is ready: grpc=(\S+) http=(\S+)", line):
                return LocalClient(ready[1], ready[2], server.pop_all())
        process.wait()
        log.seek(0)
        last_line = log.read().strip().rpartition("\n")[2]
        raise Unavailable(f"the private server did not start: {last_line}")


def _stop(process: subprocess.Popen[str]) -> None:
    process.terminate()
    try:
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
