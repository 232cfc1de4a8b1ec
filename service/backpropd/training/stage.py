"""Takes fits through their epochs side by side: their history, the best epoch, and when to stop."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from operator import call
from typing import Any, NamedTuple, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from backprop import v1 as pb
from backprop.errors import JobFailed
from backprop.wire import Array
from backpropd.model import Model, Tensors
from backpropd.model.stored import prefixed, under
from backpropd.nn.descent import LOSS, SCORE, WEIGHT
from backpropd.training.examples import Examples
from backpropd.training.fit import Fit, FitPlan, Judge, judge_tensors, load_judges, saved_state

R = TypeVar("R")

TRAIN_LOSS, VALIDATION_LOSS, METRIC, CRITERION = range(4)  # a history's columns. The least criterion is best.
_EPOCHS_PER_CALL = 4096
_FEWEST_FOR_BRIER = 1000
_NEAR_LOSS, _NEAR_GAIN = 0.03, 0.06  # shares of the least criterion, and of its gain on the baseline's
_SPIKE = 2  # times the least training loss so far
_RUNAWAY = 1e9  # a loss this many times the untrained one has diverged, although it is finite


class StagePlan(NamedTuple):
    """The first fit gives the stage's model. The held-out rows of them all choose the epoch that is kept."""

    examples: Examples
    fits: Sequence[FitPlan]
    name: str = ""  # for `Progress.stage`
    share: float = 1  # of the job's work that is left when it starts


class Fitted(NamedTuple):
    """What a stage has come to."""

    model: Model
    judges: list[Judge]
    history: Array
    best_epoch: int  # or 0, where nothing was held out
    rows_seen: int

    def tensors(self) -> Tensors:
        result = {"history": self.history, "counts": np.array([self.best_epoch, self.rows_seen])}
        return self.model.tensors() | judge_tensors(self.judges) | prefixed("result.", result)

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> "Fitted":
        counts = tensors["result.counts"].tolist()
        return cls(Model.from_tensors(tensors), load_judges(tensors), tensors["result.history"], *counts)


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


def one_blas_thread() -> contextlib.AbstractContextManager[None]:
    """BLAS's own threads would change its rounding."""
    return _thread_pools().limit(limits=1)  # type: ignore[no-any-return]


class Stage:
    """Steps are counted in the first fit, and the others keep pace. Methods raise JobFailed on divergence."""

    def __init__(self, plan: StagePlan, saved: Tensors | None) -> None:
        self._spec = spec = plan.fits[0].spec
        self._lead = lead = Fit(plan.fits[0], plan.examples, None, saved)
        self._fits = [lead]
        for index, other in enumerate(plan.fits[1:], 1):
            own = saved and under(f"fit{index}.", saved)
            self._fits.append(Fit(other, plan.examples, lead.steps / lead.epoch_steps, own))
        self._judged = [fit for fit in self._fits if fit.held_out]
        self._span = 1 if self._judged else min(_EPOCHS_PER_CALL, self.epochs)
        lead.make_room(self._span)
        self._step_seconds = 2e-7 + 1e-10 * sum(fit.step_multiplications for fit in self._fits)
        self._pool: ThreadPoolExecutor | None = None
        self._threads = 1

        # A lone member grows overconfident long before the ensemble does, and log loss would stop it there.
        # The squared error of its probabilities is steadier, given enough rows.
        judged_by_fewer = any(
            fit.held_out and len(fit.best.members) / len(fit.splits) < spec.members for fit in self._fits
        )
        enough = sum(fit.held_out for fit in self._fits) >= _FEWEST_FOR_BRIER
        alike = lead.best.network.text.width  # members that read text err together
        self._by_brier_score = (
            judged_by_fewer and not alike and enough and bool(lead.best.head.fields[0].levels)
        )

        repeats = plan.examples.groups is not None and len(self._fits) > 1
        self._trivial = self._validate(trivial=True)[-1] if repeats else 0.0
        self._step, self.best_epoch, self._history = 0, 0, np.empty((64, 4))
        if saved:
            self._restore(saved)
        else:
            self._runaway = _RUNAWAY * (1 + lead.sample_loss(lead.best))

    @property
    def done(self) -> bool:
        impatient = self.best_epoch > 0 and 0 < self._spec.patience <= self.epoch - self.best_epoch
        return self._step == self._lead.steps or impatient

    @property
    def epoch(self) -> int:
        """How many have ended. With a length in steps, the last may be short."""
        return self.epochs if self._step == self._lead.steps else self._step // self._lead.epoch_steps

    @property
    def epochs(self) -> int:
        return self._epoch_of(self._lead.steps - 1)

    @property
    def fraction(self) -> float:
        return self._step / self._lead.steps

    @property
    def history(self) -> Array:
        return self._history[: self.epoch]

    @property
    def rows_seen(self) -> int:
        return self._step * self._lead.rows // self._lead.epoch_steps

    @property
    def metric_name(self) -> str:
        return self._lead.best.head.metric

    @contextlib.contextmanager
    def on_threads(self, threads: int) -> Iterator[None]:
        with ThreadPoolExecutor(threads) as pool:
            self._pool, self._threads = pool if threads > 1 else None, threads
            try:
                yield
            finally:
                self._pool = None

    def train(self, seconds: float) -> None:
        """At least one step, and at most about that long."""
        lead, first_epoch, began = self._lead, self.epoch, time.perf_counter()
        epoch_end = (self._step // lead.epoch_steps + self._span) * lead.epoch_steps
        end = min(self._step + max(1, int(seconds / self._step_seconds)), epoch_end, lead.steps)
        spans = [(fit, self._own_step(fit, self._step), self._own_step(fit, end)) for fit in self._fits]
        calls = [(step, last) for fit, first, last in spans for step in fit.training_calls(first, last)]
        if self._pool and len(calls) == 1:
            with lead.ensemble.helped(self._pool, self._threads - 1):
                reached = [calls[0][0]()]
        else:
            reached = self._each([step for step, _ in calls])
        steps = min(reached[: self._spec.members]) - self._step
        if steps:
            self._step_seconds = max(1e-8, (time.perf_counter() - began) / steps)
        self._step += steps
        if self.epoch > first_epoch:
            self._record(first_epoch, self.epoch - first_epoch)
        if reached != [last for _, last in calls]:
            raise self._diverged(self._epoch_of(min(self._step, lead.steps - 1)))

    def checkpoint(self) -> Tensors:
        """The best model so far, or the latest where nothing is held out, and all that resuming needs."""
        self._check_weights()
        if not self.best_epoch:
            self._keep()
        tensors = self._lead.checkpoint()
        for index, fit in enumerate(self._fits[1:], 1):
            tensors |= prefixed(f"fit{index}.", fit.checkpoint())
        position = np.array([self._step, self.best_epoch], np.int64)
        state = {"history": self.history.copy(), "position": position, "runaway": np.array([self._runaway])}
        return tensors | prefixed("state.", state)

    def result(self) -> Fitted:
        """Also of a stage that was cut short."""
        self._check_weights()
        if not self.best_epoch or (not self.done and self._validate()[-1] < self._bar):
            self._keep()
        if (
            self._lead.sample_loss(self._lead.best) > self._runaway
        ):  # no tally has seen the last step's result
            raise self._diverged(max(1, self.epoch))
        judges = [judge for fit in self._judged for judge in fit.judges()]
        return Fitted(self._lead.finished(), judges, self.history.copy(), self.best_epoch, self.rows_seen)

    @property
    def _bar(self) -> float:
        """The criterion below which a later epoch is kept.

        Where rows repeat, some new ones will too, and later epochs serve those. So a near miss will do.
        """
        least = float(self._history[: self.best_epoch, CRITERION].min())
        return least + max(0.0, min(_NEAR_LOSS * least, _NEAR_GAIN * (self._trivial - least)))

    def _epoch_of(self, step: int) -> int:
        return step // self._lead.epoch_steps + 1

    def _own_step(self, fit: Fit, step: int) -> int:
        return step * fit.epoch_steps // self._lead.epoch_steps

    def _each(self, calls: Sequence[Callable[[], R]]) -> list[R]:
        return list((self._pool.map if self._pool and len(calls) > 1 else map)(call, calls))

    def _keep(self) -> None:
        for fit in self._fits:
            fit.keep()

    def _record(self, first: int, count: int) -> None:
        """Moves the tallies of the epochs that ended into the history."""
        totals, *_ = (fit.take_tallies(count) for fit in self._fits)
        if first + count > len(self._history):
            self._history = np.resize(self._history, (2 * (first + count), 4))
        ended = self._history[first : first + count]
        means = totals / np.maximum(totals[:, WEIGHT:], 1e-300)
        ended[:] = 0
        ended[:, TRAIN_LOSS], score = means[:, LOSS], means[:, SCORE]
        if ended[:, TRAIN_LOSS].max() > self._runaway:
            raise self._diverged(first + 1 + int(np.argmax(ended[:, TRAIN_LOSS] > self._runaway)))
        if self._judged:
            ended[0, VALIDATION_LOSS], score[0], ended[0, CRITERION] = self._validate()
            if self._has_spiked(first):
                ended[0, CRITERION] = np.inf
            if not self.best_epoch or ended[0, CRITERION] < self._bar:
                self._check_weights()
                self._keep()
                self.best_epoch = first + 1
        else:
            ended[:, VALIDATION_LOSS] = np.nan
        ended[:, METRIC] = self._lead.best.head.metric_of(score)

    def _has_spiked(self, epoch: int) -> bool:
        """No held-out rows watch a model that learns from all rows, so only its training loss shows this."""
        if self._lead.held_out or not epoch:
            return False
        losses = self._history[: epoch + 1, TRAIN_LOSS]
        return bool(losses[-1] > _SPIKE * losses[:-1].min())

    def _validate(self, *, trivial: bool = False) -> tuple[float, float, float]:
        """The held-out rows' mean loss, score and criterion: the networks', or the baseline's."""
        losses = [self._spec.loss, pb.LOSS_SQUARED_ERROR][: 1 + self._by_brier_score]
        calls = [
            partial(fit.measure, turn, losses, trivial)
            for fit in self._judged
            for turn in range(len(fit.splits))
        ]
        totals = np.sum(self._each(calls), axis=0)
        means = totals / max(totals[0, WEIGHT], 1e-300)
        return means[0, LOSS], means[0, SCORE], means[-1, LOSS]

    def _check_weights(self) -> None:
        if not all(np.isfinite(fit.ensemble.parameters).all() for fit in self._fits):
            raise self._diverged(self._epoch_of(max(0, self._step - 1)))

    def _diverged(self, epoch: int) -> JobFailed:
        rate, raw = self._spec.learning_rate, self._spec.scaling == pb.SCALING_RAW
        return JobFailed(
            f"training diverged in epoch {epoch:,}: the loss grew without bound. Try a lower learning_rate "
            f"than {rate:g}, such as {min(rate / 10, 0.01):g}{', or standard scaling' if raw else ''}",
            "learning_rate",
        )

    def _restore(self, saved: Tensors) -> None:
        for index, fit in enumerate(self._fits):
            fit.restore(under(f"fit{index}.", saved) if index else saved)
        self._step, self.best_epoch = saved_state(saved, "position", np.empty(2, np.int64)).tolist()
        self._history = saved_state(saved, "history", np.empty((self.epoch, 4))).copy()
        self._runaway = float(saved.get("state.runaway", [np.inf])[0])
        if not self._judged:
            self._history[:, VALIDATION_LOSS] = np.nan
