"""Uploads, trains and predicts through kills, freezes and full disks, then checks all that was acknowledged.

python -m tests.soak --kills 200
"""

import argparse
import itertools
import random
import tempfile
import threading
import time
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil

import backprop
from tests import small_disk
from tests.e2e.tables import SEARCH, STATEFUL, blobs, history, trial_results
from tests.harness import Server, has_ended, wait_until

RECIPES = [
    STATEFUL | {"epochs": 300},
    STATEFUL
    | {"epochs": 300, "optimizer": "nesterov", "order": "random", "dtype": "float64", "patience": 60},
    {"preset": "auto", "epochs": 60},
    {"preset": "textbook", "steps": 1_000_000},
    {"preset": "plain", "epochs": 2},
    SEARCH | {"trials": 7},
]
_KILLS_PER_FULL_DISK = 5
_KILLS_PER_FREEZE = 5
_MAX_KEPT_BYTES = 100 * 2**20
_MAX_SHARE_OF_DISK = 0.6  # no job is submitted while more than this is stored
PROJECT = "soak"
PROBE = blobs(5, 10, seed=99)


class Load:
    """What three users do at once, and all that the server acknowledged to them."""

    def __init__(self, bp, seed, max_stored_bytes):
        self.bp = bp
        self.max_stored_bytes = max_stored_bytes
        self.random = random.Random(seed)
        self.done = threading.Event()
        self.datasets = {}
        self.jobs = []
        self.answers = {}
        self.deleted = []
        self.promoted = set()
        self.recipes = itertools.cycle(RECIPES[::-1])
        self.predictions = self.refusals = 0

    def upload(self):
        seed = self.random.randrange(10**12)
        dataset = self.bp.datasets.upload(blobs(self.random.choice([50, 500, 50_000]), 10, seed))
        # On a slow machine the kept ones would fill the disk for good, and no job could end.
        kept_bytes = sum(kept["size_bytes"] for kept in list(self.datasets.values()))
        if self.random.random() < 0.5 and kept_bytes < _MAX_KEPT_BYTES:
            self.datasets[dataset.name] = dataset.to_dict()
        else:
            with suppress(backprop.Unavailable):  # not acknowledged, so either outcome is right
                self.bp.datasets.delete(dataset)
                self.deleted.append(dataset.name)
        self.done.wait(0.3)

    def train(self):
        # On a fast machine the ended jobs' checkpoints would fill the disk for good.
        if self.bp.projects.get().stored_bytes > self.max_stored_bytes:
            self.done.wait(0.3)
            return None
        dataset = self.bp.datasets.upload(blobs(1000, 10, self.random.randrange(10**12)))
        self.datasets[dataset.name] = dataset.to_dict()
        options = next(self.recipes) | {"seed": self.random.randrange(100)}
        job = self.bp.train(dataset, "label", model="soak", **options)
        self.jobs.append((job, options))
        while True:
            try:
                return job.wait()
            except backprop.JobFailed as failure:
                self.wait_for_room(failure)
            with suppress(backprop.ResourceExhausted, backprop.Unavailable):
                job.resume()

    def predict(self):
        with suppress(backprop.NotFound):
            answer = self.bp.predict("soak", PROBE)
            np.testing.assert_array_equal(
                answer.probabilities, self.answers.setdefault(answer.version, answer.probabilities)
            )
            self.predictions += 1
        self.done.wait(0.02)

    def repeat(self, act):
        while not self.done.is_set():
            try:
                act()
            except backprop.ResourceExhausted as refusal:
                self.wait_for_room(refusal)

    def wait_for_room(self, error):
        assert "disk is full" in str(error), error
        self.refusals += 1
        time.sleep(0.2)


def free_space_when_full(load, disk):
    """Fill the disk, and use what must work even then. It stays full through the next kill."""
    bp = load.bp
    spare = bp.datasets.upload(blobs(), separate=True)
    disk.fill()
    time.sleep(0.5)
    disk.fill()
    bp.datasets.delete(spare)
    load.deleted.append(spare.name)
    with suppress(backprop.NotFound):
        load.promoted.add(f"soak@{bp.models.promote('soak@latest', 'staging').aliases['staging']}")


def freeze(process):
    """Stop a process, and wait for the server to notice and kill it."""
    with suppress(psutil.NoSuchProcess):
        process.suspend()
    wait_until(lambda: has_ended(process), 15)


def kill_at_random(server, load, disk, kills, seed):
    """Returns how many of each kind, and every process that was ever started."""
    generator = random.Random(seed)
    killed = Counter()
    processes = set()
    for kill in range(kills):
        # Mostly while workers train, since they take a moment to start; sometimes during the start itself.
        if generator.random() < 0.8:
            wait_until(
                lambda: {w.pid for w in server.workers()} & {e["pid"] for e in server.log("worker ready")}
            )
        time.sleep(generator.uniform(0, 0.6))
        if kill % _KILLS_PER_FREEZE == 0:
            kind = "worker" if kill // _KILLS_PER_FREEZE % 2 else "serving"
            freeze(
                generator.choice(wait_until(server.workers if kind == "worker" else server.serving_processes))
            )
            killed[f"frozen {kind}"] += 1
        workers = wait_until(server.workers)
        serving_processes = wait_until(server.serving_processes)
        if disk and kill % _KILLS_PER_FULL_DISK == 2:
            free_space_when_full(load, disk)
            killed["disk"] += 1
        processes |= {psutil.Process(server.process.pid), *workers, *serving_processes}
        victim = generator.choice(["server", "server", "worker", "worker", "serving"])
        if victim == "server":
            server.kill()
            assert not server.log("internal error")
            server.log_file.unlink()
            server.start(whole=False)
        else:
            with suppress(psutil.NoSuchProcess):
                generator.choice(workers if victim == "worker" else serving_processes).kill()
        killed[victim] += 1
        if disk:
            disk.empty()
    return killed, processes


def check_events(load):
    """Each acknowledged change has exactly one event, and so has each that was made but not acknowledged."""
    bp = load.bp
    events = Counter((event.action, event.resource) for event in bp.events() if event.action != "resume")
    deleted = {resource for action, resource in events if action == "delete"}
    assert deleted >= set(load.deleted), "a deletion has no event"
    datasets = {dataset.name for dataset in bp.datasets.list()}
    assert datasets.isdisjoint(deleted), "a deletion that did not happen has an event"
    changes = {
        "create_project": [PROJECT],
        "upload": datasets | deleted,
        "delete": deleted,
        "train": [job.name for job in bp.jobs.list()],
        "publish": [version.name for version in bp.models.versions("soak")],
        "promote": load.promoted,
    }
    expected = Counter((action, name) for action, names in changes.items() for name in names)
    assert events == expected, f"extra events: {events - expected}; missing ones: {expected - events}"
    return events.total()


def check(load, server, data):
    bp = load.bp
    assert {dataset.name for dataset in bp.datasets.list()}.isdisjoint(load.deleted), "a deletion was undone"
    for name, acknowledged in load.datasets.items():
        assert bp.datasets.get(name).to_dict() | {"versions": []} == acknowledged, f"{name} changed"
        bp.train(
            bp.datasets.get(name), "label", model="readable", preset="plain", hidden=[1], epochs=1
        ).wait()
    for version, probabilities in load.answers.items():
        np.testing.assert_array_equal(bp.predict(version, PROBE).probabilities, probabilities)
    assert sorted(version.job for version in bp.models.versions("soak")) == sorted(
        job.name for job, _ in load.jobs
    )

    for job, options in load.jobs:
        unbroken = bp.train(bp.datasets.get(job.dataset), "label", model="unbroken", **options)
        assert unbroken.wait().fingerprint == job.wait().fingerprint, f"{job.name} ended with other weights"
        assert unbroken.attempt == 1
        assert history(unbroken) == history(job), f"{job.name} has another history"
        assert trial_results(unbroken) == trial_results(job), f"{job.name} has other trials"
        bp.jobs.delete(unbroken)

    named = len(bp.datasets.list()) + sum(model.version_count for model in bp.models.list())
    named += sum(len(bp.jobs.checkpoints(job.name)) for job in bp.jobs.list())
    wait_until(lambda: len(list(data.glob("blobs/*.safetensors"))) == named, 120)
    on_disk = sum(file.stat().st_size for file in data.glob("blobs/*.safetensors"))
    assert bp.projects.get().stored_bytes == on_disk, "the project's stored bytes have drifted"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", backprop.ModelWarning)  # some of these models are poor on purpose
    flags = {"workers": 2, "checkpoint_seconds": 0.05, "collect_seconds": 0.2, "log_level": "debug"}
    flags |= {"serving_processes": 2}
    disk_megabytes = 300 + 12 * arguments.kills
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        disk = None
        data = Path(folder, "data")
        if small_disk.is_possible():
            disk = stack.enter_context(small_disk.SmallDisk(Path(folder, "disk"), disk_megabytes))
            flags |= {"prefix": disk.prefix, "data_dir": disk.mount / "data"}
            data = disk.outside / "data"
        with (
            Server(Path(folder), **flags) as server,
            ThreadPoolExecutor(4) as pool,
            server.client(
                timeout=300, project=PROJECT
            ) as bp,  # closed first, so that no user hangs after a fault
        ):
            load = Load(bp, arguments.seed, _MAX_SHARE_OF_DISK * disk_megabytes * 2**20)
            bp.projects.create(PROJECT, max_running_jobs=2, max_stored_bytes=10**12)
            users = [
                pool.submit(load.repeat, act) for act in (load.upload, load.train, load.train, load.predict)
            ]
            try:
                # On a slow machine, the kills could otherwise be over before there is a model.
                wait_until(lambda: load.predictions, 300)
                killed, processes = kill_at_random(server, load, disk, arguments.kills, arguments.seed)
            finally:
                load.done.set()
            for user in users:
                user.result()
            events = check_events(load)
            check(load, server, data)
            processes |= set(server.workers())
            assert not server.log("internal error")
            assert server.stop() == 0
        assert all(map(has_ended, processes)), "a process was left behind"
    resumed = sum(job.attempt > 1 for job, _ in load.jobs)
    searches = sum("trials" in options for _, options in load.jobs)
    print(
        f"{killed['server']} server, {killed['serving']} serving and {killed['worker']} worker kills; "
        f"{killed['frozen serving']} serving processes and {killed['frozen worker']} workers frozen; "
        f"{killed['disk']} full disks, and {load.refusals} refusals for them; {len(load.datasets)} datasets, "
        f"{len(load.jobs)} jobs ({resumed} interrupted, {searches} searches), "
        f"{load.predictions} predictions and {events} events: "
        "none lost, none different, no stray file or process"
    )


if __name__ == "__main__":
    main()
