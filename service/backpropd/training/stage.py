"""Takes fits through their epochs side by side: their history, the best epoch, and early stopping."""

import contextlib
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from operator import call
from typing import Any, NamedTuple, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from backprop import v1 as pb
from backprop.errors import JobFailed
from backprop.scores import IMBALANCED_SHARE
from backprop.wire import Array
from backpropd.model import Model, Tensors
from backpropd.model.heads.scores import curve_areas
from backpropd.model.stored import prefixed, under
from backpropd.nn.descent import LOSS, SCORE, WEIGHT
from backpropd.training.examples import Examples
from backpropd.training.fit import (
    Fit,
    FitPlan,
    FoldModel,
    fold_model_tensors,
    load_fold_models,
    saved_state,
)

R = TypeVar("R")

TRAIN_LOSS, VALIDATION_LOSS, METRIC, CRITERION = range(4)  # a history's columns. The least criterion is best.
_EPOCHS_PER_CALL = 4096
_FEWEST_FOR_BRIER = 1000  # held-out rows
# An epoch is nearly the best within these shares of the least criterion, and of its gain on the baseline's.
_NEAR_LOSS = 0.03
_NEAR_GAIN = 0.06
_SPIKE = 2  # times the least training loss so far
_DIVERGED = 1e9  # times the untrained loss, although that is finite


class StagePlan(NamedTuple):
    """The first fit gives the stage's model. The held-out rows of them all choose the epoch that is kept."""

    name: str  # under which it is stored in checkpoints. No two stages of a job share one.
    examples: Examples
    fits: Sequence[FitPlan]
    label: str = ""  # for `Progress.stage`
    share: float = 1  # of the job's work that is left when it starts


class StageResult(NamedTuple):
    model: Model
    fold_models: list[FoldModel]
    history: Array
    best_epoch: int  # or 0, where nothing was held out
    rows_seen: int
    metric_name: str

    def tensors(self) -> Tensors:
        result = {
            "history": self.history,
            "counts": np.array([self.best_epoch, self.rows_seen]),
            "metric_name": np.frombuffer(self.metric_name.encode(), np.uint8),
        }
        return self.model.tensors() | fold_model_tensors(self.fold_models) | prefixed("result.", result)

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> "StageResult":
        best_epoch, rows_seen = tensors["result.counts"].tolist()
        return cls(
            Model.from_tensors(tensors),
            load_fold_models(tensors),
            tensors["result.history"],
            best_epoch,
            rows_seen,
            tensors["result.metric_name"].tobytes().decode(),
        )

    @staticmethod
    def is_in(tensors: Tensors) -> bool:
        return "result.counts" in tensors


# It yields each stage, and is sent that stage's result. After the first, None says that time has run out.
Stages = Generator[StagePlan, StageResult | None, R]


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


def one_blas_thread() -> contextlib.AbstractContextManager[None]:
    """BLAS's own threads would change its rounding."""
    return _thread_pools().limit(limits=1)  # type: ignore[no-any-return]


class Stage:
    """Steps are counted in the first fit, and the others keep pace. Methods raise JobFailed on divergence."""

    def __init__(self, plan: StagePlan, saved: Tensors | None) -> None:
        self._lead = lead = Fit(plan.fits[0], plan.examples, None, saved)
        self._spec = lead.spec
        self._fits = [lead]
        for index, other in enumerate(plan.fits[1:], 1):
            own = under(f"fit{index}.", saved) if saved else None
            self._fits.append(Fit(other, plan.examples, lead.steps / lead.epoch_steps, own))
        self._validated = [fit for fit in self._fits if fit.held_out]
        self._epochs_per_call = 1 if self._validated else min(_EPOCHS_PER_CALL, self.epochs)
        lead.make_room(self._epochs_per_call)
        self._step_seconds = 2e-7 + 1e-10 * sum(fit.step_multiplications for fit in self._fits)
        self._pool: ThreadPoolExecutor | None = None
        self._threads = 1
        self._by_brier_score = self._needs_brier_score()
        self._ranked_labels = self._imbalanced_labels(plan.examples)

        self._baseline_criterion = 0.0
        if plan.examples.groups is not None and len(self._fits) > 1:
            self._baseline_criterion = self._validate(of_baseline=True)[-1]
        self._step = 0
        self.best_epoch = 0
        self._history = np.empty((64, 4))
        if saved:
            self._restore(saved)
        else:
            self._diverged_loss = _DIVERGED * (1 + lead.sample_loss())

    @property
    def done(self) -> bool:
        is_out_of_patience = self.best_epoch > 0 and 0 < self._spec.patience <= self.epoch - self.best_epoch
        return self._step == self._lead.steps or is_out_of_patience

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
        return self._lead.best.head.metric if self._ranked_labels is None else "roc_auc"

    @contextlib.contextmanager
    def on_threads(self, threads: int) -> Iterator[None]:
        with ThreadPoolExecutor(threads) as pool:
            self._pool = pool if threads > 1 else None
            self._threads = threads
            try:
                yield
            finally:
                self._pool = None

    def train(self, seconds: float) -> None:
        """At least one step, and at most about that long."""
        lead = self._lead
        first_epoch = self.epoch
        began = time.perf_counter()
        epoch_end = (self._step // lead.epoch_steps + self._epochs_per_call) * lead.epoch_steps
        end = min(self._step + max(1, int(seconds / self._step_seconds)), epoch_end, lead.steps)
        for fit in self._fits:  # none may pass the end of its block of rows
            reach = fit.reach(self._own_step(fit, self._step))
            end = min(end, ((reach + 1) * lead.epoch_steps - 1) // fit.epoch_steps)

        calls: list[Callable[[], int]] = []
        expected: list[int] = []
        for fit in self._fits:
            own_end = self._own_step(fit, end)
            own_calls = fit.training_calls(self._own_step(fit, self._step), own_end)
            calls += own_calls
            expected += [own_end] * len(own_calls)
        if self._pool and len(calls) == 1:
            with lead.ensemble.with_helper_threads(self._pool, self._threads - 1):
                reached = [calls[0]()]
        else:
            reached = self._run_all(calls)

        steps = min(reached[: self._spec.members]) - self._step
        if steps:
            self._step_seconds = max(1e-8, (time.perf_counter() - began) / steps)
        self._step += steps
        if self.epoch > first_epoch:
            self._record(first_epoch, self.epoch - first_epoch)
        if reached != expected:
            raise self._divergence(self._epoch_of(min(self._step, lead.steps - 1)))

    def checkpoint(self) -> Tensors:
        """The best model so far, or the latest where nothing is held out, and all that resuming needs."""
        self._check_weights()
        if not self.best_epoch:
            self._keep()
        tensors = self._lead.checkpoint()
        for index, fit in enumerate(self._fits[1:], 1):
            tensors |= prefixed(f"fit{index}.", fit.checkpoint())
        state = {
            "history": self.history.copy(),
            "position": np.array([self._step, self.best_epoch], np.int64),
            "diverged_loss": np.array([self._diverged_loss]),
        }
        return tensors | prefixed("state.", state)

    def result(self) -> StageResult:
        """Also of a stage that was cut short."""
        self._check_weights()
        if not self.best_epoch or (not self.done and self._validate()[-1] < self._criterion_to_beat):
            self._keep()
        # No epoch's loss has been measured after the last step.
        if self._lead.sample_loss() > self._diverged_loss:
            raise self._divergence(max(1, self.epoch))
        fold_models = [FoldModel(fit.finished(), fit.split.held_out) for fit in self._validated]
        model = fold_models[0].model if self._lead.held_out else self._lead.finished()
        return StageResult(
            model, fold_models, self.history.copy(), self.best_epoch, self.rows_seen, self.metric_name
        )

    def _needs_brier_score(self) -> bool:
        """A few networks grow overconfident long before the whole ensemble does, and log loss would stop it
        there. The Brier score is steadier, given enough rows."""
        network = self._lead.best
        if network.head.is_regression or network.network.text.width:  # members that read text err together
            return False
        has_fewer_members = any(fit.spec.members < self._spec.members for fit in self._validated)
        return has_fewer_members and sum(fit.held_out for fit in self._validated) >= _FEWEST_FOR_BRIER

    def _imbalanced_labels(self, examples: Examples) -> Array | None:
        """Whether each held-out row has the second of two classes, if one is too rare for accuracy."""
        if self._spec.task != pb.TASK_BINARY or not self._validated:
            return None
        labels = np.concatenate([examples.targets[0][fit.split.held_out] == 1 for fit in self._validated])
        return labels if IMBALANCED_SHARE < max(labels.mean(), 1 - labels.mean()) < 1 else None

    @property
    def _criterion_to_beat(self) -> float:
        """Where rows repeat, some new ones will too, and later epochs serve those. A near miss will do."""
        least = float(self._history[: self.best_epoch, CRITERION].min())
        return least + max(0.0, min(_NEAR_LOSS * least, _NEAR_GAIN * (self._baseline_criterion - least)))

    def _epoch_of(self, step: int) -> int:
        return step // self._lead.epoch_steps + 1

    def _own_step(self, fit: Fit, step: int) -> int:
        return step * fit.epoch_steps // self._lead.epoch_steps

    def _run_all(self, calls: Sequence[Callable[[], R]]) -> list[R]:
        if self._pool and len(calls) > 1:
            return list(self._pool.map(call, calls))
        return [each() for each in calls]

    def _keep(self) -> None:
        for fit in self._fits:
            fit.keep()

    def _record(self, first: int, count: int) -> None:
        """Moves the totals of the epochs that ended into the history."""
        totals, *_ = (fit.take_totals(count) for fit in self._fits)
        if first + count > len(self._history):
            self._history = np.resize(self._history, (2 * (first + count), 4))
        ended = self._history[first : first + count]
        means = totals / np.maximum(totals[:, WEIGHT:], 1e-300)
        ended[:] = 0
        ended[:, TRAIN_LOSS] = means[:, LOSS]
        scores = means[:, SCORE]
        has_diverged = ended[:, TRAIN_LOSS] > self._diverged_loss
        if has_diverged.any():
            raise self._divergence(first + 1 + int(np.argmax(has_diverged)))
        if self._validated:
            ended[0, VALIDATION_LOSS], scores[0], ended[0, CRITERION] = self._validate()
            if self._has_spiked(first):
                ended[0, CRITERION] = np.inf
            if not self.best_epoch or ended[0, CRITERION] < self._criterion_to_beat:
                self._check_weights()
                self._keep()
                self.best_epoch = first + 1
        else:
            ended[:, VALIDATION_LOSS] = np.nan
        ended[:, METRIC] = self._lead.best.head.metric_of(scores)

    def _has_spiked(self, epoch: int) -> bool:
        """No held-out rows watch a model that learns from all rows, so only its training loss shows this."""
        if self._lead.held_out or not epoch:
            return False
        losses = self._history[: epoch + 1, TRAIN_LOSS]
        return bool(losses[-1] > _SPIKE * losses[:-1].min())

    def _validate(self, *, of_baseline: bool = False) -> tuple[float, float, float]:
        """The held-out rows' mean loss, score and criterion: the networks', or the baseline's."""
        losses = [self._spec.loss]
        if self._by_brier_score:
            losses.append(pb.LOSS_SQUARED_ERROR)
        calls = [partial(fit.validate, losses, of_baseline) for fit in self._validated]
        validations = self._run_all(calls)
        totals = np.sum([each.totals for each in validations], axis=0)
        means = totals / max(totals[0, WEIGHT], 1e-300)
        score = means[0, SCORE]
        if self._ranked_labels is not None:
            outputs = np.concatenate([each.last_outputs for each in validations])
            score, _ = curve_areas(outputs, self._ranked_labels)
        return means[0, LOSS], score, means[-1, LOSS]

    def _check_weights(self) -> None:
        if not all(np.isfinite(fit.ensemble.parameters).all() for fit in self._fits):
            raise self._divergence(self._epoch_of(max(0, self._step - 1)))

    def _divergence(self, epoch: int) -> JobFailed:
        rate = self._spec.learning_rate
        advice = f"Try a lower learning_rate than {rate:g}, such as {min(rate / 10, 0.01):g}"
        if self._spec.scaling == pb.SCALING_RAW:
            advice += ", or standard scaling"
        problem = f"training diverged in epoch {epoch:,}: the loss grew without bound"
        return JobFailed(f"{problem}. {advice}", "learning_rate")

    def _restore(self, saved: Tensors) -> None:
        for index, fit in enumerate(self._fits):
            fit.restore(under(f"fit{index}.", saved) if index else saved)
        self._step, self.best_epoch = saved_state(saved, "position", np.empty(2, np.int64)).tolist()
        self._history = saved_state(saved, "history", np.empty((self.epoch, 4))).copy()
        self._diverged_loss = float(saved_state(saved, "diverged_loss", np.empty(1))[0])
