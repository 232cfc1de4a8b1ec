"""What every serving process has: the core, and the faces on its two ports."""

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
from backpropd.core.changes import Changes
from backpropd.core.courtesy import Courtesy
from backpropd.core.datasets import Datasets
from backpropd.core.jobs import Jobs
from backpropd.core.learning import Learning
from backpropd.core.metrics import Metrics
from backpropd.core.models import Models
from backpropd.core.monitor import Monitor
from backpropd.core.predictions import Predictions
from backpropd.core.service import Service
from backpropd.core.threads import Threads
from backpropd.core.upkeep import Upkeep
from backpropd.core.uploads import Uploads
from backpropd.dashboard import dashboard_routes
from backpropd.processes.counters import SharedCounters
from backpropd.processes.ipc import Ipc
from backpropd.processes.reader import Readers
from backpropd.store import Store
from backpropd.store.jobs import Ticket
from backpropd.store.traffic import Traffic

# A call waits this long for the interpreter several times over while a thread is busy. It is usually 5 ms.
_SWITCH_SECONDS = 0.00025


class Credentials:
    """Read first of all, so that a fault in their files stops a server before it has touched anything."""

    def __init__(self, listeners: Listeners) -> None:
        self.access, self.certificates = Access(listeners.tokens_file), None
        if listeners.tls_cert and listeners.tls_key:
            self.certificates = Certificates(listeners.tls_cert, listeners.tls_key, listeners.tls_client_ca)


class Serving:
    """Binds the ports. Without a gRPC address, as on a cluster's worker, it has only probes and metrics."""

    def __init__(
        self, settings: Settings, credentials: Credentials, store: Store, counters: SharedCounters, ipc: Ipc
    ) -> None:
        self._settings, limits, listeners = settings, settings.limits, settings.listeners
        self.on_queued: Callable[[Ticket], None] = lambda _: None  # set in the process that has the runner
        self._stopping = asyncio.Event()
        self.stop_everywhere = ipc.everywhere(self._stopping.set)
        threads, metrics = Threads(settings.cores, counters), Metrics(counters)
        self.changes = Changes(store, threads, ipc)
        self._monitor = Monitor(Traffic(store.database), threads, metrics, ipc)
        cache = ModelCache(store, threads, limits.cache_bytes // counters.processes)
        courtesy = Courtesy(counters)
        self.readers = Readers(settings, counters)
        uploads = Uploads(settings, store, threads, counters, courtesy)
        self.service = service = Service(
            datasets=Datasets(store, uploads, courtesy, self.readers, threads, limits),
            jobs=Jobs(store, ipc.on_main(self._tell_runner), self.changes, threads, limits),
            models=Models(store, cache, uploads, threads, limits),
            predictions=Predictions(cache, uploads, self._monitor, courtesy, threads, limits),
            learning=Learning(store, cache, threads, limits, counters),
            access=credentials.access,
            upkeep=Upkeep(store, threads, metrics, ipc),
            metrics=metrics,
            threads=threads,
            counters=counters,
            limits=limits,
            listeners=listeners,
        )
        self._grpc = None
        if listeners.grpc:
            services = own_services(service) | inference_services(service)
            self._grpc = GrpcListener(service, services, listeners.grpc, credentials.certificates)
            service.grpc_address = self._grpc.address
        routes = all_routes(service) if self._grpc else operation_routes(service)
        self._http = HttpListener(service, routes, listeners.http, credentials.certificates)
        self.http_url = self._http.url

    async def run(self, other_work: Callable[[], Awaitable[object]] = lambda: asyncio.sleep(0)) -> None:
        """Serves until `stop_everywhere`, and then drains. HTTP stays up until `other_work` has ended."""
        service, settings = self.service, self._settings
        async with asyncio.TaskGroup() as tasks:
            await self._http.start()
            if self._grpc:
                await self._grpc.start()
            background = [
                tasks.create_task(work) for work in (self._monitor.run(), service.upkeep.watch_store())
            ]
            await self._stopping.wait()
            service.upkeep.draining = True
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
            for task in background:
                task.cancel()

    def _tell_runner(self, ticket: Ticket) -> None:
        self.on_queued(ticket)


def all_routes(service: Service) -> list[Route]:
    """They are tried in turn, so the busiest come first."""
    return [
        *prediction_routes(service),
        *inference_routes(service),
        *operation_routes(service),
        *dashboard_routes(service),
    ]


def tune_for_calls() -> None:
    """Once the engine is loaded."""
    threadpoolctl.threadpool_limits(1)  # the cores are the workers'
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # or each full collection would walk all that the imports made, in mid-call
    gc.enable()
