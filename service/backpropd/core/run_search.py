"""A worker's part in a search: one bracket of trials and, if it is the last to end, the blend."""

from collections.abc import Callable
from functools import partial

import structlog

from backprop import v1 as pb
from backpropd import training
from backpropd.config.limits import Limits
from backpropd.core.supervisor import Trainable, TrainingSlices
from backpropd.core.versions import publication
from backpropd.store import Store
from backpropd.store.jobs.attempts import Attempt
from backpropd.store.jobs.searches import BracketAttempt

# Trials stop early enough for the blend, whose cost follows the default's, but never by much of the budget.
_CLOSING_SECONDS = 0.3
_CLOSING_PER_DEFAULT_SECOND = 0.15
_LONGEST_CLOSING = 0.08  # of the budget
_OWED_TO_DEFAULT = 0.5  # of the budget, even if the rest went by in the queue or while the server was down


class SearchRunner:
    def __init__(
        self, store: Store, limits: Limits, slices: Callable[[Attempt, Trainable], TrainingSlices]
    ) -> None:
        self._store = store
        self._limits = limits
        self._slices = slices
        self._table: dict[str, training.Search] = {}  # of the last search, for its next bracket

    def forget_table(self) -> None:
        self._table.clear()

    def split(self, attempt: Attempt) -> None:
        self._store.searches.split(attempt, partial(_exists, attempt.job.spec))

    def run_bracket(self, attempt: Attempt, started: Callable[[], None]) -> None:
        """Raises Cancelled or Paused."""
        own = self._store.searches.bracket(attempt)
        stored = own.stored_plan
        if stored is not None and training.read_plan(stored) is None:
            own.start_again(training.STARTED_AGAIN)
            started()
            return
        if not self._time_is_up(own):
            own.top_up(partial(_exists, own.search.spec))
        started()
        if own.number == 0 or (own.number and not self._time_is_up(own)):
            self._run_trials(attempt, own, own.number)
        if not own.leave(time_is_up=self._time_is_up(own)):
            self._publish(own)

    def _run_trials(self, attempt: Attempt, own: BracketAttempt, number: int) -> None:
        checkpoint, _ = attempt.last_checkpoint() if attempt.job.attempt > 1 else (None, [])
        if fallback := training.fallback_findings(own.search):
            own.add_findings(fallback)
        bracket = self._open(own).bracket(number, own.recorded(), checkpoint)
        slices = self._slices(attempt, bracket)
        owed_seconds = _OWED_TO_DEFAULT * self._budget(own) if number == 0 else 0
        with slices.saved_if_stopped():
            while not bracket.done:
                if self._time_is_up(own) and bracket.progress().seconds >= owed_seconds:
                    break
                epochs = slices.advance()
                own.report(bracket.trials, bracket.progress(), epochs)
                slices.save_if_due()
        result = bracket.finish()
        own.end(bracket.trials, (result.number, result.tensors) if result else None, training.KEPT_RESULTS)

    def _publish(self, own: BracketAttempt) -> None:
        job = own.search
        outcome, weights = self._open(own).finish(own.results(), job.progress.trials)
        record, tensors = publication(
            job.model, outcome.model.tensors(), job=job.name, evaluation=outcome.evaluation
        )
        version = own.succeed(record, tensors, outcome.findings, weights)
        structlog.get_logger().info("job succeeded", job=job.name, version=version)
        self.forget_table()

    def _open(self, own: BracketAttempt) -> training.Search:
        """The first bracket to open the table resolves the plan, and all others follow it."""
        job = own.search
        stored = own.stored_plan
        if job.name not in self._table:
            self.forget_table()
            datasets = self._store.within(own.scope).datasets
            validation = None
            if job.validation_dataset:
                validation = datasets.get(job.validation_dataset), datasets.load(job.validation_dataset)
            plan = training.read_plan(stored) if stored else None
            dataset = datasets.get(job.dataset)
            frame = datasets.load(job.dataset)
            self._table[job.name] = training.Search(job, dataset, frame, self._limits, validation, plan)
            structlog.get_logger().info("table read")
        search = self._table[job.name]
        if stored is None:
            own.keep_plan(training.plan_tensors(search.plan))
        return search

    def _budget(self, own: BracketAttempt) -> float:
        return min(own.search.spec.budget or self._limits.job_seconds, self._limits.job_seconds)

    def _time_is_up(self, own: BracketAttempt) -> bool:
        budget = self._budget(own)
        closing = _CLOSING_SECONDS + _CLOSING_PER_DEFAULT_SECOND * own.default_seconds
        return own.seconds >= budget - min(closing, _LONGEST_CLOSING * budget)


def _exists(spec: pb.TrainingSpec, bracket: int) -> bool:
    return bool(training.trial_numbers(spec, bracket))
