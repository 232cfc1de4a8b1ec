"""A serving process beside the main one. It ends with the line between them, its standard input."""

import asyncio
import gc
import os
import signal
import socket
import sys


async def serve() -> None:
    from backpropd.config import logs
    from backpropd.core.board import Board
    from backpropd.core.relay import Line, Relay
    from backpropd.serving import Guards, Serving, tune_for_calls
    from backpropd.store import Store
    from backpropd.training import warm_up

    line = Line(*await asyncio.open_unix_connection(sock=socket.socket(fileno=os.dup(sys.stdin.fileno()))))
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


def main() -> None:
    # A signal to the whole process group is the main process's to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # whoever reads the server's output waits only for it
    gc.disable()  # start-up makes many objects and almost no garbage
    import uvloop

    uvloop.run(serve())


if __name__ == "__main__":
    main()
