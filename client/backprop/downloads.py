"""Saves a file that the server streams."""

import os
from collections.abc import Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Any, TypeVar

from google.protobuf.message import Message

from backprop.calls.link import Link
from backprop.data import urls
from backprop.data.new_file import NewFile
from backprop.errors import InvalidArgument

Format = TypeVar("Format")


def format_of(path: str | os.PathLike[str], formats: Mapping[str, Format], field: str = "path") -> Format:
    """The format that the ending of the path or URL stands for."""
    name = Path(urls.file_name(path) if urls.is_url(path) else path).name
    if (suffix := Path(name).suffix.lower()) not in formats:
        raise InvalidArgument(f"{name!r} must end in {' or '.join(formats)}", field)
    return formats[suffix]


async def save(link: Link, request: Message, reply: Any, path: str | os.PathLike[str]) -> Path | str:
    """Write the `chunk` of each reply. The file appears whole, or not at all. Returns its path or URL."""
    parts = link.stream(type(request), lambda: iter([request]), reply)
    with NewFile(path, "path") as file:
        async with aclosing(parts):
            async for part in parts:
                file.write(part.chunk)
        await link.transport.run_blocking(file.publish)
    return file.destination
