"""A job's workflow. Those under way are replayed on this code, so a change needs `workflow.patched`."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import Priority, RetryPolicy

RUN_JOB = "run_job"

_AHEAD_OF_NEW_JOBS = Priority(priority_key=2)  # the default is 3


@workflow.defn
class TrainJob:
    @workflow.run
    async def run(self, name: str, memory_bytes: int, resumes: int) -> None:
        priority = Priority.default
        # The store counts a job's crashes and fails it, so Temporal may retry without limit.
        while not await workflow.execute_activity(
            RUN_JOB,
            args=[name, memory_bytes, resumes],
            start_to_close_timeout=timedelta(days=365),
            heartbeat_timeout=timedelta(seconds=8),
            retry_policy=RetryPolicy(initial_interval=timedelta(seconds=0.5), backoff_coefficient=1),
            priority=priority,
        ):
            priority = _AHEAD_OF_NEW_JOBS
            await workflow.sleep(1)  # a drain, a crash, or the store is down
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(args=[name, memory_bytes, resumes])
