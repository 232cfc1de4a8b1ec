"""What every serving process has: the core, and the transports on its two ports."""

import asyncio
import gc
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import threadpoolctl
from starlette.routing import Route

from backpropd.api.grpc.server import GrpcListener, own_services
from backpropd.api.http.operations import operation_routes
from backpropd.api.http.predictions import prediction_routes
from backpropd.api.http.server import HttpListener
from backpropd.api.open_inference.over_grpc import inference_services
from backpropd.api.open_inference.over_http import inference_routes
from backpropd.config.certificates import Certificates
from backpropd.config.settings import Listeners, Settings
from backpropd.core.access import Access
from backpropd.core.cache import ModelCache
from backpropd.core.datasets import DatasetService
from backpropd.core.drift_monitor import DriftMonitor
from backpropd.core.evaluations import EvaluationService
from backpropd.core.health import Health
from backpropd.core.job_changes import JobChanges
from backpropd.core.jobs import JobService
from backpropd.core.learning import LearningService
from backpropd.core.log.metrics import LogMetrics
from backpropd.core.log.recorder import LogRecorder
from backpropd.core.log.service import LogService
from backpropd.core.log.upkeep import LogUpkeep
from backpropd.core.metrics import ServerMetrics
from backpropd.core.models import ModelService
from backpropd.core.predictions import PredictionService
from backpropd.core.projects import ProjectService
from backpropd.core.prune import PruneService
from backpropd.core.service import Service
from backpropd.core.uploads import Uploads
from backpropd.dashboard import dashboard_routes
from backpropd.processes.counters import SharedCounters
from backpropd.processes.ipc import Ipc
from backpropd.processes.reader import Readers
from backpropd.processes.threads import Threads
from backpropd.processes.throttle import UploadThrottle
from backpropd.store import Store
from backpropd.store.jobs.ticket import Ticket

# While a thread is busy, a call waits this long for the GIL, several times over. Python's default is 5 ms.
_SWITCH_SECONDS = 0.00025
LAST_SAVE_SECONDS = 5


class Credentials:
    """The tokens and the TLS files. They are read first, so that a fault in them stops the start early."""

    def __init__(self, listeners: Listeners) -> None:
        self.access = Access(listeners.tokens_file)
        self.certificates = None
        if listeners.tls_cert and listeners.tls_key:
            self.certificates = Certificates(listeners.tls_cert, listeners.tls_key, listeners.tls_client_ca)


class Serving:
    """Wires the core and binds the ports. A cluster's worker serves only probes and metrics."""

    def __init__(
        self, settings: Settings, credentials: Credentials, store: Store, counters: SharedCounters, ipc: Ipc
    ) -> None:
        self._settings = settings
        self._stopping = asyncio.Event()
        self.on_queued: Callable[[Ticket], None] = lambda _: None  # set in the process that has the runner
        self.stop_everywhere = ipc.everywhere(self._stopping.set)
        threads = Threads(settings.cores, counters)
        metrics = ServerMetrics(counters)
        throttle = UploadThrottle(counters)
        cache = ModelCache(store, threads, settings.limits.cache_bytes // counters.processes)
        uploads = Uploads(settings, store, threads, counters, throttle)
        self._monitor = DriftMonitor(store, threads, metrics, ipc)
        log_metrics = LogMetrics(metrics.registry)
        self._recorder = LogRecorder(store, log_metrics, ipc)
        self.log_upkeep = LogUpkeep(store, threads, log_metrics, ipc)
        self.job_changes = JobChanges(store, threads, ipc)
        self.readers = Readers(settings, counters)
        datasets = DatasetService(store, uploads, throttle, self.readers, threads)
        self.service = Service(
            datasets=datasets,
            jobs=JobService(store, ipc.on_main(self._tell_runner), self.job_changes, threads),
            models=ModelService(store, cache, uploads, threads),
            predictions=PredictionService(cache, uploads, self._monitor, self._recorder, throttle, threads),
            evaluations=EvaluationService(store, cache, uploads, self._monitor, threads),
            log=LogService(store, self._recorder, self.log_upkeep, uploads, datasets, threads),
            learning=LearningService(store, cache, threads, counters),
            projects=ProjectService(store, threads),
            pruning=PruneService(store, threads),
            access=credentials.access,
            health=Health(store, threads, metrics, ipc),
            metrics=metrics,
            threads=threads,
            counters=counters,
            limits=settings.limits,
            listeners=settings.listeners,
        )
        self._bind(credentials.certificates)

    def _bind(self, certificates: Certificates | None) -> None:
        service = self.service
        self._grpc = None
        if address := service.listeners.grpc:
            services = own_services(service) | inference_services(service)
            self._grpc = GrpcListener(service, services, address, certificates)
            service.grpc_address = self._grpc.address
        routes = all_routes(service) if self._grpc else operation_routes(service)
        self._http = HttpListener(service, routes, service.listeners.http, certificates)
        self.http_url = self._http.url

    async def run(self, other_work: Callable[[], Awaitable[object]] = lambda: asyncio.sleep(0)) -> None:
        """Serves until `stop_everywhere`, and then drains. HTTP stays up until `other_work` has ended."""
        service = self.service
        settings = self._settings
        async with asyncio.TaskGroup() as tasks:
            await self._http.start()
            if self._grpc:
                await self._grpc.start()
            background = [
                tasks.create_task(work)
                for work in (self._monitor.run(), self._recorder.run(), service.health.watch_store())
            ]
            await self._stopping.wait()
            service.health.draining = True
            await asyncio.sleep(settings.drain_delay_seconds)  # for load balancers to notice
            service.jobs.drain()
            deadline = time.monotonic() + settings.drain_seconds
            if self._grpc:
                await self._grpc.stop(settings.drain_seconds)
            with suppress(TimeoutError):
                async with asyncio.timeout(deadline - time.monotonic()):
                    await other_work()
                    await self._monitor.save()
            await self._http.stop(deadline - time.monotonic())
            with suppress(
                TimeoutError
            ):  # last, and even past the deadline, since every answer is to be logged
                async with asyncio.timeout(LAST_SAVE_SECONDS):
                    await self._recorder.save()
            for task in background:
                task.cancel()

    def _tell_runner(self, ticket: Ticket) -> None:
        self.on_queued(ticket)


def all_routes(service: Service) -> list[Route]:
    """Routes are tried in order, so the busiest come first."""
    return [
        *prediction_routes(service),
        *inference_routes(service),
        *operation_routes(service),
        *dashboard_routes(service),
    ]


def tune_for_calls() -> None:
    """Call this once the engine is loaded."""
    threadpoolctl.threadpool_limits(1)  # leave the other cores to the workers
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # or each full collection would scan every imported object during a call
    gc.enable()
