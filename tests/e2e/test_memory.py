"""Jobs share a machine's memory."""

import signal
import sys

import pytest

from backpropd.config import machine
from tests.e2e.tables import ENDLESS, blobs
from tests.harness import Server, importing_from, wait_until

# A real limit takes root, so the server is shown a small machine. Its workers leak when they are asked to.
SMALL_AND_LEAKY = """
import os, signal, threading, time

real, leaked = os.sysconf, []
os.sysconf = lambda name: {total} // real("SC_PAGE_SIZE") if name == "SC_PHYS_PAGES" else real(name)

def leak():
    while len(leaked) < {total} >> 22:
        leaked.append(b"x" * 2**22)
        time.sleep(0.004)

signal.signal(signal.SIGUSR1, lambda *_: threading.Thread(target=leak, daemon=True).start())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is asked for a process's memory")
def test_an_overgrown_worker_is_stopped_and_no_other_job_notices(tmp_path):
    total = 2**30
    (tmp_path / "sitecustomize.py").write_text(SMALL_AND_LEAKY.format(total=total))
    server = Server(tmp_path, env=importing_from(tmp_path), workers=2, log_level="debug")
    with server, server.client() as bp:
        dataset = bp.datasets.upload(blobs())
        jobs = [bp.train(dataset, "label", model=model, **ENDLESS) for model in ("one", "other")]
        wait_until(lambda: all(job.refresh().progress.epoch for job in jobs))
        leaky, sound = server.workers()
        leaky.send_signal(signal.SIGUSR1)
        [death] = wait_until(lambda: server.log("worker died"))
        assert "as the server's memory ran out" in death["cause"]
        assert sound.is_running()
        wait_until(lambda: any(job.refresh().state == "queued" or job.attempt == 2 for job in jobs))
        assert ("running", 1) in [(job.refresh().state, job.attempt) for job in jobs]


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        (
            "0::/system.slice/backpropd.service",
            {
                "system.slice/memory.max": "max",
                "system.slice/backpropd.service/memory.max": "5000000",
                "system.slice/backpropd.service/cpu.max": "50000 100000",
            },
            1,
        ),
        ("0::/", {"memory.max": "max", "memory.high": "5000000", "cpu.max": "max 100000"}, 64),
        (
            "4:memory:/slurm/job_7/step_0\n3:cpu,cpuacct:/slurm/job_7\n1:name=systemd:/other",
            {
                "memory/slurm/job_7/memory.limit_in_bytes": "5000000",
                "memory/slurm/job_7/step_0/memory.limit_in_bytes": "9223372036854771712",
                "cpu,cpuacct/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/slurm/cpu.cfs_quota_us": "250000",
                "cpu,cpuacct/slurm/cpu.cfs_period_us": "100000",
            },
            3,
        ),
        ("4:memory:/docker/1f0c", {"memory/memory.limit_in_bytes": "5000000"}, 64),
    ],
    ids=["systemd", "container", "slurm", "older container"],
)
def test_the_limit_of_any_cgroup_above_the_server_counts(tmp_path, monkeypatch, membership, files, cores):
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    assert (machine.usable_memory(), machine.usable_cores()) == (5_000_000, cores)
