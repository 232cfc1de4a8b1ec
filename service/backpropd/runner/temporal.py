"""The runner of a cluster: Temporal decides which machine's worker calls `run_job`, and when to try again."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path

import structlog
from temporalio import activity
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError, TLSConfig
from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner, Worker

from backprop.errors import BackpropError, InvalidArgument, Unavailable
from backpropd.config.settings import Temporal
from backpropd.processes.threads import Threads
from backpropd.runner.pool import WorkerPool
from backpropd.runner.workflow import HEARTBEAT_SECONDS, RUN_JOB, TrainJob
from backpropd.store import Store
from backpropd.store.jobs.ticket import Ticket

_SWEEP_SECONDS = 3
# Temporal would serve a long queue in its own order. So it is given only the head of ours: this many jobs,
# and one more for each of this machine's workers.
_JOBS_AHEAD = 2
_GIVE_WAY_SECONDS = 5
_FIRST_WAIT_SECONDS = 20
_RECHECK_SECONDS = 30  # how long a workflow is trusted to exist, in case Temporal has lost its own state
_CALL_TIMEOUT = timedelta(seconds=5)


class TemporalRunner:
    def __init__(
        self, client: Client, task_queue: str, store: Store, workers: WorkerPool, threads: Threads
    ) -> None:
        self._client = client
        self._task_queue = task_queue
        self._schedule = store.schedule
        self._workers = workers
        self._threads = threads
        self._queue_moved = asyncio.Event()
        self._started: dict[str, float] = {}  # when each workflow was last known to exist
        self._handed_back: Counter[str] = Counter()
        self._awaited: Ticket | None = None  # the job that others last gave way to
        self._awaited_since = 0.0
        self._draining = asyncio.Event()

    @classmethod
    async def connect(
        cls, settings: Temporal, store: Store, workers: WorkerPool, threads: Threads
    ) -> "TemporalRunner":
        api_key = (_read(settings.api_key_file) or b"").decode().strip() or None
        tls = TLSConfig(
            server_root_ca_cert=_read(settings.tls_ca),
            client_cert=_read(settings.tls_cert),
            client_private_key=_read(settings.tls_key),
        )
        # Left to itself, the SDK's core writes coloured text to the console.
        logs = LoggingConfig(LoggingConfig.default.filter, LogForwardingConfig(logging.getLogger("temporal")))
        secure = settings.tls or settings.tls_ca or settings.tls_cert or api_key
        try:
            client = await Client.connect(
                settings.address,
                namespace=settings.namespace,
                api_key=api_key,
                tls=tls if secure else False,
                runtime=Runtime(telemetry=TelemetryConfig(logging=logs)),
            )
            request = DescribeNamespaceRequest(namespace=settings.namespace)
            await client.workflow_service.describe_namespace(request, retry=True, timeout=_CALL_TIMEOUT)
        except ValueError as error:
            raise InvalidArgument(f"--temporal must be HOST:PORT, not {settings.address!r}") from error
        except (RuntimeError, RPCError) as error:
            problem = f"Temporal's namespace {settings.namespace!r} cannot be reached at {settings.address}"
            raise Unavailable(problem) from error
        return cls(client, settings.task_queue, store, workers, threads)

    def notify(self, ticket: Ticket) -> None:
        self._queue_moved.set()

    def drain(self) -> None:
        self._draining.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            feeders = [tasks.create_task(self._feed()), tasks.create_task(self._sweep())]
            await (self._work() if self._workers.size else self._draining.wait())
            for feeder in feeders:
                feeder.cancel()

    async def _work(self) -> None:
        worker = Worker(
            self._client,
            task_queue=self._task_queue,
            workflows=[TrainJob],
            activities=[self._run_job],
            workflow_runner=UnsandboxedWorkflowRunner(),
            build_id=version("backpropd"),  # or the SDK would hash every loaded module, with the loop blocked
            max_concurrent_activities=self._workers.size,
            # A cached workflow's next task would wait for its worker, even a dead one. Ours replay at once.
            max_cached_workflows=0,
            # Each open poll of a machine that has vanished can swallow a task until that times out.
            workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(2),
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
            max_heartbeat_throttle_interval=timedelta(seconds=1),  # `_run_job` decides how often
            graceful_shutdown_timeout=timedelta(hours=1),  # the app's own deadline comes first
        )
        async with worker:
            await self._draining.wait()
            self._workers.drain()

    @activity.defn(name=RUN_JOB)
    async def _run_job(self, name: str, memory_bytes: int, resumes: int) -> bool:
        """Temporal cancels this once another machine has the job, and the pool then stops it."""
        ticket = Ticket(name, memory_bytes, resumes)
        self._started[_workflow_id(ticket)] = time.monotonic()
        if await self._gives_way(ticket):
            return False
        # A job that finds no memory is handed back, as another machine may have some. Smaller jobs may pass
        # it then, so it waits twice as long each time, and in the end outlasts those that are in its way.
        wait_seconds = _FIRST_WAIT_SECONDS * 2 ** min(self._handed_back[name], 16)
        running = asyncio.create_task(self._workers.run(ticket, wait_seconds, self._queue_moved.set))
        try:
            while not (await asyncio.wait([running], timeout=HEARTBEAT_SECONDS))[0]:
                activity.heartbeat()
        except asyncio.CancelledError:
            running.cancel()
            await asyncio.wait([running])
            return False  # raising would log a traceback though nothing is wrong
        finally:
            self._queue_moved.set()
            structlog.get_logger().debug("worker freed", job=name)
        self._handed_back[name] += 1
        return running.result()

    async def _gives_way(self, ticket: Ticket) -> bool:
        """Temporal's priorities hold only within one partition of its queue, so the store has the last word.

        Giving way ends after a while, or a job that cannot start would keep every worker idle.
        """
        due = None
        with suppress(BackpropError):
            due = await self._threads.store(self._schedule.overtaker, ticket)
        if due is None:
            return False
        if due != self._awaited:
            self._awaited = due
            self._awaited_since = time.monotonic()
            self._queue_moved.set()
        return time.monotonic() - self._awaited_since < _GIVE_WAY_SECONDS

    async def _feed(self) -> None:
        """Give the head of the queue its workflows. Every process does this."""
        while True:
            self._queue_moved.clear()
            with suppress(BackpropError):
                head = await self._threads.store(self._schedule.head, _JOBS_AHEAD + self._workers.size)
                names = [waiting.ticket.name for waiting in head]
                self._handed_back = Counter({name: self._handed_back[name] for name in names})
                # The job of a project that has no worker must pass those that Temporal was given before.
                await self._start_missing({waiting.ticket: waiting.share == 0 for waiting in head})
            with suppress(TimeoutError):
                await asyncio.wait_for(self._queue_moved.wait(), _SWEEP_SECONDS)

    async def _sweep(self) -> None:
        """Restart workflows that Temporal has lost. Jobs newer than the last sweep are not checked."""
        earlier: set[Ticket] = set()
        while True:
            with suppress(BackpropError):
                running = set(await self._threads.store(self._schedule.running))
                await self._start_missing(dict.fromkeys(running & earlier, True))
                earlier = running
            await asyncio.sleep(_SWEEP_SECONDS)

    async def _start_missing(self, tickets: Mapping[Ticket, bool]) -> None:
        """Each ticket comes with whether it goes ahead of other waiting jobs."""
        oldest = time.monotonic() - _RECHECK_SECONDS
        self._started = {workflow: at for workflow, at in self._started.items() if at > oldest}
        for ticket, goes_first in tickets.items():
            if _workflow_id(ticket) not in self._started and not await self._start(ticket, goes_first):
                return

    async def _start(self, ticket: Ticket, goes_first: bool) -> bool:
        try:
            await self._client.start_workflow(
                TrainJob.run,
                args=[*ticket, goes_first],
                id=_workflow_id(ticket),
                task_queue=self._task_queue,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                # The store alone knows whether a job has ended: one restored from a backup runs again.
                id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE,
                task_timeout=timedelta(seconds=5),
                rpc_timeout=_CALL_TIMEOUT,
            )
        except WorkflowAlreadyStartedError:
            pass  # a server before 1.24 knows no conflict policy
        except RPCError as error:
            structlog.get_logger().warning(
                "Temporal did not take the job yet", job=ticket.name, error=str(error)
            )
            return False
        self._started[_workflow_id(ticket)] = time.monotonic()
        return True


def _workflow_id(ticket: Ticket) -> str:
    return f"{ticket.name}-{ticket.resumes}" if ticket.resumes else ticket.name


def _read(file: Path | None) -> bytes | None:
    return file.read_bytes() if file else None
