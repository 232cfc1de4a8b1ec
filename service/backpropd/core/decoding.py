"""Decodes a call's bytes into Python values. Those take far more memory, so their number is checked first."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import orjson

from backprop import v1 as pb
from backprop.errors import InvalidArgument, ResourceExhausted
from backprop.wire import Cells, decode_matrix, decode_records, decode_rows
from backpropd.config.limits import MIB, Limits, flag_of

T = TypeVar("T")

VALUES_PER_CONTAINER = 4  # an empty object, array or message takes as much memory as so many values
SCANNED_BYTES = 2**17  # at a time, since a scan holds the GIL
INLINE_BYTES = 2**16  # less text is not worth a hop to a thread
BRIEF_BYTES = MIB  # other calls would notice if they had to wait for more
_ALWAYS_ALLOWED = 2**20
_BYTES_PER_VALUE = 8


def most_values(limits: Limits) -> int:
    return max(limits.message_bytes // _BYTES_PER_VALUE, _ALWAYS_ALLOWED)


def too_many_values(limits: Limits) -> ResourceExhausted:
    return ResourceExhausted(
        f"too many values in one message: the limit is {most_values(limits):,}, where an object or an array "
        f"counts as {VALUES_PER_CONTAINER} more ({flag_of('message_bytes')}); send fewer rows at a time",
        "message_bytes",
    )


def parse_json(text: bytes, limits: Limits) -> Any:
    return _load_checked(_load_body, text, limits)


def cells_of(rows: pb.Rows, limits: Limits) -> Cells:
    forms = rows.ListFields()
    ordered = rows.ordered
    if len(forms) == (2 if ordered else 1):  # the rows have just one form
        form, content = forms[0]
        if form.name == "records_json":
            return Cells(None, (), _load_checked(decode_records, content, limits), ordered)
        if form.name == "matrix":
            return Cells(decode_matrix(content))
    if columns := len(rows.columns):
        limits.check("columns", columns, "columns")
    return decode_rows(rows)


def _load_checked(load: Callable[[bytes], T], text: bytes, limits: Limits) -> T:
    if len(text) * VALUES_PER_CONTAINER > most_values(limits):
        _check_values(text, limits)
    try:
        return load(text)
    except InvalidArgument:
        if b"NaN" not in text or (standard := _with_null_for_nan(text)) is None:
            raise
    return load(standard)


def _check_values(text: bytes, limits: Limits) -> None:
    left = most_values(limits)
    for start in range(0, len(text), SCANNED_BYTES):
        piece = text[start : start + SCANNED_BYTES]
        left -= piece.count(b",") + VALUES_PER_CONTAINER * (piece.count(b"{") + piece.count(b"["))
        if left < 0:
            raise too_many_values(limits)


def _load_body(text: bytes) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise InvalidArgument(f"the body is not JSON: {error}", "body") from None


def _with_null_for_nan(text: bytes) -> bytes | None:
    """Python's `json.dumps` writes a missing number as NaN, which is not JSON. Infinity stays, as a text."""
    try:
        return orjson.dumps(json.loads(text, parse_constant=lambda word: None if word == "NaN" else word))
    except (ValueError, TypeError, RecursionError):
        return None
