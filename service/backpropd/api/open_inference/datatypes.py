"""The protocol's datatypes, and a tensor's elements as bytes."""

import math
import reprlib
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from backprop.errors import InvalidArgument
from backprop.wire import Array

DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype("?"),
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    "BYTES": np.dtype(object),
}
DATATYPES = {dtype: name for name, dtype in DTYPES.items()}
_LENGTH = struct.Struct("<I")
_MAX_DIMENSIONS = 8
_WIDEST_ROW = 2**20
_MAX_TEXTS = 2**22


def fault(name: str, problem: str) -> InvalidArgument:
    return InvalidArgument(f"input {name[:80]!r} {problem}", "inputs")


def check_datatype(name: str, datatype: str) -> None:
    if datatype not in DTYPES and datatype != "BF16":
        raise fault(name, f"has the datatype {datatype[:20]!r}, which is none of {', '.join(DTYPES)}, BF16")


def from_raw(name: str, datatype: str, raw: bytes) -> Array:
    if datatype == "BYTES":
        return from_texts(name, _split(name, raw))
    dtype = DTYPES["UINT16" if datatype == "BF16" else datatype]
    if len(raw) % dtype.itemsize:
        raise fault(name, f"has {len(raw):,} bytes, which is not a whole number of {datatype}")
    flat = np.frombuffer(raw, dtype)
    return (flat.astype(np.uint32) << 16).view(np.float32) if datatype == "BF16" else flat


def to_raw(array: Array) -> bytes:
    if array.dtype != object:
        return array.tobytes()
    texts = array.tolist()
    packed = {text: _LENGTH.pack(len(text.encode())) + text.encode() for text in set(texts)}
    return b"".join(map(packed.__getitem__, texts))


def from_texts(name: str, texts: Iterable[bytes]) -> Array:
    try:
        return np.array([text.decode() for text in texts], object)
    except UnicodeDecodeError:
        raise fault(name, "holds text that is not UTF-8") from None


def shaped(name: str, elements: Array, shape: Sequence[int]) -> Array:
    if len(shape) > _MAX_DIMENSIONS or math.prod(shape) != elements.size or min(shape, default=0) < 0:
        raise fault(name, f"has {elements.size:,} elements, which is not shape {reprlib.repr(list(shape))}")
    if not (elements.size or shape[0] == 0) or not 0 < math.prod(shape[1:]) <= _WIDEST_ROW:
        raise fault(name, f"has shape {list(shape)}, whose rows no model takes")
    return elements.reshape(shape)


def _split(name: str, raw: bytes) -> Iterator[bytes]:
    end = 0
    for _ in range(_MAX_TEXTS + 1):
        if end == len(raw):
            return
        start = end + _LENGTH.size
        if start > len(raw) or (end := start + _LENGTH.unpack_from(raw, end)[0]) > len(raw):
            raise fault(name, "is cut short: each text must follow its length in 4 bytes")
        yield raw[start:end]
    raise fault(name, f"has more than {_MAX_TEXTS:,} texts; send fewer rows at a time")
