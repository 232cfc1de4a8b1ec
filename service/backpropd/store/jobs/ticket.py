"""The handle by which runners and workers refer to a job."""

from typing import NamedTuple


class Ticket(NamedTuple):
    """What a runner needs to schedule a job. It is out of date once the job has been resumed again."""

    name: str
    memory_bytes: int
    resumes: int
