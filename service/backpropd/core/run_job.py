"""The unit of work: take a job from the store, train it from its last checkpoint, and write back."""

import time
from contextlib import suppress
from functools import partial

import structlog

from backprop import v1 as pb
from backprop.errors import Unavailable
from backpropd.config.faults import public_error
from backpropd.config.limits import Limits
from backpropd.core.run_search import SearchRunner
from backpropd.core.supervisor import Paused, Supervisor, TrainingSlices
from backpropd.core.versions import publication
from backpropd.model import Model
from backpropd.store import Store
from backpropd.store.jobs.attempts import Attempt, Cancelled, Superseded
from backpropd.store.jobs.fair_share import OverQuota
from backpropd.store.jobs.ticket import Ticket
from backpropd.training import STARTED_AGAIN, Trainer, fallback_findings, is_search


class JobRunner:
    """One for each worker."""

    def __init__(
        self, store: Store, supervisor: Supervisor, limits: Limits, checkpoint_seconds: float | None
    ) -> None:
        self._store = store
        self._supervisor = supervisor
        self._limits = limits
        self._slices = partial(TrainingSlices, supervisor=supervisor, checkpoint_seconds=checkpoint_seconds)
        self._searches = SearchRunner(store, limits, self._slices)

    def run_job(self, ticket: Ticket) -> bool:
        """Returns whether the ticket is finished with. If not, or if this raises, call it again later."""
        try:
            attempt = self._store.attempts.begin(ticket)
        except OverQuota:
            return False
        if attempt is None:
            return True
        job = attempt.job
        with structlog.contextvars.bound_contextvars(
            project=attempt.scope.project, job=job.name, attempt=job.attempt
        ):
            try:
                return self._run_to_an_end(attempt)
            except Superseded:
                structlog.get_logger().warning("job superseded")
                return False

    def rest(self) -> None:
        """Let go of what is kept from one job for the next."""
        self._searches.forget_table()

    def _run_to_an_end(self, attempt: Attempt) -> bool:
        log = structlog.get_logger()
        try:
            self._run(attempt)
        except (Cancelled, Paused) as stop:
            attempt.release()
            log.info("job cancelled" if isinstance(stop, Cancelled) else "job paused")
            return isinstance(stop, Cancelled)
        except Unavailable:
            with suppress(Unavailable):
                attempt.release()
            raise
        except Superseded:
            raise
        except Exception as error:
            cause = public_error(error)
            log.warning("job failed", error=cause.message)
            attempt.fail(cause)
        return True

    def _run(self, attempt: Attempt) -> None:
        job = attempt.job

        def started() -> None:
            """A runner looks at the queue when it hears this, so a search first adds its children."""
            self._supervisor.started(job.attempt, time.time() - job.create_time.ToMicroseconds() / 1e6)
            structlog.get_logger().info("job started")

        if attempt.row.parent:
            self._searches.run_bracket(attempt, started)
        elif is_search(job.spec):
            self._searches.split(attempt)
            started()
        else:
            started()
            self.rest()
            self._train(attempt, self._restore(attempt))

    def _restore(self, attempt: Attempt) -> Trainer:
        job = attempt.job
        store = self._store.within(attempt.scope)
        source = attempt.starting_model()
        if job.start_from and source is None:
            source = store.models.load(store.models.resolve(job.start_from))
        checkpoint, damaged = attempt.last_checkpoint() if job.attempt > 1 else (None, [])
        trainer = Trainer(
            job.spec,
            store.datasets.load(job.dataset),
            threads=1,
            validation=store.datasets.load(job.validation_dataset) if job.validation_dataset else None,
            source=Model.from_tensors(source) if source else None,
            checkpoint=checkpoint,
        )
        if fallback := fallback_findings(job):
            attempt.add_findings(fallback, None)
        if trainer.started_again:
            attempt.start_again(STARTED_AGAIN)
        if job.attempt > 1:
            attempt.add_findings([_damaged(name) for name in damaged], trainer.progress().epoch)
        return trainer

    def _train(self, attempt: Attempt, trainer: Trainer) -> None:
        slices = self._slices(attempt, trainer)
        with slices.saved_if_stopped():
            while True:
                epochs = slices.advance()
                if trainer.done:
                    break
                progress = trainer.progress()
                attempt.report(progress, epochs)
                if progress.seconds > self._limits.job_seconds:
                    slices.save()
                    self._limits.check("job_seconds", progress.seconds, "seconds of training")
                slices.save_if_due()
        outcome = trainer.finish()
        job = attempt.job
        record, tensors = publication(
            job.model, outcome.model.tensors(), job=job.name, evaluation=outcome.evaluation
        )
        version = attempt.succeed(record, tensors, outcome.findings, trainer.progress(), epochs)
        structlog.get_logger().info("job succeeded", version=version)


def _damaged(checkpoint: str) -> pb.Finding:
    message = f"Checkpoint {checkpoint} was damaged, so the job resumed from before it."
    return pb.Finding(code="damaged_checkpoint", message=message)
