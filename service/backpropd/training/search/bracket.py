"""A first look at a few trials, and then the best of them in full."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager

from backprop import v1 as pb
from backprop.errors import InvalidArgument, JobFailed, ResourceExhausted
from backpropd.model import Tensors
from backpropd.training.course import fits
from backpropd.training.fit import FitPlan
from backpropd.training.forecasting import first_look, forecast
from backpropd.training.holdout.plan import HoldOut
from backpropd.training.holdout.splits import whole
from backpropd.training.search.results import Result, Trained, by_backtest, measured
from backpropd.training.spec.presets import changed
from backpropd.training.stage import Fitted, StagePlan, one_blas_thread
from backpropd.training.trainer import Stages


class Bracket:
    """A trial whose first look has ended gets no second, and one in full resumes from `checkpoint`."""

    def __init__(
        self,
        trials: Sequence[pb.Trial],
        complete: Callable[[pb.Trial], pb.TrainingSpec],
        hold_out: HoldOut,
        checkpoint: Tensors | None,
    ) -> None:
        self._trials, self._complete, self._hold_out, self._saved = trials, complete, hold_out, checkpoint
        self._look: Stages[float] | None = None
        self._full: Stages[Trained] | None = None
        self._threads = 1

    @property
    def trials(self) -> list[pb.Trial]:
        """Those that have begun."""
        return [trial for trial in self._trials if trial.state]

    @property
    def done(self) -> bool:
        return not self._open or bool(self._full and self._full.done)

    def use_threads(self, threads: int) -> None:
        self._threads = threads

    def advance(self, seconds: float) -> list[pb.Epoch]:
        """The epochs that ended, if this is the default."""
        if self.done:
            return []
        unseen = [trial for trial in self._open if not trial.HasField("first_score")]
        if unseen and len(self._trials) > 1:
            with self._running(unseen[0]) as trial:
                self._look = self._look or Stages(self._first_look(self._complete(trial)), None)
                self._step(self._look, trial, seconds)
                if self._look.done:
                    trial.first_score, self._look = self._look.finish(), None
            return []
        best, *others = sorted(self._open, key=lambda trial: (trial.first_score, trial.number))
        for trial in others:
            trial.state = pb.TRIAL_STATE_DROPPED
        with self._running(best):
            self._full = self._full or Stages(self._in_full(self._complete(best)), self._saved)
            epochs = self._step(self._full, best, seconds)
            return epochs if best.number == 1 else []
        return []

    def progress(self) -> pb.Progress:
        return self._full.progress() if self._full else pb.Progress()

    def checkpoint(self) -> Tensors | None:
        for trial in self._open:
            with self._running(trial, begins=False):
                return self._full.checkpoint() if self._full else None
        return None

    def finish(self) -> Result | None:
        """Of a bracket that is cut short, only the default gives a result."""
        if self._open and self._open[0].number == 1 and not self._full:
            self.advance(0)
        result, full = None, self._full
        for trial in self._open:
            if full and (full.done or trial.number == 1):
                with self._running(trial), one_blas_thread():
                    result = full.finish().result(trial.number, self._hold_out)
                    trial.state, trial.score = pb.TRIAL_STATE_SUCCEEDED, result.score
            elif trial.state:
                trial.state = pb.TRIAL_STATE_DROPPED
        return result

    @property
    def _open(self) -> list[pb.Trial]:
        return [trial for trial in self._trials if trial.state in (0, pb.TRIAL_STATE_RUNNING)]

    @contextmanager
    def _running(self, trial: pb.Trial, *, begins: bool = True) -> Iterator[pb.Trial]:
        """A trial fails alone."""
        if begins:
            trial.state = pb.TRIAL_STATE_RUNNING
        try:
            yield trial
        except (JobFailed, InvalidArgument, ResourceExhausted) as error:
            trial.state, trial.error, self._look, self._full = (
                pb.TRIAL_STATE_FAILED,
                error.message,
                None,
                None,
            )

    def _step(
        self, stages: "Stages[float] | Stages[Trained]", trial: pb.Trial, seconds: float
    ) -> list[pb.Epoch]:
        stages.use_threads(self._threads)
        before, epochs = stages.progress().seconds, stages.advance(seconds)
        trial.seconds += stages.progress().seconds - before
        return epochs

    def _first_look(self, spec: pb.TrainingSpec) -> Generator[StagePlan, Fitted | None, float]:
        hold_out = self._hold_out
        if hold_out.timeline and by_backtest(hold_out):
            judges = [(yield from first_look(hold_out, hold_out.timeline, spec))]
        else:
            split = hold_out.splits[:1] or [whole(hold_out.examples)]
            fitted = yield StagePlan(hold_out.examples, [FitPlan(changed(spec, members=1), split)])
            judges = list(fitted.judges) if fitted else []
        known = [judge for judge in judges if judge]
        return measured(known, hold_out)[0] if known else math.inf

    def _in_full(self, spec: pb.TrainingSpec) -> Generator[StagePlan, Fitted | None, Trained]:
        hold_out = self._hold_out
        fitted = yield StagePlan(
            hold_out.examples, fits(spec, hold_out, None), share=0.5 if hold_out.timeline else 1
        )
        assert fitted
        return Trained(fitted, (yield from forecast(fitted.model, hold_out, spec, fitted.best_epoch)))
