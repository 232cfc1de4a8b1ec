"""Lists of dicts, as JSON."""

import math
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import orjson

from backprop.data.columns import is_missing
from backprop.errors import InvalidArgument
from backprop.wire import EXACT_INTEGERS

Records = Sequence[Mapping[Any, Any]]
_VECTORS = (list, tuple, np.ndarray)


def encode(records: Records, first_row: int = 1) -> bytes:
    try:
        text = orjson.dumps(records, _simplify, orjson.OPT_NON_STR_KEYS)
    except TypeError as error:
        raise InvalidArgument(f"the rows cannot be sent: {error}", "data") from None
    if b"null" in text:
        _refuse_infinity(records, first_row)
    return text


def _simplify(value: Any) -> Any:
    """orjson calls this for each value of a type that it does not know."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.ndarray):
        return value.tolist()
    if is_missing(value):
        return None
    return _simplify_scalar(value)


def _simplify_scalar(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        return value.astype("M8[us]").item()
    if isinstance(value, Decimal) and abs(value) >= EXACT_INTEGERS:
        return str(value)
    if isinstance(value, np.floating | Decimal):
        return float(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if type(value).__name__ == "Period":
        return str(value)
    raise TypeError


def _refuse_infinity(records: Records, first_row: int) -> None:
    """orjson writes infinity as null, which would pass for a missing value."""
    for row, record in enumerate(records, first_row):
        for name, value in record.items() if isinstance(record, Mapping) else ():
            for cell in np.ravel(np.array(value, object)) if isinstance(value, _VECTORS) else (value,):
                if isinstance(cell, float | np.floating | Decimal) and math.isinf(cell):
                    raise InvalidArgument(
                        f"column {name!r}, row {row}: {cell} is not a finite number", "data"
                    )
