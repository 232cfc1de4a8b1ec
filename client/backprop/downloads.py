"""Saves a file that the server streams."""

import os
from collections.abc import Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Any, TypeVar

from google.protobuf.message import Message

from backprop.calls.link import Link
from backprop.errors import InvalidArgument
from backprop.resource import new_request_id

Format = TypeVar("Format")


def format_of(path: str | os.PathLike[str], formats: Mapping[str, Format]) -> Format:
    """The format that the path's ending stands for."""
    path = Path(path)
    if path.suffix.lower() not in formats:
        raise InvalidArgument(f"{path.name!r} must end in {' or '.join(formats)}", "path")
    return formats[path.suffix.lower()]


async def save(link: Link, request: Message, reply: Any, path: str | os.PathLike[str]) -> Path:
    """Write the `chunk` of each reply. The file appears whole, or not at all."""
    path = Path(path)
    parts = link.stream(type(request), lambda: iter([request]), reply)
    unfinished = path.with_name(f".{new_request_id()}.part")
    try:
        with unfinished.open("xb") as file:
            async with aclosing(parts):
                async for part in parts:
                    file.write(part.chunk)
        return unfinished.replace(path)
    except OSError as error:
        if error.errno is None:  # DeadlineExceeded is an OSError too.
            raise
        raise InvalidArgument(f"cannot write {str(path)!r}: {error.strerror}", "path") from None
    finally:
        if unfinished.exists():
            unfinished.unlink()
