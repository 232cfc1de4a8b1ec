"""Runs stages one after another, a slice of time at a time, with progress and checkpoints."""

import math
import time
from typing import Generic, TypeVar

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model import Tensors
from backpropd.model.stored import prefixed, under
from backpropd.training.fit import saved_state
from backpropd.training.plan.plan import MAIN
from backpropd.training.stage import Stage, StageResult, Stages, one_blas_thread

_EPOCHS_PER_ADVANCE = 32_768  # the messages of tiny epochs take longer than their training
_LONGEST_CALL_SECONDS = 0.25

R = TypeVar("R")


class StageRunner(Generic[R]):
    """The epochs that it reports are the first stage's.

    To resume, it goes through the stages again, and takes each one's result or state from the checkpoint by
    its name. The constructor raises InvalidArgument, and the methods JobFailed on divergence.
    """

    def __init__(self, stages: Stages[R], checkpoint: Tensors | None, time_limit: float = math.inf) -> None:
        self._stages = stages
        self._time_limit = time_limit
        self._threads = 1
        self._results: dict[str, StageResult] = {}
        self._outcome: R | None = None
        self._share_left = 1.0  # of the work, in this stage and the later ones
        saved = checkpoint or {}
        self._seconds = float(saved_state(saved, "seconds", np.empty(1))[0]) if saved else 0.0
        with one_blas_thread():
            self._plan = next(stages)
            own = under(_prefix(self._plan.name), saved)
            while StageResult.is_in(own):
                self._send(StageResult.from_tensors(own))
                own = under(_prefix(self._plan.name), saved) if self._outcome is None else {}
            self._stage = Stage(self._plan, own or None)
            self._epochs = int(saved["state.epochs"][0]) if saved else self._stage.epochs
            self._leave_ended_stage()

    @property
    def done(self) -> bool:
        return self._outcome is not None or self._seconds >= self._time_limit

    def use_threads(self, threads: int) -> None:
        """From the next `advance` on. It changes no bit of the result."""
        self._threads = threads

    def advance(self, seconds: float) -> list[pb.Epoch]:
        """Trains for about that long, and returns the epochs that ended."""
        first_epoch = len(self._history)
        spent = self._seconds
        began = time.perf_counter()
        left = seconds = min(seconds, self._time_limit - spent)
        with one_blas_thread(), self._stage.on_threads(self._threads):
            while not self.done and not self._stage.done:
                self._stage.train(min(left, _LONGEST_CALL_SECONDS))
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
                train_loss=train_loss,
                validation_loss=None if math.isnan(validation_loss) else validation_loss,
                metric=metric,
            )
            for epoch, (train_loss, validation_loss, metric, _) in enumerate(
                self._history[after:].tolist(), after + 1
            )
        ]

    def progress(self) -> pb.Progress:
        share = self._share_done
        seconds_left = self._seconds * (1 / share - 1) if share else 0
        rows_seen = self._stage.rows_seen + sum(result.rows_seen for result in self._results.values())
        progress = pb.Progress(
            epoch=len(self._history),
            epochs=self._epochs,
            fraction=1 if self.done else share,
            metric_name=self._first_stage.metric_name,
            best_epoch=self._first_stage.best_epoch,
            rows_per_second=rows_seen / self._seconds if self._seconds else 0,
            seconds_left=0 if self.done else min(seconds_left, self._time_limit - self._seconds),
            seconds=self._seconds,
            stage="" if self.done else self._plan.label,
        )
        for last in self.epochs(after=max(0, progress.epoch - 1)):
            progress.train_loss = last.train_loss
            progress.metric = last.metric
            if last.HasField("validation_loss"):
                progress.validation_loss = last.validation_loss
        return progress

    def checkpoint(self) -> Tensors:
        """It is a model in itself: the main stage's best so far."""
        tensors = prefixed(_prefix(self._plan.name), self._stage.checkpoint())
        for name, result in self._results.items():
            tensors |= prefixed(_prefix(name), result.tensors())
        tensors["state.seconds"] = np.array([self._seconds])
        tensors["state.epochs"] = np.array([self._epochs])
        return tensors

    def finish(self) -> R:
        """An unfinished first stage is cut short, and unfinished later ones are left out."""
        with one_blas_thread():
            if self._outcome is None and not self._results:
                self._send(self._stage.result())
            while self._outcome is None:
                self._send(None)
        return self._outcome

    @property
    def _first_stage(self) -> StageResult | Stage:
        return next(iter(self._results.values()), self._stage)

    @property
    def _history(self) -> Array:
        return self._first_stage.history

    @property
    def _share_done(self) -> float:
        return 1 - self._share_left + self._share_left * self._plan.share * self._stage.fraction

    def _leave_ended_stage(self) -> None:
        if self._stage.done and self._outcome is None:
            self._send(self._stage.result())
            if self._outcome is None:
                self._stage = Stage(self._plan, None)

    def _send(self, result: StageResult | None) -> None:
        """Hands a stage's result back. The last stage stays the current one."""
        try:
            following = self._stages.send(result)
        except StopIteration as end:
            self._outcome = end.value
            return
        if result:
            self._results[self._plan.name] = result
        self._share_left *= 1 - self._plan.share
        self._plan = following


def _prefix(stage: str) -> str:
    return "" if stage == MAIN else f"stage:{stage}."
