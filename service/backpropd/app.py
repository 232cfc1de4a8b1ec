"""The one place that wires the service together, starts it and drains it."""

import asyncio
import gc
import os
import signal
import sys
import threading
from contextlib import suppress

import structlog
import threadpoolctl
from starlette.routing import Route

from backpropd.api.grpc.server import GrpcListener, own_services
from backpropd.api.http.operations import operation_routes
from backpropd.api.http.predictions import prediction_routes
from backpropd.api.http.server import HttpListener
from backpropd.api.open_inference.over_grpc import inference_services
from backpropd.api.open_inference.over_http import inference_routes
from backpropd.config.certificates import Certificates
from backpropd.config.settings import Settings
from backpropd.core.access import Access
from backpropd.core.cache import ModelCache
from backpropd.core.changes import Changes
from backpropd.core.datasets import Datasets
from backpropd.core.jobs import Jobs, Runner
from backpropd.core.learning import Learning
from backpropd.core.metrics import Metrics
from backpropd.core.models import Models
from backpropd.core.monitor import Monitor
from backpropd.core.predictions import Predictions
from backpropd.core.service import Service
from backpropd.core.threads import Pool, Threads
from backpropd.core.upkeep import Upkeep
from backpropd.core.uploads import Uploads
from backpropd.dashboard import dashboard_routes
from backpropd.runner.local import LocalRunner
from backpropd.runner.slots import Slots
from backpropd.store import Store
from backpropd.store.data_folder import owned_store
from backpropd.store.traffic import Traffic
from backpropd.training import warm_up

# A call waits this long for the interpreter several times over while a thread is busy. It is usually 5 ms.
_SWITCH_SECONDS = 0.00025


async def serve(settings: Settings) -> None:
    """Run a server or, if the settings have no gRPC address, a cluster's worker. Returns after a drain."""
    listeners = settings.listeners
    access = Access(listeners.tokens_file)
    certificates = None
    if listeners.tls_cert and listeners.tls_key:
        certificates = Certificates(listeners.tls_cert, listeners.tls_key, listeners.tls_client_ca)

    with owned_store(settings.location) as store:
        threads, metrics = Threads(settings.cores), Metrics()
        changes = Changes(store, threads)
        slots = Slots(settings, store, threads, metrics, changes.announce)
        runner = await _runner(settings, store, slots, threads)
        monitor = Monitor(Traffic(store.database), threads, metrics)
        service = _service(settings, store, runner, changes, monitor, access, threads, metrics)
        grpc = None
        if listeners.grpc:
            services = own_services(service) | inference_services(service)
            grpc = GrpcListener(service, services, listeners.grpc, certificates)
            service.grpc_address = grpc.address
        routes = all_routes(service) if grpc else operation_routes(service)
        http = HttpListener(routes, listeners.http, certificates, settings.limits)

        stop = _stop_event(settings)
        service.upkeep.starting = True
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(http.run())
            if grpc:
                await grpc.start()
            await _warm_up(stop)  # before the workers start, so that they find the engine compiled
            service.upkeep.starting = False
            background = [
                tasks.create_task(slots.keep_warm()),
                tasks.create_task(monitor.run()),
                tasks.create_task(service.upkeep.watch_store()),
                tasks.create_task(service.upkeep.collect(settings.collect_seconds)),
            ]
            training = tasks.create_task(runner.run())
            print(_ready_message(grpc, http), end="", flush=True)
            structlog.get_logger().info(
                "serving", data=str(settings.location.folder), workers=settings.workers
            )

            await stop.wait()
            structlog.get_logger().info("draining")
            service.upkeep.draining = True
            runner.drain()
            await asyncio.sleep(settings.drain_delay_seconds)  # for load balancers to notice
            service.jobs.drain()
            deadline = asyncio.get_running_loop().time() + settings.drain_seconds
            if grpc:
                await grpc.stop(settings.drain_seconds)
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await asyncio.shield(training)
                    await monitor.save()
            http.stop(deadline - asyncio.get_running_loop().time())
            for task in (*background, training):
                task.cancel()
    structlog.get_logger().info("stopped")


def all_routes(service: Service) -> list[Route]:
    """They are tried in turn, so the busiest come first."""
    return [
        *prediction_routes(service),
        *inference_routes(service),
        *operation_routes(service),
        *dashboard_routes(service),
    ]


async def _warm_up(stop: asyncio.Event) -> None:
    """On a thread, so that callers can be told that the server is starting."""
    warming, stopping = asyncio.create_task(Pool("warm-up", 1)(warm_up)), asyncio.create_task(stop.wait())
    await asyncio.wait([warming, stopping], return_when=asyncio.FIRST_COMPLETED)
    if not warming.done():
        os._exit(0)  # the compiler cannot be interrupted, and no call has been taken
    stopping.cancel()
    await warming
    threadpoolctl.threadpool_limits(1)  # the cores are the workers'
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # or each full collection would walk all that the imports made, in mid-call
    gc.enable()


async def _runner(settings: Settings, store: Store, slots: Slots, threads: Threads) -> Runner:
    if settings.temporal is None:
        return LocalRunner(store, slots, threads)
    from backpropd.runner.temporal import TemporalRunner  # needs the cluster extra

    return await TemporalRunner.connect(settings.temporal, store, slots, threads)


def _service(
    settings: Settings,
    store: Store,
    runner: Runner,
    changes: Changes,
    monitor: Monitor,
    access: Access,
    threads: Threads,
    metrics: Metrics,
) -> Service:
    limits = settings.limits
    cache, uploads = ModelCache(store, threads, limits), Uploads(store, threads, limits)
    return Service(
        datasets=Datasets(store, uploads, threads, limits),
        jobs=Jobs(store, runner, changes, threads, limits),
        models=Models(store, cache, uploads, threads, limits),
        predictions=Predictions(cache, uploads, monitor, threads, limits),
        learning=Learning(store, cache, threads, limits),
        access=access,
        upkeep=Upkeep(store, threads, metrics),
        metrics=metrics,
        threads=threads,
        limits=limits,
        listeners=settings.listeners,
    )


def _ready_message(grpc: GrpcListener | None, http: HttpListener) -> str:
    if grpc is None:
        return f"backpropd is ready: http={http.url}\n"
    return f"backpropd is ready: grpc={grpc.address} http={http.url}\nDashboard: {http.url}/\n"


def _stop_event(settings: Settings) -> asyncio.Event:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def on_signal() -> None:
        if stop.is_set():
            os._exit(1)  # a second Ctrl-C: nothing that was acknowledged depends on a clean exit
        stop.set()

    def on_stdin_closed() -> None:
        while os.read(sys.stdin.fileno(), 4096):
            pass
        loop.call_soon_threadsafe(stop.set)

    loop.add_signal_handler(signal.SIGINT, on_signal)
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    if settings.stop_with_stdin:
        threading.Thread(target=on_stdin_closed, daemon=True).start()
    return stop
