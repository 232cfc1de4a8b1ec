"""The child jobs of a search. These functions run in the caller's transaction, which has locked the search.

Each bracket of trials is a hidden child job, so attempts, checkpoints, the queue and both runners handle it
like any other job. The search queues its first children, and then shows as running without using a worker.
Each child queues another when it starts, and is deleted when it ends. The last child publishes the version.
"""

from collections.abc import Callable, Sequence

import sqlalchemy as sa

from backprop import v1 as pb
from backpropd.store.blobs.tensor_files import delete_with_blobs, discard
from backpropd.store.database.schema import jobs
from backpropd.store.database.schema import trials as trials_table
from backpropd.store.in_use import UNFINISHED
from backpropd.store.jobs import history, job_rows, queue, trials
from backpropd.store.scope import Row

# Enough that a free worker always finds a child, and few enough not to delay other callers' jobs.
_KEPT_QUEUED = 2


def children(connection: sa.Connection, search: str) -> Sequence[Row]:
    return connection.execute(sa.select(jobs).where(jobs.c.parent == search).order_by(jobs.c.seq)).all()


def top_up(connection: sa.Connection, search: Row, exists: Callable[[int], bool]) -> None:
    """Queue children until `_KEPT_QUEUED` are waiting. For fair queueing, the search is their caller."""
    bracket = search.bracket or 0
    scope = job_rows.scope_of(search)._replace(caller=search.name)
    while queue.waiting(connection, scope) < _KEPT_QUEUED and exists(bracket):
        job_rows.insert(
            connection,
            scope,
            pb.Job(name=job_rows.child_name(search.name, bracket), model=search.model),
            parent=search.name,
            bracket=bracket,
            resumes=search.resumes,  # Keeps a new child's ticket distinct from those of earlier children.
            # Bracket 0, the default, inherits the search's turn, so that it does not wait twice.
            turn=queue.next_turn(connection, scope, "") if bracket else search.turn,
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
    """Delete the search's children, trials and plan, and queue it to run from the beginning."""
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


def fail_search(connection: sa.Connection, child: Row, failed: pb.Job) -> None:
    """Fail the search with its child's error, such as a full disk, and stop the other children."""
    search = job_rows.to_job(job_rows.search_of(connection, child))
    job_rows.end(search, pb.JOB_STATE_FAILED, failed.error)
    search.resumable = failed.resumable
    search.remedies.extend(failed.remedies)
    job_rows.save(connection, search)
    stop(connection, child.parent)


def fail_trials(connection: sa.Connection, child: Row, error: str) -> None:
    """Fail the child's running trials, but not the search.

    The child must still run once more, because it may be the last one, which publishes the version.
    """
    begun = trials.of_bracket(connection, child.parent, child.bracket)
    for trial in begun:
        if trial.state == pb.TRIAL_STATE_RUNNING:
            trial.state = pb.TRIAL_STATE_FAILED
            trial.error = error
    progress = job_rows.to_job(job_rows.search_of(connection, child)).progress
    progress.trials += trials.record(connection, child.parent, child.bracket, begun)
    job_rows.update(connection, child.parent, progress=progress.SerializeToString())
    job_rows.update(connection, child.name, bracket=None)
