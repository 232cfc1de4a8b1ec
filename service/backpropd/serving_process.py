"""A serving process other than the main one. It answers calls on the same ports, and runs no jobs."""

import asyncio
import gc
import os

import uvloop

from backpropd.processes.parent import pipe_to_parent
from backpropd.processes.pipe import Pipe


async def serve(parent: Pipe) -> None:
    # These take a second to import, so they wait until the process is tied to its parent.
    from backpropd.config import logs
    from backpropd.processes.counters import SharedCounters
    from backpropd.processes.ipc import Ipc
    from backpropd.runner.serving_processes import READY, ServingSetup
    from backpropd.serving import Credentials, Serving, tune_for_calls
    from backpropd.store import Store
    from backpropd.training import warm_up

    setup: ServingSetup | None = await parent.receive()
    if setup is None:
        return
    settings = setup.settings
    logs.configure(settings.log_level)
    warm_up()  # before the ports are bound, since connections arrive from then on
    counters = SharedCounters(settings.serving_processes, setup.process_index, setup.counters_descriptor)
    ipc = Ipc(is_main=False)
    store = Store(settings.location, setup.scratch)
    serving = Serving(settings, Credentials(settings.listeners), store, counters, ipc)
    tune_for_calls()
    parent.send(READY)
    tasks = [asyncio.create_task(ipc.serve(parent)), asyncio.create_task(serving.run())]
    ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    ended.pop().result()


async def main() -> None:
    async with pipe_to_parent() as parent:
        await serve(parent)
        os._exit(0)  # without waiting for a thread that is still reading an abandoned upload


if __name__ == "__main__":
    gc.disable()  # start-up makes many objects and almost no garbage
    uvloop.run(main())
