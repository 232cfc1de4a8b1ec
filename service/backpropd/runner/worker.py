"""A worker process. It takes orders on stdin and reports on stdout, one JSON object a line.

It ends the moment stdin closes, so it never outlives its server, however that dies.
"""

import gc
import os
import queue
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
import structlog

from backprop.errors import BackpropError
from backpropd.config import logs
from backpropd.config.faults import explain
from backpropd.config.limits import Limits
from backpropd.config.settings import Location
from backpropd.core.run_job import JobRunner
from backpropd.nn.fast.yielding import start_yielding
from backpropd.store import Store
from backpropd.store.jobs import Ticket
from backpropd.training import warm_up

_REST_SECONDS = 10  # without work, after which no more of the last search is expected


class Line:
    """The worker's end of the line to its server."""

    def __init__(self) -> None:
        self.stopping = False
        self.cores = 1
        self.attempt = 0  # of the present ticket, once it has begun
        self.tickets: queue.SimpleQueue[Ticket] = queue.SimpleQueue()
        self._reports = os.dup(sys.stdout.fileno())
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a library's stray print must not become a report

    def listen(self) -> None:
        for line in sys.stdin.buffer:
            order = orjson.loads(line)
            self.cores = order.get("cores", self.cores)
            self.stopping = order.get("stop", self.stopping)
            if "ticket" in order:
                self.tickets.put(Ticket(*order["ticket"]))
        os._exit(0)

    def report(self, event: str, **details: Any) -> None:
        line = orjson.dumps({"event": event, **details}, option=orjson.OPT_APPEND_NEWLINE)
        try:
            os.write(self._reports, line)
        except BrokenPipeError:
            os._exit(0)  # the server has died, which must not count as the job's failure

    def started(self, attempt: int, waited_seconds: float) -> None:
        self.attempt = attempt
        self.report("started", attempt=attempt, waited=waited_seconds)

    def checkpointed(self, seconds: float) -> None:
        self.report("checkpointed", seconds=seconds)


def main() -> None:
    # A signal to the whole process group is the server's to act on: it tells us when to stop.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    setup = orjson.loads(sys.stdin.buffer.readline() or sys.exit())
    line = Line()
    threading.Thread(target=line.listen, daemon=True).start()
    logs.configure(setup["log_level"])
    folder, *urls = setup["location"]
    store, limits = Store(Location(Path(folder), *urls), Path(setup["scratch"])), Limits(**setup["limits"])
    runner = JobRunner(store, line, limits, setup["checkpoint_seconds"])
    warm_up()
    gc.freeze()
    os.nice(5)  # predictions come first
    start_yielding()
    line.report("ready")
    while True:
        try:
            ticket = line.tickets.get(timeout=_REST_SECONDS)
        except queue.Empty:
            runner.rest()
            ticket = line.tickets.get()
        line.attempt = 0
        try:
            ended = runner.run_job(ticket)
        except Exception as error:
            _note_interruption(store, ticket, line.attempt, explain(error))
            line.report("returned", ended=False, troubled=True)
        else:
            line.report("returned", ended=ended, troubled=False)


def _note_interruption(store: Store, ticket: Ticket, attempt: int, error: BackpropError) -> None:
    """A job waits out any outage. A fault that recurs while the store seems well counts against it."""
    structlog.get_logger().warning("job interrupted", job=ticket.name, error=logs.with_cause(error))
    if attempt:
        with suppress(BackpropError, OSError):
            store.check()
            store.attempts.record_interruption(ticket, attempt, error.message)


if __name__ == "__main__":
    main()
