"""A job's epochs: their history, the best one, when to stop, and checkpoints."""

import math
import time
from functools import partial

import numpy as np

from backprop import v1 as pb
from backprop.errors import FailedPrecondition, JobFailed
from backprop.wire import Array
from backpropd.nn.descent import LOSS, SCORE, WEIGHT, new_course
from backpropd.tables.frame import Frame
from backpropd.training.architecture import multiplications, recipe_for
from backpropd.training.ensemble import Ensemble
from backpropd.training.examples import prepare
from backpropd.training.model import Model, Tensors
from backpropd.training.review import (
    CRITERION,
    METRIC,
    TRAIN_LOSS,
    VALIDATION_LOSS,
    Outcome,
    Validation,
    review,
)
from backpropd.training.wording import finding

_EPOCHS_PER_CALL = 4096
_EPOCHS_PER_ADVANCE = 32_768  # the messages of tiny epochs take longer than their training
_RUNAWAY = 1e9  # a loss this many times the untrained one has diverged, although it is finite


def model_from_checkpoint(tensors: Tensors) -> Model:
    """The best model so far, or the latest where nothing is validated."""
    return Model.from_tensors(tensors)


class Trainer:
    """Trains one job, for a spec that `plan` has completed. Its constructor raises InvalidArgument."""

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
        self._spec = spec
        start, self._examples = prepare(spec, frame, validation, source)
        self._rows = len(self._examples.training[0])
        batch_size = min(spec.batch_size or self._rows, self._rows)
        self._epoch_steps = math.ceil(self._rows / batch_size)
        self._steps = spec.steps or spec.epochs * self._epoch_steps
        self._ensemble = Ensemble(
            start, recipe_for(spec, batch_size, self._epoch_steps, self._steps), threads
        )
        self._validation = Validation(self._examples, has_table=validation is not None)
        no_answers = np.zeros((0, 0), start.members.dtype)
        self._span = 1 if self._validation else min(_EPOCHS_PER_CALL, self._epoch_of(self._steps - 1))
        self._courses = [new_course(rows, self._span + 1, no_answers) for rows in self._examples.training]
        self._step_seconds = 2e-7 + 1e-10 * batch_size * multiplications(start.network) * spec.members

        with self._ensemble.on_threads():
            self._runaway = _RUNAWAY * (1 + self._sample_loss(start))

        self._step, self._seconds, self._best_epoch = 0, 0.0, 0
        self._best: Model | None = None
        self._history = np.empty((64, 4))
        if checkpoint is not None:
            self._restore(checkpoint)

    @property
    def done(self) -> bool:
        return self._ended or self._out_of_time

    def use_threads(self, threads: int) -> None:
        """From the next `advance` on. It changes no bit of the result."""
        self._ensemble.threads = threads

    def advance(self, seconds: float) -> list[pb.Epoch]:
        """Trains for about that long, and returns the epochs that ended. Raises JobFailed on divergence."""
        first_epoch, spent, began = self._epoch, self._seconds, time.perf_counter()
        left = seconds = min(seconds, (self._spec.time_limit or math.inf) - spent)
        with self._ensemble.on_threads():
            while not self.done:
                epoch_end = (self._step // self._epoch_steps + self._span) * self._epoch_steps
                affordable = max(1, int(min(left, 0.25) / self._step_seconds))
                self._train(min(self._step + affordable, epoch_end, self._steps))
                self._seconds = spent + time.perf_counter() - began
                left = seconds - (self._seconds - spent)
                if left <= 0 or self._epoch - first_epoch > _EPOCHS_PER_ADVANCE:
                    break
        return self.epochs(after=first_epoch)

    def epochs(self, after: int = 0) -> list[pb.Epoch]:
        """The epochs that have ended, also before a checkpoint."""
        rows = enumerate(self._history[after : self._epoch].tolist(), after + 1)
        validated = bool(self._validation)
        return [
            pb.Epoch(
                epoch=epoch, train_loss=train, validation_loss=held if validated else None, metric=metric
            )
            for epoch, (train, held, metric, _) in rows
        ]

    def progress(self) -> pb.Progress:
        share = self._step / self._steps
        left = min(
            self._seconds * (1 / share - 1) if share else 0,
            (self._spec.time_limit or math.inf) - self._seconds,
        )
        progress = pb.Progress(
            epoch=self._epoch,
            epochs=self._epoch_of(self._steps - 1),
            fraction=1 if self.done else share,
            metric_name="rmse" if self._spec.task == pb.TASK_REGRESSION else "accuracy",
            best_epoch=self._best_epoch,
            rows_per_second=self._rows_seen / self._seconds if self._seconds else 0,
            seconds_left=0 if self.done else left,
            seconds=self._seconds,
        )
        for last in self.epochs(after=max(0, self._epoch - 1)):
            progress.train_loss, progress.metric = last.train_loss, last.metric
            if last.HasField("validation_loss"):
                progress.validation_loss = last.validation_loss
        return progress

    def checkpoint(self) -> Tensors:
        """The best model so far, and all that the next step depends on. Raises JobFailed on divergence."""
        self._check_weights()
        return (self._best or self._ensemble.model).tensors() | {
            "state.parameters": self._ensemble.parameters.copy(),
            "state.moments": self._ensemble.moments.copy(),
            "state.tallies": np.array([course.tallies[0] for course in self._courses]),
            "state.history": self._history[: self._epoch].copy(),
            "state.position": np.array([self._step, self._best_epoch], np.int64),
            "state.seconds": np.array([self._seconds]),
        }

    def finish(self) -> Outcome:
        """The model to publish, with its evaluation. Raises JobFailed on divergence."""
        self._check_weights()
        history, findings = self._history[: self._epoch], list(self._examples.findings)
        with self._ensemble.on_threads():
            model = self._best or self._ensemble.snapshot()
            if not self._ended:
                if self._best and self._validate()[-1] < history[self._best_epoch - 1, CRITERION]:
                    model = self._ensemble.snapshot()
                if self._out_of_time:
                    findings.append(self._time_limit_finding())
            if self._sample_loss(model) > self._runaway:  # no tally has seen the last step's result
                raise self._diverged(max(1, self._epoch))
            evaluation, more = review(model, self._examples, self._validation, history, self._rows_seen)
        return Outcome(model, evaluation, findings + more)

    @property
    def _epoch(self) -> int:
        """How many have ended. With a length in steps, the last may be short."""
        return (
            self._epoch_of(self._step - 1) if self._step == self._steps else self._step // self._epoch_steps
        )

    def _epoch_of(self, step: int) -> int:
        return step // self._epoch_steps + 1

    @property
    def _rows_seen(self) -> int:
        return self._step * self._rows // self._epoch_steps

    @property
    def _ended(self) -> bool:
        impatient = self._best_epoch > 0 and 0 < self._spec.patience <= self._epoch - self._best_epoch
        return self._step == self._steps or impatient

    @property
    def _out_of_time(self) -> bool:
        return 0 < self._spec.time_limit <= self._seconds

    def _train(self, end: int) -> None:
        first_epoch, began = self._epoch, time.perf_counter()
        reached = self._ensemble.train(
            self._examples.inputs, self._examples.targets, self._courses, self._step, end
        )
        if reached > self._step:
            self._step_seconds = max(1e-8, (time.perf_counter() - began) / (reached - self._step))
        self._step = reached
        if self._epoch > first_epoch:
            self._record(first_epoch, self._epoch - first_epoch)
        if reached < end:
            raise self._diverged(self._epoch_of(reached))

    def _record(self, first: int, count: int) -> None:
        """Moves the tallies of the epochs that ended into the history."""
        totals = np.zeros((count, 3))
        for course in self._courses:
            totals += course.tallies[:count]
            course.tallies[0], course.tallies[1 : count + 1] = course.tallies[count], 0
        if first + count > len(self._history):
            self._history = np.resize(self._history, (2 * (first + count), 4))
        ended = self._history[first : first + count]
        means = totals / np.maximum(totals[:, WEIGHT:], 1e-300)
        ended[:] = 0
        ended[:, TRAIN_LOSS], score = means[:, LOSS], means[:, SCORE]
        if ended[:, TRAIN_LOSS].max() > self._runaway:
            raise self._diverged(first + 1 + int(np.argmax(ended[:, TRAIN_LOSS] > self._runaway)))
        if self._validation:
            ended[0, VALIDATION_LOSS], score[0], ended[0, CRITERION] = self._validate()
            if not self._best or ended[0, CRITERION] < self._history[self._best_epoch - 1, CRITERION]:
                self._check_weights()
                self._best, self._best_epoch = self._ensemble.snapshot(), first + 1
        ended[:, METRIC] = np.sqrt(score) if self._spec.task == pb.TASK_REGRESSION else score

    def _validate(self) -> tuple[float, float, float]:
        """The validation rows' mean loss, score and criterion."""
        outputs = self._validation.outputs(self._ensemble.model, self._ensemble.each)
        measure = partial(self._ensemble.measure, outputs, self._examples.targets, self._validation.rows)
        loss, score, weight = measure()
        criterion = measure(pb.LOSS_SQUARED_ERROR)[LOSS] if self._validation.by_brier_score else loss
        weight = max(weight, 1e-300)
        return loss / weight, score / weight, criterion / weight

    def _sample_loss(self, model: Model) -> float:
        rows = self._examples.training[0][:: max(1, self._rows // 128)].copy()
        outputs = model.outputs(self._examples.inputs, rows)
        loss, _, weight = self._ensemble.measure(outputs, self._examples.targets, rows)
        return loss / max(weight, 1e-300)

    def _check_weights(self) -> None:
        if not np.isfinite(self._ensemble.parameters).all():
            raise self._diverged(self._epoch_of(max(0, self._step - 1)))

    def _diverged(self, epoch: int) -> JobFailed:
        rate, raw = self._spec.learning_rate, self._spec.scaling == pb.SCALING_RAW
        return JobFailed(
            f"training diverged in epoch {epoch:,}: the loss grew without bound. Try a lower learning_rate "
            f"than {rate:g}, such as {min(rate / 10, 0.01):g}{', or standard scaling' if raw else ''}",
            "learning_rate",
        )

    def _time_limit_finding(self) -> pb.Finding:
        return finding(
            "time_limit",
            f"The time limit of {self._spec.time_limit:g} s stopped training after "
            f"{self._step / self._steps:.0%} of its steps. This is the best model so far.",
        )

    def _restore(self, checkpoint: Tensors) -> None:
        def fitting(name: str, like: Array) -> Array:
            saved = checkpoint.get(f"state.{name}")
            if saved is None or (saved.shape, saved.dtype) != (like.shape, like.dtype):
                raise FailedPrecondition(f"the checkpoint's {name} do not fit this job", "checkpoint")
            return saved

        ensemble = self._ensemble
        ensemble.parameters[:] = fitting("parameters", ensemble.parameters)
        ensemble.moments[:] = fitting("moments", ensemble.moments)
        for course, tally in zip(
            self._courses, fitting("tallies", np.empty((len(self._courses), 3))), strict=True
        ):
            course.tallies[0] = tally
        self._step, self._best_epoch = fitting("position", np.empty(2, np.int64)).tolist()
        (self._seconds,) = fitting("seconds", np.empty(1)).tolist()
        self._history = fitting("history", np.empty((self._epoch, 4))).copy()
        self._best = Model.from_tensors(checkpoint) if self._best_epoch else None
