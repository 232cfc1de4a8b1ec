"""The bodies of prediction calls: JSON that may hold arrays, and may arrive compressed."""

import zlib
from typing import Any

import numpy as np
import orjson
from starlette.requests import Request

from backprop.errors import InvalidArgument
from backpropd.api.http.endpoint import header, read_body
from backpropd.config.limits import Limits
from backpropd.core.context import RequestContext
from backpropd.core.decoding import BRIEF_BYTES
from backpropd.processes.threads import Threads

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class RequestBody:
    """A body that decompresses to a large size stays compressed until a thread is free to decode it."""

    def __init__(self, content: bytes, encoding: str, limits: Limits) -> None:
        self._content = content
        self._encoding = encoding
        self._limits = limits
        self.is_compressed = encoding != "identity"
        # An upper bound on the decompressed size.
        self.size = max(limits.message_bytes, BRIEF_BYTES + 1) if self.is_compressed else len(content)

    def read(self) -> bytes:
        return self._decompressed(self._limits.message_bytes) if self.is_compressed else self._content

    def decompress_if_small(self) -> None:
        if len(content := self._decompressed(BRIEF_BYTES)) <= BRIEF_BYTES:
            self._content = content
            self.is_compressed = False
            self.size = len(content)

    def _decompressed(self, most_bytes: int) -> bytes:
        """Decompresses at most one byte more than `most_bytes`."""
        stream = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            content = stream.decompress(self._content, most_bytes + 1)
        except zlib.error as error:
            raise InvalidArgument(f"the body is not {self._encoding}: {error}", "body") from None
        self._limits.check("message_bytes", len(content), "bytes in the decompressed request")
        if len(content) <= most_bytes and not stream.eof:
            raise InvalidArgument(f"the {self._encoding} body is cut short", "body")
        return content


async def receive_body(call: RequestContext, request: Request, threads: Threads) -> RequestBody:
    content = await read_body(request, call.limits)
    encoding = header(request, b"content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise InvalidArgument(f"content-encoding may be gzip or deflate, not {encoding[:20]!r}", "body")
    body = RequestBody(content, encoding, call.limits)
    if body.is_compressed and len(content) < BRIEF_BYTES:
        await threads.compute(body.decompress_if_small)
    return body


def to_json(content: Any) -> bytes:
    # orjson writes contiguous arrays of numbers itself, and hands over the others.
    return orjson.dumps(content, np.ndarray.tolist, orjson.OPT_SERIALIZE_NUMPY)
