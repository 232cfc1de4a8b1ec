"""What the server and a worker send each other."""

from pathlib import Path
from typing import NamedTuple

from backpropd.config.settings import Settings
from backpropd.store.jobs.ticket import Ticket


class WorkerSetup(NamedTuple):
    """The first message to a worker. It answers READY."""

    settings: Settings
    scratch: Path


READY = "ready"


class Run(NamedTuple):
    """Run this job. The worker answers with Started, any number of Checkpointed, and Returned."""

    ticket: Ticket


class UseCores(NamedTuple):
    cores: int


STOP = "stop"  # save a checkpoint of the running job, and return


class Started(NamedTuple):
    attempt: int
    waited_seconds: float


class Checkpointed(NamedTuple):
    seconds: float


class Returned(NamedTuple):
    job_has_ended: bool
    store_failed: bool
