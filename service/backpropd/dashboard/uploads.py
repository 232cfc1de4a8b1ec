"""A file dropped on a page. The body is the file, and the form is in the query, so that it streams."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

from backprop import v1 as pb
from backprop.errors import DeadlineExceeded
from backprop.options import read_options
from backpropd.config.limits import flag_of
from backpropd.dashboard import options
from backpropd.dashboard.page import Visit


@contextmanager
def dropped_file(visit: Visit) -> Iterator[tuple[AsyncIterator[bytes], pb.ReadOptions]]:
    """The file's chunks, and how the form says to read them."""
    site = visit.site
    limits = visit.call.limits
    form = visit.form = visit.request.query_params
    # A browser reads no reply until it has sent everything, so an oversized file is sent as its size alone.
    size = max(
        whole_number(form.get("size", "")), whole_number(visit.request.headers.get("content-length", ""))
    )
    limits.check("upload_bytes", size, "bytes in the upload")
    reading = read_options(options.parse(form, options.READING))
    limits.check("streams", site.open_uploads + 1, "open streams")
    site.open_uploads += 1
    try:
        yield _chunks(visit), reading
    finally:
        site.open_uploads -= 1


def whole_number(text: str) -> int:
    return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else 0


async def _chunks(visit: Visit) -> AsyncIterator[bytes]:
    seconds = visit.call.limits.stream_idle_seconds
    stream = visit.request.stream()
    try:
        while chunk := await asyncio.wait_for(anext(stream, b""), seconds):
            yield chunk
    except TimeoutError:
        limit = flag_of("stream_idle_seconds")
        raise DeadlineExceeded(f"the upload was idle for {seconds} s, which is the limit ({limit})") from None
