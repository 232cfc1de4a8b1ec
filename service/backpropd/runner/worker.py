"""A worker process. It runs the jobs that the server sends it, one at a time."""

import gc
import os
import queue
from contextlib import suppress

import structlog

from backprop.errors import BackpropError
from backpropd.config import logs
from backpropd.config.faults import public_error
from backpropd.config.machine import BACKGROUND_NICENESS
from backpropd.core.run_job import JobRunner
from backpropd.nn.fast.yielding import start_yielding
from backpropd.processes.parent import BlockingParent
from backpropd.runner.messages import READY, STOP, Checkpointed, Returned, Run, Started, UseCores, WorkerSetup
from backpropd.store import Store
from backpropd.store.jobs.ticket import Ticket
from backpropd.training import warm_up

_IDLE_SECONDS = 10  # after so long without work, the table of the last search is released


class ServerLink:
    """The server as a job's `Supervisor`."""

    def __init__(self, parent: BlockingParent) -> None:
        self.stopping = False
        self.cores = 1
        self.attempt = 0  # of the present job, once it has started
        self.tickets: queue.SimpleQueue[Ticket] = queue.SimpleQueue()
        self._parent = parent
        parent.listen(self._on_message)

    def started(self, attempt: int, waited_seconds: float) -> None:
        self.attempt = attempt
        self._parent.send(Started(attempt, waited_seconds))

    def checkpointed(self, seconds: float) -> None:
        self._parent.send(Checkpointed(seconds))

    def _on_message(self, message: object) -> None:
        if isinstance(message, Run):
            self.stopping = False
            self.tickets.put(message.ticket)
        elif isinstance(message, UseCores):
            self.cores = message.cores
        elif message == STOP:
            self.stopping = True


def main() -> None:
    parent = BlockingParent()
    setup: WorkerSetup = parent.receive()
    settings = setup.settings
    server = ServerLink(parent)
    logs.configure(settings.log_level)
    store = Store(settings.location, setup.scratch)
    runner = JobRunner(store, server, settings.limits, settings.checkpoint_seconds)
    warm_up()
    gc.freeze()
    os.nice(BACKGROUND_NICENESS)
    start_yielding()
    parent.send(READY)
    while True:
        try:
            ticket = server.tickets.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            runner.rest()
            ticket = server.tickets.get()
        server.attempt = 0
        try:
            has_ended = runner.run_job(ticket)
        except Exception as error:
            _record_interruption(store, ticket, server.attempt, public_error(error))
            parent.send(Returned(job_has_ended=False, store_failed=True))
        else:
            parent.send(Returned(job_has_ended=has_ended, store_failed=False))


def _record_interruption(store: Store, ticket: Ticket, attempt: int, error: BackpropError) -> None:
    """An outage of the store never fails a job. An error while the store is healthy counts against it."""
    structlog.get_logger().warning("job interrupted", job=ticket.name, error=logs.with_cause(error))
    if attempt:
        with suppress(BackpropError, OSError):
            store.check()
            store.attempts.record_interruption(ticket, attempt, error.message)


if __name__ == "__main__":
    main()
