"""The changes that workers make to a search. `brackets.py` explains its child jobs."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property

import sqlalchemy as sa

from backprop import v1 as pb
from backprop.errors import DataLoss
from backpropd.store.blobs.tensor_files import TensorFiles, discard
from backpropd.store.blobs.tensors import Tensors
from backpropd.store.database.interface import Database
from backpropd.store.jobs import brackets, history, job_rows, trials
from backpropd.store.jobs.attempts import Attempt, Cancelled, publish_and_end


class Searches:
    def __init__(self, database: Database, files: TensorFiles) -> None:
        self._database = database
        self._files = files

    def split(self, attempt: Attempt, exists: Callable[[int], bool]) -> None:
        """Start the search's clock and queue its children. `exists(n)` says whether it has a bracket n."""
        with attempt.writing() as (connection, job):
            job_rows.update(connection, job.name, held=False)
            if job.state == pb.JOB_STATE_RUNNING:
                job_rows.update(connection, job.name, origin=time.time() - job.progress.seconds)
                row = job_rows.find(connection, attempt.scope, job.name)
                brackets.requeue(connection, row)
                brackets.top_up(connection, row, exists)

    def bracket(self, attempt: Attempt) -> "BracketAttempt":
        return BracketAttempt(self._database, self._files, attempt)


class BracketAttempt:
    """An attempt at one child of a search. Every write raises Superseded once it no longer holds the job."""

    def __init__(self, database: Database, files: TensorFiles, attempt: Attempt) -> None:
        self._database = database
        self._files = files
        self._attempt = attempt
        self.scope = attempt.scope
        self._scored_trials = 0
        self.number: int | None = attempt.row.bracket  # None once the bracket's trials have ended.
        self.default_seconds = 0.0  # The time spent on the default trial so far.
        with attempt.writing(synced=False) as (connection, _):
            self._reload_search(connection)

    @property
    def seconds(self) -> float:
        """The search's elapsed time, not counting any time that it was stopped."""
        return time.time() - self._row.origin if self._is_running else float(self.search.progress.seconds)

    @cached_property
    def stored_plan(self) -> Tensors | None:
        """None if the search has not begun. Empty if it has, but its plan is missing or damaged."""
        with self._writing(synced=False) as connection:
            has_begun = bool(trials.best(connection, self.search.name, 1))
        if not self._row.blob:
            return {} if has_begun else None
        try:
            return self._files.read(self._row.blob, "plan")
        except DataLoss:
            return {}

    def keep_plan(self, tensors: Tensors) -> None:
        """Store the plan, unless another bracket already has. All brackets resolve the same plan."""
        with self._attempt.adding("plan", tensors) as blob, self._writing() as connection:
            if not self._row.blob:
                blob.keep(connection)
                job_rows.update(connection, self.search.name, blob=blob.key)
        self.stored_plan = tensors

    def start_again(self, finding: pb.Finding) -> None:
        """Restart the search, which deletes this child along with the others. Raises Cancelled."""
        with self._writing() as connection:
            if not self._is_running:
                raise Cancelled
            brackets.start_again(connection, self._row, finding)

    def top_up(self, exists: Callable[[int], bool]) -> None:
        with self._writing(synced=False) as connection:
            if self._is_running:
                brackets.top_up(connection, self._row, exists)

    def add_findings(self, findings: Sequence[pb.Finding]) -> None:
        """Add findings to the search, skipping any that another bracket has added."""
        with self._writing() as connection:
            self.search.findings.extend([found for found in findings if found not in self.search.findings])
            job_rows.save(connection, self.search)

    def recorded(self) -> list[pb.Trial]:
        """The bracket's trials as earlier attempts recorded them."""
        assert self.number is not None
        with self._database.read() as connection:
            found = trials.of_bracket(connection, self.search.name, self.number)
        self._scored_trials = _count_scored(found)
        return found

    def report(self, current: Sequence[pb.Trial], progress: pb.Progress, epochs: Sequence[pb.Epoch]) -> None:
        """Record the trials and progress. Then raises Cancelled if the search was stopped.

        The default bracket's progress and epochs are also shown as the search's.
        """
        with self._writing(synced=False) as connection:
            history.append(connection, self.search.name, epochs)
            self._record(connection, current, progress if self.number == 0 else None)
            columns: dict[str, object] = {"progress": progress.SerializeToString()}
            scored_trials = _count_scored(current)
            if scored_trials > self._scored_trials:
                # A scored trial is never repeated, so it resets the counts as a checkpoint does.
                self._scored_trials = scored_trials
                columns |= {"crashes": 0, "interruptions": 0}
            job_rows.update(connection, self._attempt.job.name, **columns)
        if not self._is_running:
            raise Cancelled

    def end(self, current: Sequence[pb.Trial], result: tuple[int, Tensors] | None, max_results: int) -> None:
        """Record that the bracket's trials have ended. `result` is a trial's number and its tensors."""
        with (
            self._attempt.adding("trial", result[1]) if result else nullcontext() as blob,
            self._writing() as connection,
        ):
            self._record(connection, current, None)
            if result and blob:
                trials.keep_result(connection, self.search.name, result[0], blob, max_results)
            job_rows.update(connection, self._attempt.job.name, bracket=None, crashes=0, interruptions=0)
        self.number = None

    def leave(self, *, time_is_up: bool) -> bool:
        """Delete this child and return True, unless it is the last one, which must publish the version.

        Raises Cancelled.
        """
        name = self._attempt.job.name
        with self._writing(synced=False) as connection:
            if not self._is_running:
                raise Cancelled
            others = [row for row in brackets.children(connection, self.search.name) if row.name != name]
            too_late = []
            if time_is_up:  # Queued brackets are dropped, except for the default.
                too_late = [row for row in others if row.state == pb.JOB_STATE_QUEUED and row.bracket != 0]
            for row in too_late:
                job_rows.delete(connection, row.name)
            is_last = len(too_late) == len(others)
            if not is_last:
                job_rows.delete(connection, name)
        return not is_last

    def results(self) -> list[Tensors]:
        """The stored results of the best trials. Damaged ones are skipped."""
        with self._database.read() as connection:
            keys = trials.results(connection, self.search.name).values()
        found = []
        for key in keys:
            with suppress(DataLoss):
                found.append(self._files.read(key, "trial", mapped=True))
        return found

    def succeed(
        self,
        version: pb.Version,
        tensors: Tensors,
        findings: Sequence[pb.Finding],
        weights: Mapping[int, float],
    ) -> str:
        """In one transaction, publish the version and end the search. Raises Cancelled."""
        name = self.search.name
        with self._attempt.adding("model", tensors) as blob, self._writing() as connection:
            if not self._is_running:
                raise Cancelled
            trials.set_weights(connection, name, weights)
            trials.forget_results(connection, name, list(trials.results(connection, name)))
            discard(connection, [self._row.blob])
            job_rows.update(connection, name, blob=None)
            self._save_progress(connection)
            self.search.progress.fraction = 1
            job_rows.delete(connection, self._attempt.job.name)  # first, to make room in the quota
            publish_and_end(connection, self.scope, self.search, version, blob, findings)
        return self.search.version

    @contextmanager
    def _writing(self, *, synced: bool = True) -> Iterator[sa.Connection]:
        with self._attempt.writing(synced=synced) as (connection, child):
            self._reload_search(connection)
            self._is_running &= child.state == pb.JOB_STATE_RUNNING
            yield connection

    def _reload_search(self, connection: sa.Connection) -> None:
        self._row = job_rows.search_of(connection, self._attempt.row)
        self.search = job_rows.to_job(self._row)
        self._is_running = self._row.state == pb.JOB_STATE_RUNNING and self._row.origin is not None
        self.default_seconds = sum(
            trial.seconds for trial in trials.of_bracket(connection, self._row.name, 0)
        )

    def _record(
        self, connection: sa.Connection, current: Sequence[pb.Trial], default_progress: pb.Progress | None
    ) -> None:
        assert self.number is not None
        progress = self.search.progress
        ended = progress.trials + trials.record(connection, self.search.name, self.number, current)
        seconds = progress.seconds
        if default_progress:
            progress.CopyFrom(default_progress)
        progress.trials = ended
        progress.seconds = seconds
        progress.stage = ""
        self._save_progress(connection)

    def _save_progress(self, connection: sa.Connection) -> None:
        progress = self.search.progress
        spec = self.search.spec
        progress.seconds = self.seconds
        shares = [
            done / whole
            for done, whole in ((progress.seconds, spec.budget), (progress.trials, spec.trials))
            if whole
        ]
        progress.fraction = share = min(max(shares), 1)
        progress.seconds_left = progress.seconds * (1 / share - 1) if share and self._is_running else 0
        del progress.leaders[:]
        progress.leaders.extend(trials.leaders(connection, self.search.name))
        job_rows.update(connection, self.search.name, progress=progress.SerializeToString())


def _count_scored(current: Sequence[pb.Trial]) -> int:
    return sum(trial.HasField("first_score") or trial.state != pb.TRIAL_STATE_RUNNING for trial in current)
