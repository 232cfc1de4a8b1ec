"""The bodies of prediction calls: JSON that may hold arrays, and may arrive compressed."""

import zlib
from typing import Any

import numpy as np
import orjson
from starlette.requests import Request

from backprop.errors import InvalidArgument
from backpropd.api.http.endpoint import read_body
from backpropd.core.service import Service

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


async def read_decompressed(request: Request, service: Service) -> bytes:
    body = await read_body(request, service.limits)
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding == "identity":
        return body
    if encoding not in ("gzip", "deflate"):
        raise InvalidArgument(f"content-encoding may be gzip or deflate, not {encoding[:20]!r}", "body")
    stream = zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        body = await service.threads.compute(stream.decompress, body, service.limits.message_bytes + 1)
    except zlib.error as error:
        raise InvalidArgument(f"the body is not {encoding}: {error}", "body") from None
    service.limits.check("message_bytes", len(body), "bytes in the decompressed request")
    if not stream.eof:
        raise InvalidArgument(f"the {encoding} body is cut short", "body")
    return body


def parse_json(text: bytes) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        hint = "; write a missing value as null" if error.doc.startswith("NaN", error.pos) else ""
        raise InvalidArgument(f"the body is not JSON: {error}{hint}", "body") from None


def to_json(content: Any) -> bytes:
    # orjson writes contiguous arrays of numbers itself, and hands over the others.
    return orjson.dumps(content, np.ndarray.tolist, orjson.OPT_SERIALIZE_NUMPY)
