"""Counts the rows of live calls into bins, and adds the counts to the store, which all replicas share."""

import asyncio
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from random import random

import numpy as np
import structlog

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.config.faults import public_error
from backpropd.core.answers import Answer
from backpropd.core.cache import LoadedVersion, ProjectReference
from backpropd.core.metrics import ServerMetrics
from backpropd.evaluation import drift
from backpropd.model.decisions import Profile
from backpropd.processes.ipc import Ipc
from backpropd.processes.threads import Threads
from backpropd.store import Scope, Store
from backpropd.store.models.traffic import Counts
from backpropd.tables.frame import Frame

_SAVE_SECONDS = 5
_MAX_VERSIONS = 100  # between two saves, which bounds memory
_SAMPLE_ROWS = 2048
_SAMPLED_CALLS = 1000  # of one version between two saves: if it gets more, about so many are counted
_BLOCK_ROWS = 128  # it is cheaper to count so many rows of some calls than a few rows of every call
_RANDOM = np.random.default_rng()


class DriftSample:
    """Bin counts of a random sample of rows. When it is full, the counts and the sampling rate are halved."""

    def __init__(self, loaded: LoadedVersion, profile: Profile, rate: float) -> None:
        self.project = loaded.project
        self.version = loaded.version
        self.calls = 0
        self.decisions = weakref.ref(loaded.decisions)  # only the model cache may keep a model in memory
        self._profile = profile
        self._bins = np.zeros(profile.size, np.int64)
        self._rows = 0
        self._rate = rate
        self._lock = threading.Lock()

    def add(self, frame: Frame, outputs: Sequence[Array]) -> None:
        rows = len(frame.numbers)
        block = min(rows, _BLOCK_ROWS)
        self.calls += 1
        if rows * self._rate <= block * random():
            return
        with self._lock:
            while self._rows + max(rows * self._rate, block) > _SAMPLE_ROWS:
                self._halve()
            sampled = max(round(rows * self._rate), block)
            if sampled < rows:
                picked = _RANDOM.choice(rows, sampled, replace=False)
                frame = frame.take(picked)
                outputs = [output[picked] for output in outputs]
            self._profile.count(frame, outputs, self._bins)
            self._rows += sampled

    def counts(self) -> Counts:
        with self._lock:
            return Counts(self._rows, self._bins.copy())

    def merge(self, other: "DriftSample") -> None:
        rows, bins = other.counts()
        with self._lock:
            self._rows += rows
            self._bins += bins

    def _halve(self) -> None:
        """Odd counts are rounded up or down at random, so that rare bins are not biased."""
        self._bins[:] = (self._bins + _RANDOM.integers(2, size=len(self._bins))) // 2
        self._rows //= 2
        self._rate /= 2


class DriftMonitor:
    def __init__(self, store: Store, threads: Threads, metrics: ServerMetrics, ipc: Ipc) -> None:
        self._store = store
        self._threads = threads
        self._show = ipc.on_main(metrics.show_drift)
        self._save_everywhere = ipc.everywhere(self.save)
        self._samples: dict[ProjectReference, DriftSample] = {}
        self._calls_before_save: dict[ProjectReference, int] = {}
        self._saving = asyncio.Lock()

    def count(self, answer: Answer, file_sample: DriftSample | None) -> None:
        """Any thread may call this."""
        if sample := file_sample or self._shared_sample(answer.loaded):
            sample.add(answer.inputs, answer.outputs)

    @contextmanager
    def file_sample(self, loaded: LoadedVersion) -> Iterator[DriftSample | None]:
        """A sample that counts only once the whole file is in it: a part of a sorted file is not typical."""
        profile = loaded.decisions.profile
        sample = None if profile is None else DriftSample(loaded, profile, 1.0)
        yield sample
        if sample and sample.calls and (shared := self._shared_sample(loaded)):
            shared.merge(sample)

    async def recent(self, loaded: LoadedVersion) -> pb.Drift:
        """Raises FailedPrecondition if the version has no profile of its training rows."""
        profile = loaded.decisions.needed_profile()
        await self._save_everywhere()
        traffic = self._store.within(Scope(loaded.project)).traffic
        counts = await self._threads.store(traffic.recent, loaded.version, profile.size)
        return await self._threads.compute(drift.report, loaded.decisions, counts.bins)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_SAVE_SECONDS)
            await self.save()

    async def save(self) -> None:
        """Counts that the store refuses are dropped, since newer ones will follow."""
        async with self._saving:
            samples = list(self._samples.values())
            self._samples = {}
            self._calls_before_save = {(sample.project, sample.version): sample.calls for sample in samples}
            try:
                for sample in samples:
                    if report := await self._threads.store(self._save, sample):
                        await self._show(sample.project, sample.version, report)
            except Exception as error:
                structlog.get_logger().debug("counts of calls not saved", error=public_error(error).message)

    def _shared_sample(self, loaded: LoadedVersion) -> DriftSample | None:
        """The sample that all calls add to until the next save."""
        key = loaded.project, loaded.version
        if sample := self._samples.get(key):
            return sample
        profile = loaded.decisions.profile
        if profile is None or len(self._samples) >= _MAX_VERSIONS:
            return None
        rate = _SAMPLED_CALLS / max(self._calls_before_save.get(key, 0), _SAMPLED_CALLS)
        return self._samples.setdefault(key, DriftSample(loaded, profile, rate))

    def _save(self, sample: DriftSample) -> pb.Drift | None:
        counts = sample.counts()
        if not counts.rows:
            return None
        recent = self._store.within(Scope(sample.project)).traffic.add(sample.version, counts)
        decisions = sample.decisions()
        return drift.report(decisions, recent.bins) if recent and decisions else None
