"""The runner of a cluster: Temporal decides which machine's slot calls `run_job`, and when to try again."""

import asyncio
import logging
import time
from contextlib import suppress
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path

import structlog
from temporalio import activity
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError, TLSConfig
from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner, Worker

from backprop.errors import BackpropError, InvalidArgument, Unavailable
from backpropd.config.settings import Temporal
from backpropd.core.threads import Threads
from backpropd.runner.slots import Slots
from backpropd.runner.workflow import RUN_JOB, TrainJob
from backpropd.store import Store
from backpropd.store.jobs import Ticket

_HEARTBEAT_SECONDS = 1
_SWEEP_SECONDS = 3
_SWEPT_JOBS = 100  # every process sweeps, so only the jobs whose turn is near
_STARTS_AT_ONCE = 16
_RECHECK_SECONDS = 30  # how long a workflow is trusted to exist, in case Temporal has lost its own state
_CALL_TIMEOUT = timedelta(seconds=5)


class TemporalRunner:
    def __init__(self, client: Client, task_queue: str, store: Store, slots: Slots, threads: Threads) -> None:
        self._client = client
        self._task_queue = task_queue
        self._jobs = store.jobs
        self._slots = slots
        self._threads = threads
        self._notified: asyncio.Queue[Ticket] = asyncio.Queue()
        self._started: dict[Ticket, float] = {}
        self._draining = asyncio.Event()

    @classmethod
    async def connect(
        cls, settings: Temporal, store: Store, slots: Slots, threads: Threads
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
        return cls(client, settings.task_queue, store, slots, threads)

    def notify(self, ticket: Ticket) -> None:
        self._notified.put_nowait(ticket)

    def drain(self) -> None:
        self._draining.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            feeders = [tasks.create_task(self._start_notified()), tasks.create_task(self._sweep())]
            await (self._work() if self._slots.count else self._draining.wait())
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
            max_concurrent_activities=self._slots.count,
            # A cached workflow's next task would wait for its worker, even a dead one. Ours replay at once.
            max_cached_workflows=0,
            # Each open poll of a machine that has vanished can swallow a task until that times out.
            workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(2),
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
            max_heartbeat_throttle_interval=timedelta(seconds=_HEARTBEAT_SECONDS),
            graceful_shutdown_timeout=timedelta(hours=1),  # the app's own deadline comes first
        )
        async with worker:
            await self._draining.wait()
            self._slots.drain()

    @activity.defn(name=RUN_JOB)
    async def _run_job(self, name: str, memory_bytes: int, resumes: int) -> bool:
        """Temporal cancels this once another has the job, and the slot then stops its worker."""
        running = asyncio.create_task(self._slots.run(Ticket(name, memory_bytes, resumes)))
        try:
            while not running.done():
                activity.heartbeat()
                await asyncio.wait([running], timeout=_HEARTBEAT_SECONDS)
        except asyncio.CancelledError:
            running.cancel()
            await asyncio.wait([running])
            return False  # raising would log a traceback for what is no fault
        finally:
            structlog.get_logger().debug("slot freed", job=name)
        return running.result()

    async def _start_notified(self) -> None:
        while True:
            tickets = [await self._notified.get()]
            tickets += [
                self._notified.get_nowait() for _ in range(min(_STARTS_AT_ONCE - 1, self._notified.qsize()))
            ]
            await asyncio.gather(*map(self._start, tickets))

    async def _sweep(self) -> None:
        """A row and its workflow are not made in one transaction, so rows are checked for a workflow."""
        earlier: set[Ticket] = set()
        while True:
            with suppress(BackpropError):
                tickets = await self._threads.store(self._jobs.unfinished, _SWEPT_JOBS)
                oldest = time.monotonic() - _RECHECK_SECONDS
                self._started = {ticket: at for ticket, at in self._started.items() if at > oldest}
                for ticket in tickets:
                    # One that is here for the first time is most likely on its way through.
                    if ticket in earlier and ticket not in self._started and not await self._start(ticket):
                        break
                earlier = set(tickets)
            await asyncio.sleep(_SWEEP_SECONDS)

    async def _start(self, ticket: Ticket) -> bool:
        try:
            await self._client.start_workflow(
                TrainJob.run,
                args=list(ticket),
                id=f"{ticket.name}-{ticket.resumes}" if ticket.resumes else ticket.name,
                task_queue=self._task_queue,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                # The store alone knows whether a job has ended: one restored from a backup runs again.
                id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE,
                task_timeout=timedelta(seconds=5),
                rpc_timeout=_CALL_TIMEOUT,
            )
        except RPCError as error:
            structlog.get_logger().warning(
                "Temporal did not take the job yet", job=ticket.name, error=str(error)
            )
            return False
        self._started[ticket] = time.monotonic()
        return True


def _read(file: Path | None) -> bytes | None:
    return file.read_bytes() if file else None
