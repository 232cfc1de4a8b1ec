"""What projects, datasets, jobs, models and versions have in common."""

import os
from typing import Any

from backprop.calls.link import Link
from backprop.calls.modes import Mode, Remote
from backprop.views import View


class Resource(View, Remote[Mode]):
    """A snapshot of a resource on the server. It is accepted wherever its name is."""

    name: str

    def __init__(self, link: Link, message: Any) -> None:
        View.__init__(self, message)
        Remote.__init__(self, link)

    def __str__(self) -> str:
        return self.name


Name = str | Resource[Any]


def new_request_id() -> str:
    return os.urandom(16).hex()
