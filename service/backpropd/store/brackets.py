"""The children of a search, inside a caller's transaction, which has locked the search.

Each bracket of trials is a hidden job, so that attempts, checkpoints, turns and both runners work for it as
for any other. The search only queues the first ones, and then shows as running without taking a worker. Each
child that starts queues another, a child that is over is deleted, and the last one publishes the version.
"""

from collections.abc import Callable, Sequence

import sqlalchemy as sa

from backprop import v1 as pb
from backpropd.store import history, job_rows, queue, trials
from backpropd.store.files import delete_with_blobs, discard
from backpropd.store.job_rows import Row
from backpropd.store.schema import jobs
from backpropd.store.schema import trials as trials_table
from backpropd.store.usage import UNFINISHED

_KEPT_QUEUED = 2  # enough for a free worker to find one, and too few to stand in others' way


def children(connection: sa.Connection, search: str) -> Sequence[Row]:
    return connection.execute(sa.select(jobs).where(jobs.c.parent == search).order_by(jobs.c.seq)).all()


def top_up(connection: sa.Connection, search: Row, exists: Callable[[int], bool]) -> None:
    """In the queue, a search is a caller of its own."""
    bracket = search.bracket or 0
    while queue.waiting(connection, search.name) < _KEPT_QUEUED and exists(bracket):
        job_rows.insert(
            connection,
            pb.Job(name=job_rows.child_name(search.name, bracket), model=search.model),
            parent=search.name,
            bracket=bracket,
            caller=search.name,
            resumes=search.resumes,  # so that no child has the ticket of one from before a restart
            # The default takes the place that the search has waited for.
            turn=queue.next_turn(connection, search.name, "") if bracket else search.turn,
            memory_bytes=search.memory_bytes,
            useful_threads=search.useful_threads,
        )
        bracket += 1
        job_rows.update(connection, search.name, bracket=bracket)


def requeue(connection: sa.Connection, search: Row) -> None:
    for row in children(connection, search.name):
        child = job_rows.to_job(row)
        job_rows.reopen(child)
        job_rows.save(
            connection, child, turn=search.turn, resumes=row.resumes + 1, crashes=0, interruptions=0
        )


def start_again(connection: sa.Connection, search: Row, finding: pb.Finding) -> None:
    """Queues the search anew, without its children, its trials and its plan."""
    for row in children(connection, search.name):
        job_rows.delete(connection, row.name)
    delete_with_blobs(connection, trials_table, trials_table.c.job == search.name)
    discard(connection, [search.blob])
    history.clear(connection, search.name)
    job = job_rows.to_job(search)
    job.ClearField("progress")
    job.findings.append(finding)
    job_rows.reopen(job)
    job_rows.save(connection, job, blob=None, bracket=None, origin=None, resumes=search.resumes + 1)


def stop(connection: sa.Connection, search: str) -> None:
    for row in children(connection, search):
        if row.state in UNFINISHED:
            child = job_rows.to_job(row)
            job_rows.end(child, pb.JOB_STATE_CANCELLED)
            job_rows.save(connection, child)


def pass_failure_on(connection: sa.Connection, child: Row, failed: pb.Job) -> None:
    """What ends a child, such as a full disk, ends its search."""
    search = job_rows.to_job(job_rows.find(connection, child.parent))
    job_rows.end(search, pb.JOB_STATE_FAILED, failed.error)
    search.resumable = failed.resumable
    search.remedies.extend(failed.remedies)
    job_rows.save(connection, search)
    stop(connection, child.parent)


def give_up(connection: sa.Connection, child: Row, error: str) -> None:
    """Its trials fail alone. The child runs once more, since it may be the last."""
    begun = trials.of_bracket(connection, child.parent, child.bracket)
    for trial in begun:
        if trial.state == pb.TRIAL_STATE_RUNNING:
            trial.state, trial.error = pb.TRIAL_STATE_FAILED, error
    progress = job_rows.to_job(job_rows.find(connection, child.parent)).progress
    progress.trials += trials.record(connection, child.parent, child.bracket, begun)
    job_rows.update(connection, child.parent, progress=progress.SerializeToString())
    job_rows.update(connection, child.name, bracket=None)
