"""A job's workflow. Those under way are replayed on this code, so a change needs `workflow.patched`."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

RUN_JOB = "run_job"


@workflow.defn
class TrainJob:
    @workflow.run
    async def run(self, name: str, memory_bytes: int, resumes: int) -> None:
        # The store counts a job's crashes and fails it, so Temporal may retry without limit.
        while not await workflow.execute_activity(
            RUN_JOB,
            args=[name, memory_bytes, resumes],
            start_to_close_timeout=timedelta(days=365),
            heartbeat_timeout=timedelta(seconds=8),
            retry_policy=RetryPolicy(initial_interval=timedelta(seconds=0.5), backoff_coefficient=1),
        ):
            await workflow.sleep(1)  # a drain, or the store is down
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(args=[name, memory_bytes, resumes])
