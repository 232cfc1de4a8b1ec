"""A job's workflow. Those under way are replayed on this code, so a change needs `workflow.patched`."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import Priority, RetryPolicy
from temporalio.exceptions import ActivityError

RUN_JOB = "run_job"
HEARTBEAT_SECONDS = 5  # Temporal Cloud bills each one

_AHEAD_OF_NEW_JOBS = Priority(priority_key=2)  # the default is 3; servers before 1.31 may ignore it


@workflow.defn
class TrainJob:
    @workflow.run
    async def run(self, name: str, memory_bytes: int, resumes: int, goes_first: bool = False) -> None:
        ticket = [name, memory_bytes, resumes]
        # The store counts a job's crashes and fails it, so this may go on without limit.
        while not await _has_ended(ticket, _AHEAD_OF_NEW_JOBS if goes_first else Priority.default):
            goes_first = True  # it was interrupted
            await workflow.sleep(1)
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(args=[*ticket, goes_first])


async def _has_ended(ticket: list[object], priority: Priority) -> bool:
    try:
        ended = await workflow.execute_activity(
            RUN_JOB,
            args=ticket,
            start_to_close_timeout=timedelta(days=365),
            heartbeat_timeout=timedelta(seconds=2 * HEARTBEAT_SECONDS + 2),
            retry_policy=RetryPolicy(maximum_attempts=1),  # Temporal's retry would join the back of the queue
            priority=priority,
        )
    except ActivityError:
        return False
    return bool(ended)
