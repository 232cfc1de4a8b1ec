"""The fast path for a few rows. A small table is sent as records, since each column has a high fixed cost.

It is used only if every cell means the same in either form. `sources` handles any other table.
"""

from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timezone
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import orjson

from backprop import v1 as pb
from backprop.data.columns import is_missing
from backprop.data.records import encode
from backprop.wire import FEW_ROWS, fill_tensor

_MAX_CELLS = 2**14
_MAX_BYTES = 2**20
_PLAIN = frozenset({float, int, str, bool, type(None)})
_NUMPY_SCALARS = frozenset({np.float64, np.float32, np.int64, np.int32, np.bool_})
_YEARS = range(1700, 2250)  # in which a float holds every microsecond

Grid = tuple[Sequence[Any], Sequence[Sequence[Any]]]  # the names, and each one's cells


class _NotPlain(ValueError):
    pass


def fill_few_rows(rows: pb.Rows, data: Any) -> bool:
    """Returns whether the data went into the message, which is otherwise left as it was."""
    kind: type = type(data)
    if kind is np.ndarray:
        if data.ndim != 2 or data.dtype.kind != "f" or data.size > _MAX_CELLS:
            return False
        fill_tensor(rows.matrix, data)
        return True
    text = None
    if kind is list:
        if 0 < len(data) <= FEW_ROWS and type(data[0]) is dict:
            text = encode(data)
    elif read := _reader(kind):
        text = _table_as_records(read, data)
    if not text or len(text) > _MAX_BYTES:
        return False
    rows.records_json = text
    rows.ordered = kind is not list
    return True


def _table_as_records(read: Callable[[Any], Grid], data: Any) -> bytes | None:
    try:
        names, columns = read(data)
        if len(columns[0]) > 1 or not _PLAIN.issuperset(map(type, chain.from_iterable(columns))):
            columns = list(map(_of_one_type, columns))
        records = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        text = orjson.dumps(records, option=orjson.OPT_STRICT_INTEGER)
    except (ValueError, TypeError, OverflowError):
        return None
    if b"null" in text and not {np.inf, -np.inf}.isdisjoint(chain.from_iterable(columns)):
        return None  # orjson wrote infinity as null
    return text if len(records[0]) == len(names) else None


@cache
def _reader(kind: type) -> Any:
    if kind is dict:
        return _from_dict
    if hasattr(kind, "iterrows"):
        return _from_pandas
    if hasattr(kind, "get_columns"):
        return _from_polars
    return _from_arrow if hasattr(kind, "column_names") and hasattr(kind, "schema") else None


def _check_shape(rows: int, columns: int) -> None:
    if rows > FEW_ROWS or not 0 < rows * columns <= _MAX_CELLS:
        raise _NotPlain


def _from_dict(data: dict[Any, Any]) -> Grid:
    if not {list, np.ndarray}.issuperset(map(type, data.values())):
        raise _NotPlain
    _check_shape(max(map(len, data.values())), len(data))
    return list(map(str, data)), [cells if type(cells) is list else _listed(cells) for cells in data.values()]


def _from_pandas(frame: Any) -> Grid:
    _check_shape(*frame.shape)
    names = list(map(str, frame.columns.tolist()))
    # `iloc` takes half the time of `to_numpy`, but only a row of mixed types keeps each cell's own type.
    if len(frame) == 1 and (row := frame.iloc[0]).dtype == object:
        return names, [[cell.item() if type(cell) in _NUMPY_SCALARS else cell] for cell in row.tolist()]
    return names, frame.to_numpy(object).T.tolist()


def _from_polars(frame: Any) -> Grid:
    _check_shape(*frame.shape)
    return frame.columns, list(zip(*frame.rows(), strict=True))


def _from_arrow(table: Any) -> Grid:
    _check_shape(table.num_rows, table.num_columns)
    return table.schema.names, [column.to_pylist() for column in table.columns]


def _listed(array: Any) -> Sequence[Any]:
    if array.dtype.kind not in "fbiuOUM" or array.ndim != 1:
        raise _NotPlain
    if array.dtype.kind != "M":
        return list(array.tolist())
    cells: list[Any] = array.astype("M8[us]").tolist()
    if int in map(type, cells):  # beyond the years of Python's datetime
        raise _NotPlain
    return cells


def _of_one_type(cells: Sequence[Any]) -> Sequence[Any]:
    """Raises _NotPlain for mixed types: a column converts its cells to one type, and records do not."""
    types = set(map(type, cells))
    if types <= _PLAIN and len(types) == 1:
        return cells
    cells = [None if isinstance(cell, float) and cell != cell else _plain(cell) for cell in cells]
    types = set(map(type, cells)) - {type(None)}
    if types == {datetime}:
        return [cell and str(cell) for cell in cells]
    if len(types) > 1 and types != {int, float}:
        raise _NotPlain
    return cells


def _plain(cell: Any) -> Any:
    if type(cell) in _PLAIN:
        return cell
    if isinstance(cell, np.floating | np.integer | np.bool_ | np.str_) and cell.dtype.kind != "m":
        return cell.item()
    if isinstance(cell, date) and not is_missing(cell) and cell.year in _YEARS:
        return _plain_time(cell) if isinstance(cell, datetime) else datetime.combine(cell, time())
    if not isinstance(cell, np.ndarray) and is_missing(cell):
        return None
    raise _NotPlain


def _plain_time(moment: datetime) -> datetime:
    offset = moment.utcoffset()
    if offset and offset.seconds % 60:  # ISO 8601 has no seconds in an offset
        raise _NotPlain
    return datetime.combine(moment.date(), moment.time(), None if offset is None else timezone(offset))
