"""Counts the rows of live calls, and adds the counts to the store, where all replicas' meet."""

import asyncio
import threading
import weakref
from collections.abc import Sequence
from random import random

import numpy as np
import structlog

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.config.faults import explain
from backpropd.core.cache import Loaded
from backpropd.core.metrics import Metrics
from backpropd.core.threads import Threads
from backpropd.evaluation import drift
from backpropd.model.decisions import Profile
from backpropd.processes.ipc import Ipc
from backpropd.store.traffic import Counts, Traffic
from backpropd.tables.frame import Frame

_SAVE_SECONDS = 5
_MOST_VERSIONS = 100  # at a time, which bounds memory
_SAMPLE_ROWS = 2048
_SAMPLED_CALLS = 1000  # between two saves. Of a busier version, only about so many are counted.
_FEWEST_AT_ONCE = 128  # it is cheaper to count so many rows of some calls than a few rows of each
_DICE = np.random.default_rng()


class Sample:
    """Counts of a random sample of rows. Whenever it is full, its counts and each row's chance are halved."""

    def __init__(self, source: Loaded, profile: Profile, chance: float) -> None:
        self.version, self.calls = source.version, 0
        self.decisions = weakref.ref(source.decisions)  # the cache alone decides what stays in memory
        self._profile = profile
        self._bins, self._rows, self._chance = np.zeros(profile.size, np.int64), 0, chance
        self._lock = threading.Lock()

    def add(self, frame: Frame, outputs: Sequence[Array]) -> None:
        rows = len(frame.numbers)
        at_once = rows if rows < _FEWEST_AT_ONCE else _FEWEST_AT_ONCE
        self.calls += 1
        if rows * self._chance <= at_once * random():
            return
        with self._lock:
            while self._rows + max(rows * self._chance, at_once) > _SAMPLE_ROWS:
                self._bins[:] = (self._bins + _DICE.integers(2, size=len(self._bins))) // 2  # rounds fairly
                self._rows, self._chance = self._rows // 2, self._chance / 2
            if (wanted := max(round(rows * self._chance), at_once)) < rows:
                picked = _DICE.choice(rows, wanted, replace=False)
                frame, outputs = frame.take(picked), [output[picked] for output in outputs]
            self._profile.count(frame, outputs, self._bins)
            self._rows += wanted

    def counts(self) -> Counts:
        with self._lock:
            return Counts(self._rows, self._bins.copy())

    def absorb(self, other: "Sample") -> None:
        rows, bins = other.counts()
        with self._lock:
            self._rows += rows
            self._bins += bins


class Monitor:
    def __init__(self, traffic: Traffic, threads: Threads, metrics: Metrics, ipc: Ipc) -> None:
        self._traffic, self._threads = traffic, threads
        self._show, self._save_everywhere = ipc.on_main(metrics.show_drift), ipc.everywhere(self.save)
        self._samples: dict[str, Sample] = {}
        self._calls_before: dict[str, int] = {}
        self._saving = asyncio.Lock()

    def count(self, source: Loaded, frame: Frame, outputs: Sequence[Array]) -> None:
        """Any thread may call this."""
        if sample := self._samples.get(source.version) or self._shared_sample(source):
            sample.add(frame, outputs)

    def absorb(self, source: Loaded, sample: Sample) -> None:
        if shared := self._shared_sample(source):
            shared.absorb(sample)

    def _shared_sample(self, source: Loaded) -> Sample | None:
        """The one that all calls add to until the next save."""
        if sample := self._samples.get(source.version):
            return sample
        if source.decisions.profile is None or len(self._samples) >= _MOST_VERSIONS:
            return None
        chance = _SAMPLED_CALLS / max(self._calls_before.get(source.version, 0), _SAMPLED_CALLS)
        return self._samples.setdefault(source.version, Sample(source, source.decisions.profile, chance))

    async def recent(self, source: Loaded) -> pb.Drift:
        """Raises FailedPrecondition if the version has no profile of its training rows."""
        profile = source.decisions.needed_profile()
        await self._save_everywhere()
        counts = await self._threads.store(self._traffic.recent, source.version, profile.size)
        return await self._threads.compute(drift.report, source.decisions, counts.bins)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_SAVE_SECONDS)
            await self.save()

    async def save(self) -> None:
        """Counts that the store refuses are let go: newer ones will follow."""
        async with self._saving:
            samples, self._samples = list(self._samples.values()), {}
            self._calls_before = {sample.version: sample.calls for sample in samples}
            try:
                for sample in samples:
                    if report := await self._threads.store(self._save, sample):
                        await self._show(sample.version, report)
            except Exception as error:
                structlog.get_logger().debug("counts of calls not saved", error=explain(error).message)

    def _save(self, sample: Sample) -> pb.Drift | None:
        counts, decisions = sample.counts(), sample.decisions()
        recent = self._traffic.add(sample.version, counts) if counts.rows else None
        return drift.report(decisions, recent.bins) if recent and decisions else None


def new_sample(source: Loaded) -> Sample | None:
    profile = source.decisions.profile
    return None if profile is None else Sample(source, profile, 1.0)
