"""A serving process beside the main one. It ends with the line between them, its standard input."""

import asyncio
import gc
import os

import uvloop

from backpropd.core.children import line_to_parent


async def serve() -> None:
    line = await line_to_parent()
    from backpropd.config import logs
    from backpropd.core.board import Board
    from backpropd.core.relay import Relay
    from backpropd.serving import Guards, Serving, tune_for_calls
    from backpropd.store import Store
    from backpropd.training import warm_up

    settings, scratch, row, descriptor = await line.hear() or os._exit(0)
    logs.configure(settings.log_level)
    warm_up()  # before the ports are bound, since connections come from then on
    board, relay = Board(settings.serving_processes, row, descriptor), Relay(is_main=False)
    serving = Serving(settings, Guards(settings.listeners), Store(settings.location, scratch), board, relay)
    tune_for_calls()
    line.tell("ready")
    work = [asyncio.create_task(relay.attend(line)), asyncio.create_task(serving.run())]
    ended, _ = await asyncio.wait(work, return_when=asyncio.FIRST_COMPLETED)
    ended.pop().result()
    os._exit(0)  # without waiting for a thread that is still reading an abandoned upload


if __name__ == "__main__":
    gc.disable()  # start-up makes many objects and almost no garbage
    uvloop.run(serve())
