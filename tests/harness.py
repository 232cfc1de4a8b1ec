"""A real `backpropd` process for tests."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import grpc
import httpx
import psutil

import backprop

READY = re.compile(r"backpropd is ready: (?:grpc=(\S+) )?http=(\S+)")


def clean_environment(**variables):
    """This environment without a developer's own backprop settings."""
    return {name: value for name, value in os.environ.items() if not name.startswith("BACKPROP")} | variables


def importing_from(folder):
    """The variables with which a server finds the folder's `sitecustomize.py`."""
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


def wait_until(condition, seconds=60):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition was not met in time"
        time.sleep(0.01)
    return result


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def backpropd(*arguments, prefix=(), **variables):
    """Run a command that is expected to end by itself."""
    command = [*prefix, sys.executable, "-m", "backpropd", *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=120, env=clean_environment(**variables)
    )


class Server:
    """Keyword arguments are flags: `workers=1` is `--workers 1`. A restart keeps the folder and the ports."""

    def __init__(self, folder, *, command="serve", env=None, prefix=(), **flags):
        self.data_dir = Path(flags.pop("data_dir", Path(folder, "data")))
        self.log_file = Path(folder, "server.log")
        self.command = command
        self.env = env or {}
        self.prefix = prefix
        self.flags = {"listen": "127.0.0.1:0", "serving_processes": 1} if command == "serve" else {}
        self.flags |= {
            "http_listen": "127.0.0.1:0",
            "data_dir": self.data_dir,
            "stop_with_stdin": True,
        } | flags
        self.process = None

    def start(self, *, whole=True):
        """Returns when it is ready and, if `whole`, all its serving processes are."""
        command = [*self.prefix, sys.executable, "-m", "backpropd", self.command]
        for name, value in self.flags.items():
            if value is not None:  # which leaves the server's default
                command += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
        with self.log_file.open("a") as log:
            pipe = subprocess.PIPE
            env = clean_environment(**self.env)
            self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, text=True, env=env)
        ready = READY.match(self.process.stdout.readline())
        assert ready, self.log_file.read_text()
        self.address, self.http_url = ready.groups()
        self.flags["http_listen"] = self.http_url.partition("://")[2]
        if self.address:
            self.flags["listen"] = self.address
        if whole and self.flags.get("serving_processes", 1) != 1:
            self.wait_for_serving_processes()
        return self

    def wait_for_serving_processes(self):
        """Until every serving process listens on both ports."""

        def listening():
            with suppress(psutil.NoSuchProcess):
                return sum(
                    each.status == psutil.CONN_LISTEN
                    for it in self.serving_processes()
                    for each in it.net_connections()
                )

        count = wait_until(lambda: self.log("serving"))[-1]["processes"] - 1
        wait_until(lambda: listening() == 2 * count)

    def stop(self):
        """Drain, and return the exit status."""
        self.process.terminate()
        return self.wait()

    def kill(self):
        children = self._children()
        self.process.kill()
        self.wait()
        wait_until(lambda: all(map(has_ended, children)))

    def wait(self):
        status = self.process.wait(60)
        self.process.stdin.close()
        self.process.stdout.close()
        return status

    def restart(self):
        self.kill()
        return self.start()

    def workers(self):
        return self._children("backpropd.runner.worker")

    def serving_processes(self):
        """The serving processes other than the main one."""
        return self._children("backpropd.serving_process")

    def readers(self):
        """The processes that read large files."""
        return self._children("backpropd.processes.reader")

    def _children(self, module=None):
        found = []
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(self.process.pid).children() if self.process.poll() is None else ():
                with suppress(psutil.NoSuchProcess):
                    if not has_ended(child) and module in (None, *child.cmdline()):
                        found.append(child)
        return found

    @contextmanager
    def http_connection_to(self, process):
        """An HTTP client whose connection the kernel gave to this serving process."""
        for _ in range(100):
            with httpx.Client(base_url=self.http_url, trust_env=False, timeout=60) as http:
                _, port = http.get("/healthz").extensions["network_stream"].get_extra_info("client_addr")
                if any(each.raddr and each.raddr.port == port for each in process.net_connections()):
                    yield http
                    return
        raise AssertionError("no connection reached the process")

    def kill_workers(self):
        for worker in self.workers():
            with suppress(psutil.NoSuchProcess):
                worker.kill()

    def readiness(self):
        return httpx.get(f"{self.http_url}/readyz", trust_env=False, verify=False, timeout=30)

    def metric(self, start):
        """The sum of the samples whose lines start so."""
        lines = httpx.get(f"{self.http_url}/metrics", trust_env=False, timeout=30).text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(start))

    def client(self, **options):
        return backprop.Client(self.address, **options)

    def channel(self):
        return grpc.insecure_channel(self.address, [("grpc.enable_http_proxy", 0)])

    def log(self, event=None):
        entries = [
            json.loads(line) for line in self.log_file.read_text().splitlines() if line.startswith("{")
        ]
        return [entry for entry in entries if event in (None, entry["event"])]

    def blobs(self, kind=""):
        return sorted((self.data_dir / "blobs").glob(f"{kind}*.safetensors"))

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
