"""The main process: it owns the store, runs the jobs, serves, and starts and drains everything else."""

import asyncio
import os
import signal
import sys
import threading
from dataclasses import replace

import structlog
from numba.core import event

from backpropd.api.ports import unused
from backpropd.config.settings import Settings
from backpropd.core.health import Health
from backpropd.core.jobs import Runner
from backpropd.core.scratch import remove_spare_folders
from backpropd.processes.counters import SharedCounters
from backpropd.processes.ipc import Ipc
from backpropd.processes.threads import ThreadPool, Threads
from backpropd.runner.local import LocalRunner
from backpropd.runner.pool import WorkerPool
from backpropd.runner.serving_processes import ServingProcesses
from backpropd.serving import LAST_SAVE_SECONDS, Credentials, Serving, tune_for_calls
from backpropd.store import Store
from backpropd.store.admin.data_folder import locked_store
from backpropd.training import warm_up


async def serve(settings: Settings) -> None:
    """Run a server or, if the settings have no gRPC address, a cluster's worker. Returns after a drain."""
    credentials = Credentials(settings.listeners)
    with locked_store(settings.location) as store:
        remove_spare_folders(settings.location)
        await _serve_store(_with_fixed_ports(settings), credentials, store)
    structlog.get_logger().info("stopped")


async def _serve_store(settings: Settings, credentials: Credentials, store: Store) -> None:
    log = structlog.get_logger()
    counters = SharedCounters(settings.serving_processes)
    ipc = Ipc()
    serving = Serving(settings, credentials, store, counters, ipc)
    service = serving.service
    workers = WorkerPool(settings, store, service.threads, service.metrics, serving.job_changes.announce)
    runner = await _runner(settings, store, workers, service.threads)
    serving.on_queued = runner.notify
    serving_processes = ServingProcesses(settings, store, counters, ipc, service.metrics)

    def memory_beside_workers() -> int:
        return serving_processes.memory() + serving.readers.memory.total

    stop = _stop_event(settings)
    service.health.starting = True
    async with asyncio.TaskGroup() as tasks:
        calls = tasks.create_task(serving.run(lambda: asyncio.wait([training, other_processes])))
        other_processes = tasks.create_task(serving_processes.run())
        await _warm_up(stop, service.health)  # first, so that the other processes find the engine compiled
        service.health.starting = False
        serving_processes.may_serve.set()
        background = [
            tasks.create_task(workers.keep_warm(memory_beside_workers)),
            tasks.create_task(service.health.collect_blobs(settings.collect_seconds)),
        ]
        if settings.listeners.grpc:  # a cluster's workers keep their memory for jobs
            background.append(tasks.create_task(serving.log_upkeep.run(settings.collect_seconds)))
        training = tasks.create_task(runner.run())
        print(_ready_message(serving), end="", flush=True)
        log.info(
            "serving",
            data=str(settings.location.folder),
            workers=settings.workers,
            processes=counters.processes,
        )

        await stop.wait()
        log.info("draining")
        serving_processes.drain()
        serving.stop_everywhere()
        runner.drain()
        await calls
        await asyncio.wait([other_processes], timeout=LAST_SAVE_SECONDS)
        for task in (*background, training, other_processes):
            task.cancel()


def _with_fixed_ports(settings: Settings) -> Settings:
    """Several processes must agree on their ports, and must not join another server's."""
    listeners = settings.listeners
    if settings.serving_processes == 1 or listeners.grpc is None:
        return settings
    with unused(listeners.grpc, "--listen") as grpc, unused(listeners.http, "--http-listen") as http:
        return replace(settings, listeners=replace(listeners, grpc=grpc, http=http))


class _CompileListener(event.Listener):  # type: ignore[misc]
    """Numba calls this only for a function that is not in its cache."""

    def __init__(self, health: Health) -> None:
        self._health = health

    def on_start(self, _: object) -> None:
        self._health.compiling = True

    def on_end(self, _: object) -> None:
        pass


async def _warm_up(stop: asyncio.Event, health: Health) -> None:
    """Load the engine on a thread, so that callers can be told that the server is starting."""
    with event.install_listener("numba:compile", _CompileListener(health)):
        warming = asyncio.create_task(ThreadPool("warm-up", 1)(warm_up))
        stopping = asyncio.create_task(stop.wait())
        await asyncio.wait([warming, stopping], return_when=asyncio.FIRST_COMPLETED)
    if not warming.done():
        os._exit(0)  # the compiler cannot be interrupted, and no call has been taken
    stopping.cancel()
    await warming
    tune_for_calls()


async def _runner(settings: Settings, store: Store, workers: WorkerPool, threads: Threads) -> Runner:
    if settings.temporal is None:
        return LocalRunner(store, workers, threads)
    from backpropd.runner.temporal import TemporalRunner  # needs the cluster extra

    return await TemporalRunner.connect(settings.temporal, store, workers, threads)


def _ready_message(serving: Serving) -> str:
    grpc = serving.service.grpc_address
    http = serving.http_url
    if grpc is None:
        return f"backpropd is ready: http={http}\n"
    return f"backpropd is ready: grpc={grpc} http={http}\nDashboard: {http}/\n"


def _stop_event(settings: Settings) -> asyncio.Event:
    loop = asyncio.get_running_loop()
    stop = asyncio.Event()

    def on_interrupt() -> None:
        if stop.is_set():
            os._exit(1)  # a second Ctrl-C: nothing that was acknowledged depends on a clean exit
        stop.set()

    def stop_when_stdin_closes() -> None:
        while os.read(sys.stdin.fileno(), 4096):
            pass
        loop.call_soon_threadsafe(stop.set)

    loop.add_signal_handler(signal.SIGINT, on_interrupt)
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    if settings.stop_with_stdin:
        threading.Thread(target=stop_when_stdin_closes, daemon=True).start()
    return stop
