"""What a job needs of the process that runs it, and how often it reports progress and saves checkpoints."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from backprop import v1 as pb
from backprop.errors import ResourceExhausted
from backpropd.store.blobs.tensors import Tensors
from backpropd.store.jobs.attempts import Attempt, Cancelled

_SLICE_SECONDS = 0.2  # between progress reports, which is also how soon a cancel is noticed
_CHECKPOINT_SECONDS = 10
_TRAINING_PER_CHECKPOINT = 70  # train this many times as long as a checkpoint took: it then costs 1.4%


class Paused(Exception):
    """The supervisor has asked the job to stop. It resumes later."""


class Supervisor(Protocol):
    @property
    def stopping(self) -> bool: ...

    @property
    def cores(self) -> int:
        """The job's fair share at this moment."""

    def started(self, attempt: int, waited_seconds: float) -> None: ...

    def checkpointed(self, seconds: float) -> None: ...


class Trainable(Protocol):
    @property
    def done(self) -> bool: ...

    def use_threads(self, threads: int) -> None: ...

    def advance(self, seconds: float) -> list[pb.Epoch]: ...

    def progress(self) -> pb.Progress: ...

    def checkpoint(self) -> Tensors | None: ...


class TrainingSlices:
    """Trains a slice at a time, with checkpoints in between."""

    def __init__(
        self, attempt: Attempt, learner: Trainable, supervisor: Supervisor, checkpoint_seconds: float | None
    ) -> None:
        self._attempt = attempt
        self._learner = learner
        self._supervisor = supervisor
        self._fixed_seconds = checkpoint_seconds
        self._slice_seconds = min(_SLICE_SECONDS, checkpoint_seconds or _SLICE_SECONDS)
        self._due = time.monotonic() + (checkpoint_seconds or _CHECKPOINT_SECONDS)

    def advance(self) -> list[pb.Epoch]:
        """Raises Paused."""
        if self._supervisor.stopping:
            raise Paused
        self._learner.use_threads(min(self._attempt.useful_threads, self._supervisor.cores))
        return self._learner.advance(self._slice_seconds)

    def save_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.save()

    def save(self) -> None:
        began = time.monotonic()
        # A finished learner's last epochs may not be recorded yet.
        if self._learner.done or not (tensors := self._learner.checkpoint()):
            return
        self._attempt.save_checkpoint(tensors, self._learner.progress())
        seconds = time.monotonic() - began
        self._supervisor.checkpointed(seconds)
        self._due = time.monotonic() + (
            self._fixed_seconds or max(_CHECKPOINT_SECONDS, _TRAINING_PER_CHECKPOINT * seconds)
        )

    @contextmanager
    def saved_if_stopped(self) -> Iterator[None]:
        """Save a checkpoint on a cancel or a pause. On a full disk, the job keeps its last one."""
        try:
            yield
        except (Cancelled, Paused):
            with suppress(ResourceExhausted, OSError):
                self.save()
            raise
