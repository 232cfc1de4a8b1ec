"""The bodies of prediction calls: JSON that may hold arrays, and may arrive compressed."""

import zlib
from typing import Any

import numpy as np
import orjson
from starlette.requests import Request

from backprop.errors import InvalidArgument
from backpropd.api.http.endpoint import header, read_body
from backpropd.config.limits import Limits
from backpropd.core.predictions import BRIEF_BYTES
from backpropd.core.service import Service

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class Body:
    """One that unpacks to much stays packed until a thread is ready to decode it."""

    def __init__(self, content: bytes, encoding: str, limits: Limits) -> None:
        self._content, self._encoding, self._limits = content, encoding, limits
        self.is_packed = encoding != "identity"
        # Once unpacked, at most.
        self.size = max(limits.message_bytes, BRIEF_BYTES + 1) if self.is_packed else len(content)

    def read(self) -> bytes:
        return self._unpacked(self._limits.message_bytes) if self.is_packed else self._content

    def unpack_if_small(self) -> None:
        if len(content := self._unpacked(BRIEF_BYTES)) <= BRIEF_BYTES:
            self._content, self.is_packed, self.size = content, False, len(content)

    def _unpacked(self, most_bytes: int) -> bytes:
        """Stops one byte past the most."""
        stream = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            content = stream.decompress(self._content, most_bytes + 1)
        except zlib.error as error:
            raise InvalidArgument(f"the body is not {self._encoding}: {error}", "body") from None
        self._limits.check("message_bytes", len(content), "bytes in the decompressed request")
        if len(content) <= most_bytes and not stream.eof:
            raise InvalidArgument(f"the {self._encoding} body is cut short", "body")
        return content


async def receive_body(request: Request, service: Service) -> Body:
    content = await read_body(request, service.limits)
    encoding = header(request, b"content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise InvalidArgument(f"content-encoding may be gzip or deflate, not {encoding[:20]!r}", "body")
    body = Body(content, encoding, service.limits)
    if body.is_packed and len(content) < BRIEF_BYTES:
        await service.threads.compute(body.unpack_if_small)
    return body


def to_json(content: Any) -> bytes:
    # orjson writes contiguous arrays of numbers itself, and hands over the others.
    return orjson.dumps(content, np.ndarray.tolist, orjson.OPT_SERIALIZE_NUMPY)
