"""The unit of work: take a job from the store, train it from its last checkpoint, and write back."""

import time
from contextlib import suppress
from typing import Protocol

import structlog

from backprop import v1 as pb
from backprop.errors import DataLoss, ResourceExhausted, Unavailable
from backpropd.config.faults import explain
from backpropd.config.limits import Limits
from backpropd.core.versions import publication
from backpropd.model import Model
from backpropd.store import Store
from backpropd.store.attempts import Attempt, Cancelled, Superseded
from backpropd.store.jobs import Ticket
from backpropd.store.tensors import Tensors
from backpropd.training import Trainer

_SLICE_SECONDS = 0.2  # between progress reports, which is also how soon a cancel is noticed
_CHECKPOINT_SECONDS = 10
_TRAINING_PER_CHECKPOINT = 70  # train this many times as long as a checkpoint took: it then costs 1.4%


class Supervisor(Protocol):
    """Whoever runs the job."""

    @property
    def stopping(self) -> bool: ...

    @property
    def cores(self) -> int:
        """The job's fair share at this moment."""

    def started(self, attempt: int, waited_seconds: float) -> None: ...

    def checkpointed(self, seconds: float) -> None: ...


def run_job(
    store: Store, ticket: Ticket, supervisor: Supervisor, limits: Limits, checkpoint_seconds: float | None
) -> bool:
    """Returns whether the ticket is finished with. If not, or if this raises, call it again later."""
    attempt = store.attempts.begin(ticket)
    if attempt is None:
        return True
    job, log = attempt.job, structlog.get_logger()
    supervisor.started(job.attempt, time.time() - job.create_time.ToMicroseconds() / 1e6)
    with structlog.contextvars.bound_contextvars(job=job.name, attempt=job.attempt), suppress(Superseded):
        log.info("job started")
        try:
            return _train(attempt, _restore(store, attempt), supervisor, limits, checkpoint_seconds)
        except Superseded:
            log.warning("job superseded")
        except Unavailable:
            with suppress(Unavailable):
                attempt.release()
            raise
        except Exception as error:
            cause = explain(error)
            log.warning("job failed", error=cause.message)
            attempt.fail(cause)
            return True
    return False


def _restore(store: Store, attempt: Attempt) -> Trainer:
    job = attempt.job
    source = attempt.starting_model()
    if job.start_from and source is None:
        source = store.models.load(store.models.resolve(job.start_from))
    checkpoint, findings = _last_good_checkpoint(store, job) if job.attempt > 1 else (None, [])
    trainer = Trainer(
        job.spec,
        store.datasets.load(job.dataset),
        threads=1,
        validation=store.datasets.load(job.validation_dataset) if job.validation_dataset else None,
        source=Model.from_tensors(source) if source else None,
        checkpoint=checkpoint,
    )
    if job.attempt > 1:
        attempt.note(findings, trainer.progress().epoch)
    return trainer


def _last_good_checkpoint(store: Store, job: pb.Job) -> tuple[Tensors | None, list[pb.Finding]]:
    findings: list[pb.Finding] = []
    for checkpoint in store.jobs.checkpoints(job.name):
        try:
            return store.jobs.load_checkpoint(checkpoint.name), findings
        except DataLoss:
            message = f"Checkpoint {checkpoint.name} was damaged, so the job resumed from before it."
            findings.append(pb.Finding(code="damaged_checkpoint", message=message))
    return None, findings


def _train(
    attempt: Attempt,
    trainer: Trainer,
    supervisor: Supervisor,
    limits: Limits,
    checkpoint_seconds: float | None,
) -> bool:
    def save() -> float:
        """Returns when the next one is due."""
        began = time.monotonic()
        attempt.save_checkpoint(trainer.checkpoint(), trainer.progress())
        took = time.monotonic() - began
        supervisor.checkpointed(took)
        return time.monotonic() + (
            checkpoint_seconds or max(_CHECKPOINT_SECONDS, _TRAINING_PER_CHECKPOINT * took)
        )

    first_interval = checkpoint_seconds or _CHECKPOINT_SECONDS
    due = time.monotonic() + first_interval
    try:
        while not supervisor.stopping:
            trainer.use_threads(min(attempt.useful_threads, supervisor.cores))
            epochs = trainer.advance(min(_SLICE_SECONDS, first_interval))
            if trainer.done:
                _publish(attempt, trainer, epochs)
                return True
            progress = trainer.progress()
            attempt.report(progress, epochs)
            if progress.seconds > limits.job_seconds:
                save()
                limits.check("job_seconds", progress.seconds, "seconds of training")
            if time.monotonic() >= due:
                due = save()
        cancelled = False
    except Cancelled:
        cancelled = True
    # Without room for a checkpoint, the job goes back to its last one. A finished trainer's last epochs are
    # not recorded, so it must not be saved either.
    if not trainer.done:
        with suppress(ResourceExhausted, OSError):
            save()
    attempt.release()
    structlog.get_logger().info("job cancelled" if cancelled else "job paused")
    return cancelled


def _publish(attempt: Attempt, trainer: Trainer, epochs: list[pb.Epoch]) -> None:
    outcome = trainer.finish()
    job = attempt.job
    record, tensors = publication(
        job.model, outcome.model.tensors(), job=job.name, evaluation=outcome.evaluation
    )
    version = attempt.succeed(record, tensors, outcome.findings, trainer.progress(), epochs)
    structlog.get_logger().info("job succeeded", version=version)
