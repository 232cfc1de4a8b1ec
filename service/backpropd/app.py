"""The main process: it owns the store, runs the jobs, serves, and starts and drains everything else."""

import asyncio
import os
import signal
import sys
import threading
from dataclasses import replace

import structlog

from backpropd.api.ports import unused
from backpropd.config.settings import Settings
from backpropd.core.board import Board
from backpropd.core.jobs import Runner
from backpropd.core.relay import Relay
from backpropd.core.threads import Pool, Threads
from backpropd.runner.local import LocalRunner
from backpropd.runner.siblings import Siblings
from backpropd.runner.slots import Slots
from backpropd.serving import Guards, Serving, tune_for_calls
from backpropd.store import Store
from backpropd.store.data_folder import owned_store
from backpropd.training import warm_up


async def serve(settings: Settings) -> None:
    """Run a server or, if the settings have no gRPC address, a cluster's worker. Returns after a drain."""
    guards, log = Guards(settings.listeners), structlog.get_logger()
    with owned_store(settings.location) as store:
        settings, board, relay = _with_own_ports(settings), Board(settings.serving_processes), Relay()
        serving = Serving(settings, guards, store, board, relay)
        threads, metrics, upkeep = serving.service.threads, serving.service.metrics, serving.service.upkeep
        slots = Slots(settings, store, threads, metrics, serving.changes.announce)
        runner = await _runner(settings, store, slots, threads)
        serving.on_queued = runner.notify
        siblings = Siblings(settings, store, board, relay, metrics)

        stop = _stop_event(settings)
        upkeep.starting = True
        async with asyncio.TaskGroup() as tasks:
            calls = tasks.create_task(serving.run(lambda: asyncio.wait([training, others])))
            others = tasks.create_task(siblings.run())
            await _warm_up(stop)  # before the other processes, so that they find the engine compiled
            upkeep.starting = False
            siblings.may_serve.set()
            background = [
                tasks.create_task(slots.keep_warm(lambda: siblings.memory() + serving.courtesy.memory.total)),
                tasks.create_task(upkeep.collect(settings.collect_seconds)),
            ]
            training = tasks.create_task(runner.run())
            print(_ready_message(serving), end="", flush=True)
            log.info(
                "serving", data=str(settings.location.folder), workers=settings.workers, processes=board.rows
            )

            await stop.wait()
            log.info("draining")
            siblings.drain()
            serving.stop_everywhere()
            runner.drain()
            await calls
            for task in (*background, training, others):
                task.cancel()
    log.info("stopped")


def _with_own_ports(settings: Settings) -> Settings:
    """Several processes must agree on their ports, and must not join another server's."""
    listeners = settings.listeners
    if settings.serving_processes == 1 or listeners.grpc is None:
        return settings
    with unused(listeners.grpc, "--listen") as grpc, unused(listeners.http, "--http-listen") as http:
        return replace(settings, listeners=replace(listeners, grpc=grpc, http=http))


async def _warm_up(stop: asyncio.Event) -> None:
    """On a thread, so that callers can be told that the server is starting."""
    warming, stopping = asyncio.create_task(Pool("warm-up", 1)(warm_up)), asyncio.create_task(stop.wait())
    await asyncio.wait([warming, stopping], return_when=asyncio.FIRST_COMPLETED)
    if not warming.done():
        os._exit(0)  # the compiler cannot be interrupted, and no call has been taken
    stopping.cancel()
    await warming
    tune_for_calls()


async def _runner(settings: Settings, store: Store, slots: Slots, threads: Threads) -> Runner:
    if settings.temporal is None:
        return LocalRunner(store, slots, threads)
    from backpropd.runner.temporal import TemporalRunner  # needs the cluster extra

    return await TemporalRunner.connect(settings.temporal, store, slots, threads)


def _ready_message(serving: Serving) -> str:
    grpc, http = serving.service.grpc_address, serving.http_url
    if grpc is None:
        return f"backpropd is ready: http={http}\n"
    return f"backpropd is ready: grpc={grpc} http={http}\nDashboard: {http}/\n"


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
