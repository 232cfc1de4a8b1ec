"""Runs a job's stages one after another, a slice of time at a time, with progress and checkpoints."""

import math
import time
from collections.abc import Generator
from typing import Generic, TypeVar

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model import Model, Tensors
from backpropd.model.stored import prefixed, under
from backpropd.model.wording import finding
from backpropd.tables.frame import Frame
from backpropd.training.course import course
from backpropd.training.fit import saved_state
from backpropd.training.review import Outcome
from backpropd.training.stage import Fitted, Stage, StagePlan, one_blas_thread

_EPOCHS_PER_ADVANCE = 32_768  # the messages of tiny epochs take longer than their training


R = TypeVar("R")


class Stages(Generic[R]):
    """Goes through a course: a generator that yields stages, is sent their results, and returns its own.

    The epochs that are reported are the first stage's, whose model also heads every checkpoint. To resume, it
    goes through the course again, with the saved result in place of each stage that had ended. The
    constructor raises InvalidArgument, and the methods JobFailed on divergence.
    """

    def __init__(
        self,
        course: Generator[StagePlan, Fitted | None, R],
        checkpoint: Tensors | None,
        limit: float = math.inf,
    ) -> None:
        self._course, self._limit, self._threads, saved = course, limit, 1, checkpoint or {}
        self._seconds = float(saved_state(saved, "seconds", np.empty(1))[0]) if saved else 0.0
        self._results: list[Fitted] = []
        self._outcome: R | None = None
        self._left = 1.0  # the share of the work that this stage and the later ones have
        with one_blas_thread():
            self._plan = next(self._course)
            self._epochs = int(saved["state.epochs"][0]) if "result.counts" in saved else 0
            while "result.counts" in (own := under(self._prefix, saved)):
                self._go_on(Fitted.from_tensors(own))
            self._stage = Stage(self._plan, own or None)
            self._epochs = self._epochs or self._stage.epochs
            self._leave_ended_stage()

    @property
    def done(self) -> bool:
        return self._outcome is not None or self._seconds >= self._limit

    def use_threads(self, threads: int) -> None:
        """From the next `advance` on. It changes no bit of the result."""
        self._threads = threads

    def advance(self, seconds: float) -> list[pb.Epoch]:
        """Trains for about that long, and returns the epochs that ended."""
        first_epoch, spent, began = len(self._history), self._seconds, time.perf_counter()
        left = seconds = min(seconds, self._limit - spent)
        with one_blas_thread(), self._stage.on_threads(self._threads):
            while not self.done and not self._stage.done:
                self._stage.train(min(left, 0.25))
                self._seconds = spent + time.perf_counter() - began
                left = seconds - (self._seconds - spent)
                if left <= 0 or len(self._history) - first_epoch > _EPOCHS_PER_ADVANCE:
                    break
            self._leave_ended_stage()
        return self.epochs(after=first_epoch)

    def epochs(self, after: int = 0) -> list[pb.Epoch]:
        """The epochs that have ended, also before a checkpoint."""
        return [
            pb.Epoch(
                epoch=epoch,
                train_loss=train,
                validation_loss=None if math.isnan(held) else held,
                metric=metric,
            )
            for epoch, (train, held, metric, _) in enumerate(self._history[after:].tolist(), after + 1)
        ]

    def progress(self) -> pb.Progress:
        first, share = self._results[0] if self._results else self._stage, self._share
        left = min(self._seconds * (1 / share - 1) if share else 0, self._limit - self._seconds)
        rows_seen = self._stage.rows_seen + sum(result.rows_seen for result in self._results)
        progress = pb.Progress(
            epoch=len(first.history),
            epochs=self._epochs,
            fraction=1 if self.done else share,
            metric_name=self._stage.metric_name,
            best_epoch=first.best_epoch,
            rows_per_second=rows_seen / self._seconds if self._seconds else 0,
            seconds_left=0 if self.done else left,
            seconds=self._seconds,
            stage="" if self.done else self._plan.name,
        )
        for last in self.epochs(after=max(0, progress.epoch - 1)):
            progress.train_loss, progress.metric = last.train_loss, last.metric
            if last.HasField("validation_loss"):
                progress.validation_loss = last.validation_loss
        return progress

    def checkpoint(self) -> Tensors:
        """A model in itself: the first stage's best so far."""
        tensors = prefixed(self._prefix, self._stage.checkpoint())
        for index, result in enumerate(self._results):
            tensors |= prefixed(_prefix(index), result.tensors())
        return tensors | {
            "state.seconds": np.array([self._seconds]),
            "state.epochs": np.array([self._epochs]),
        }

    def finish(self) -> R:
        """Stages that have not ended are cut short, or left out."""
        with one_blas_thread():
            if self._outcome is None:
                self._go_on(None if self._results else self._stage.result())
            while self._outcome is None:
                self._go_on(None)
        return self._outcome

    @property
    def _prefix(self) -> str:
        return _prefix(len(self._results))

    @property
    def _history(self) -> Array:
        return (self._results[0] if self._results else self._stage).history

    @property
    def _share(self) -> float:
        return 1 - self._left + self._left * self._plan.share * self._stage.fraction

    def _leave_ended_stage(self) -> None:
        if self._stage.done and self._outcome is None:
            self._go_on(self._stage.result())
            if self._outcome is None:
                self._stage = Stage(self._plan, None)

    def _go_on(self, result: Fitted | None) -> None:
        """Hands the course a stage's result. The last stage stays the current one."""
        try:
            following = self._course.send(result)
        except StopIteration as end:
            self._outcome = end.value
            return
        self._left *= 1 - self._plan.share
        self._plan = following
        self._results += [result] if result else []


class Trainer(Stages[Outcome]):
    """Trains one job, for a spec that `plan` has completed."""

    def __init__(
        self,
        spec: pb.TrainingSpec,
        frame: Frame,
        *,
        threads: int,
        validation: Frame | None = None,
        source: Model | None = None,
        checkpoint: Tensors | None = None,
    ) -> None:
        super().__init__(course(spec, frame, validation, source), checkpoint, spec.time_limit or math.inf)
        self.use_threads(threads)

    def finish(self) -> Outcome:
        """The model to publish, with its evaluation."""
        message = (
            f"The time limit of {self._limit:g} s stopped training after {self._share:.0%} of its steps. "
            "This is the best model so far."
        )
        out_of_time, outcome = self._outcome is None and self.done, super().finish()
        return outcome._replace(findings=[finding("time_limit", message)] * out_of_time + outcome.findings)


def _prefix(stage: int) -> str:
    return f"stage{stage}." if stage else ""
