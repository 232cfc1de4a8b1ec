"""Low-fidelity trials of a few settings, and then the best of them in full."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from backprop import v1 as pb
from backprop.errors import InvalidArgument, JobFailed, ResourceExhausted
from backpropd.model import Tensors
from backpropd.training.fit import FitPlan
from backpropd.training.forecast.calendar import CalendarTraining
from backpropd.training.forecast.stages import forecast_stages
from backpropd.training.holdout.splits import all_rows
from backpropd.training.pipeline import fit_plans
from backpropd.training.plan.plan import MAIN, Setup
from backpropd.training.search.results import Result, Trained, score_and_errors
from backpropd.training.spec.presets import changed
from backpropd.training.stage import StagePlan, Stages, one_blas_thread
from backpropd.training.stage_runner import StageRunner

_DEFAULT = 1  # the number of the trial that has the job's own settings


class Bracket:
    """A low-fidelity trial that has ended is not repeated, and a full one resumes from `checkpoint`."""

    def __init__(
        self,
        trials: Sequence[pb.Trial],
        spec_of: Callable[[pb.Trial], pb.TrainingSpec],
        setup: Setup,
        checkpoint: Tensors | None,
    ) -> None:
        self._trials = trials
        self._spec_of = spec_of
        self._setup = setup
        self._checkpoint = checkpoint
        self._low_fidelity: StageRunner[float] | None = None
        self._full: StageRunner[Trained] | None = None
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
        unscored = [trial for trial in self._open if not trial.HasField("first_score")]
        if unscored and len(self._trials) > 1:
            self._advance_low_fidelity(unscored[0], seconds)
            return []
        best, *others = sorted(self._open, key=lambda trial: (trial.first_score, trial.number))
        for trial in others:
            trial.state = pb.TRIAL_STATE_DROPPED
        best.state = pb.TRIAL_STATE_RUNNING
        with self._failing_alone(best):
            if not self._full:
                self._full = StageRunner(self._full_stages(self._spec_of(best)), self._checkpoint)
            epochs = self._advance(self._full, best, seconds)
            return epochs if best.number == _DEFAULT else []
        return []

    def progress(self) -> pb.Progress:
        return self._full.progress() if self._full else pb.Progress()

    def checkpoint(self) -> Tensors | None:
        if self._open and self._full:
            with self._failing_alone(self._open[0]):
                return self._full.checkpoint()
        return None

    def finish(self) -> Result | None:
        """Of a bracket that is cut short, only the default gives a result."""
        if self._open and self._open[0].number == _DEFAULT and not self._full:
            self.advance(0)
        result = None
        for trial in self._open:
            if self._full and (self._full.done or trial.number == _DEFAULT):
                with self._failing_alone(trial), one_blas_thread():
                    result = self._full.finish().result(trial.number, self._setup)
                    trial.state = pb.TRIAL_STATE_SUCCEEDED
                    trial.score = result.score
            elif trial.state:
                trial.state = pb.TRIAL_STATE_DROPPED
        return result

    @property
    def _open(self) -> list[pb.Trial]:
        return [trial for trial in self._trials if trial.state in (0, pb.TRIAL_STATE_RUNNING)]

    @contextmanager
    def _failing_alone(self, trial: pb.Trial) -> Iterator[None]:
        try:
            yield
        except (JobFailed, InvalidArgument, ResourceExhausted) as error:
            trial.state = pb.TRIAL_STATE_FAILED
            trial.error = error.message
            self._low_fidelity = None
            self._full = None

    def _advance_low_fidelity(self, trial: pb.Trial, seconds: float) -> None:
        trial.state = pb.TRIAL_STATE_RUNNING
        with self._failing_alone(trial):
            if not self._low_fidelity:
                self._low_fidelity = StageRunner(self._low_fidelity_stages(self._spec_of(trial)), None)
            self._advance(self._low_fidelity, trial, seconds)
            if self._low_fidelity.done:
                trial.first_score = self._low_fidelity.finish()
                self._low_fidelity = None

    def _advance(
        self, runner: "StageRunner[float] | StageRunner[Trained]", trial: pb.Trial, seconds: float
    ) -> list[pb.Epoch]:
        runner.use_threads(self._threads)
        before = runner.progress().seconds
        epochs = runner.advance(seconds)
        trial.seconds += runner.progress().seconds - before
        return epochs

    def _low_fidelity_stages(self, spec: pb.TrainingSpec) -> Stages[float]:
        """One network, on one fold or one backtest."""
        setup = self._setup
        if setup.plan.forecast and setup.backtest_leads:
            training = CalendarTraining(setup._replace(spec=spec), setup.plan.forecast)
            backtest = yield from training.low_fidelity_stages()
            if not backtest:
                return math.inf
            fold_model, examples = backtest
            return score_and_errors([fold_model], examples, setup.spec)[0]
        split = setup.candidate.folds[0] if setup.candidate.folds else all_rows(setup.examples)
        result = yield StagePlan(MAIN, setup.examples, [FitPlan(changed(spec, members=1), split)])
        if not result or not result.fold_models:
            return math.inf
        return score_and_errors(result.fold_models, setup.examples, setup.spec)[0]

    def _full_stages(self, spec: pb.TrainingSpec) -> Stages[Trained]:
        setup = self._setup._replace(spec=spec)
        forecast_plan = setup.plan.forecast
        share = 0.5 if forecast_plan else 1
        result = yield StagePlan(MAIN, setup.examples, fit_plans(setup, None, {}), share=share)
        assert result
        if not forecast_plan:
            return Trained(result, None)
        forecast = yield from forecast_stages(
            CalendarTraining(setup, forecast_plan, result.best_epoch), result.model
        )
        return Trained(result, forecast)
