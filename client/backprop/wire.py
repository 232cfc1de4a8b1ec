"""Converts arrays and rows to and from protobuf messages, for both the SDK and the server."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
from google.protobuf.struct_pb2 import ListValue
from numpy.typing import NDArray

from backprop import v1 as pb
from backprop.errors import InvalidArgument

Array = NDArray[Any]

_NUMPY_TYPES: dict[pb.Dtype, np.dtype[Any]] = {
    pb.DTYPE_FLOAT32: np.dtype("<f4"),
    pb.DTYPE_FLOAT64: np.dtype("<f8"),
    pb.DTYPE_INT32: np.dtype("<i4"),
    pb.DTYPE_INT64: np.dtype("<i8"),
    pb.DTYPE_UINT8: np.dtype("u1"),
    pb.DTYPE_BOOL: np.dtype("?"),
    pb.DTYPE_TIMESTAMP: np.dtype("<M8[us]"),
}
_WIRE_TYPES = {numpy_type: wire_type for wire_type, numpy_type in _NUMPY_TYPES.items()}
_MAX_ELEMENTS = 2**31
EXACT_INTEGERS = 2**53  # A float64 holds every integer below this exactly.
FEW_ROWS = 64  # Up to this many rows, working row by row is faster than column by column.

# A column of zoned times: each one's instant, and the seconds by which its clock was ahead of UTC.
ZONED = np.dtype([("utc", "<M8[us]"), ("offset", "<i4")])
NO_ZONE = -(2**31)  # the offset of a time that has none
_MAX_OFFSET = 86_400


class Texts(NamedTuple):
    """A text column: each row's index into `levels`, or -1 where it is missing."""

    codes: Array
    levels: Sequence[str]


class Cells(NamedTuple):
    """Rows as they arrived, not yet parsed: either `records`, or `matrix` and `columns`."""

    matrix: Array | None = None
    columns: Sequence[tuple[str, Array | Texts]] = ()
    records: Sequence[dict[str, Any]] = ()
    ordered: bool = False  # whether the records' keys are a table's columns, in order


def zoned(utc: Array, offsets: Array | int) -> Array:
    times = np.empty(len(utc), ZONED)
    times["utc"] = utc
    times["offset"] = offsets
    return times


def zoned_from_clock(utc: Array, local: Array) -> Array:
    """From the same times in UTC and on their own clock."""
    return zoned(utc, (local.view(np.int64) - utc.view(np.int64)) // 1_000_000)


def without_zones(array: Array) -> Array:
    """Zoned times in UTC. Any other array stays as it is."""
    return array["utc"] if array.dtype == ZONED else array


def encode_tensor(array: Array, *, readable: bool = False) -> pb.Tensor:
    tensor = pb.Tensor()
    fill_tensor(tensor, array, readable)
    return tensor


def fill_tensor(tensor: pb.Tensor, array: Array, readable: bool = False) -> None:
    """Write the array into an empty tensor in place, such as a field of another message."""
    tensor.shape.extend(array.shape)
    if readable:
        tensor.values.extend(array.ravel().tolist())
        return
    if array.dtype not in _WIRE_TYPES:
        array = array.astype({"M": "<M8[us]", "i": "<i8"}.get(array.dtype.kind, "<f8"))
    tensor.dtype = _WIRE_TYPES[array.dtype]
    tensor.data = array.tobytes()


def decode_tensor(tensor: pb.Tensor, field: str = "tensor") -> Array:
    """The tensor's array, which may be read-only. Raises InvalidArgument if its parts disagree."""
    data = tensor.data
    dtype = _NUMPY_TYPES.get(tensor.dtype)
    if not data and (tensor.values or dtype is None):
        flat = np.array(tensor.values, np.float64)
    elif dtype is None:
        raise InvalidArgument(f"{field} has data but no known dtype", field)
    elif len(data) % dtype.itemsize:
        raise InvalidArgument(f"{field} has {len(data)} bytes, which is no whole number of {dtype}", field)
    else:
        flat = np.frombuffer(data, dtype)
    shape = tensor.shape[:]
    if not shape:
        return flat
    if len(shape) > 8 or min(shape) < 0 or math.prod(shape) != flat.size:
        raise InvalidArgument(f"{field} has {flat.size} elements, which is not shape {shape[:9]}", field)
    if not flat.size and math.prod(filter(None, shape)) > _MAX_ELEMENTS:
        raise InvalidArgument(f"{field} is empty, but has shape {shape}", field)
    return flat.reshape(shape)


def decode_samples(samples: Sequence[pb.Sample]) -> tuple[Array, Array]:
    """The samples' inputs and targets, as two matrices."""
    inputs = [sample.inputs[:] for sample in samples]
    targets = [sample.targets[:] for sample in samples]
    for part, rows in (("inputs", inputs), ("targets", targets)):
        for number, row in enumerate(rows, 1):
            if len(row) != len(rows[0]):
                problem = f"sample {number} has {len(row)} {part}, but the first has {len(rows[0])}"
                raise InvalidArgument(problem, "samples")
    return np.array(inputs, np.float64), np.array(targets, np.float64)


def decode_series(series: pb.Series) -> Array | Texts:
    field = f"column {series.name!r}"
    if not series.HasField("values"):
        return Texts(np.arange(len(series.texts), dtype=np.int32), series.texts[:])
    values = decode_tensor(series.values, field)
    if values.ndim != 1:
        raise InvalidArgument(f"{field} must be a vector, not shape {list(values.shape)}", "rows.columns")
    if series.HasField("utc_offsets"):
        return _decode_zoned(values, decode_tensor(series.utc_offsets, field), field)
    if not series.texts:
        return values
    if values.dtype.kind != "i" or (
        values.size and not -1 <= values.min() <= values.max() < len(series.texts)
    ):
        raise InvalidArgument(f"{field} has values that are not indexes into its texts", "rows.columns")
    return Texts(values, series.texts[:])


def _decode_zoned(values: Array, offsets: Array, field: str) -> Array:
    if values.dtype.kind != "M" or offsets.dtype != np.int32 or offsets.shape != values.shape:
        problem = f"{field} has utc_offsets, so it must have a timestamp and an int32 offset for each row"
        raise InvalidArgument(problem, "rows.columns")
    if (abs(offsets[offsets != NO_ZONE]) >= _MAX_OFFSET).any():
        raise InvalidArgument(f"{field} has utc_offsets of a day or more; give seconds", "rows.columns")
    return zoned(values, offsets)


def decode_records(text: bytes) -> list[dict[str, Any]]:
    try:
        records = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise InvalidArgument(f"the records are not JSON: {error}", "rows.records_json") from None
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise InvalidArgument("the records must be a JSON array of objects", "rows.records_json")
    return records


def decode_matrix(tensor: pb.Tensor) -> Array:
    matrix = decode_tensor(tensor, "rows.matrix")
    if matrix.ndim != 2:
        raise InvalidArgument(f"rows.matrix must be [rows, columns], not {list(matrix.shape)}", "rows.matrix")
    return matrix


def decode_rows(rows: pb.Rows) -> Cells:
    """The rows' cells, with every column of one length. Raises InvalidArgument."""
    forms = [descriptor.name for descriptor, _ in rows.ListFields() if descriptor.name != "ordered"]
    if len(forms) > 1 and forms != ["matrix", "columns"]:
        raise InvalidArgument(f"give rows in one form, not as {' and '.join(forms)}", "rows")
    if forms == ["records_json"]:
        return Cells(records=decode_records(rows.records_json), ordered=rows.ordered)
    if forms == ["records"]:
        try:
            return Cells(records=[{k: _plain(cell) for k, cell in record.items()} for record in rows.records])
        except ValueError:
            raise InvalidArgument(
                "a record has a value of no kind; send null for none", "rows.records"
            ) from None
    if forms == ["samples"]:
        inputs, targets = decode_samples(rows.samples)
        return Cells(inputs, list(zip(target_names(targets.shape[1]), targets.T, strict=True)))

    matrix = decode_matrix(rows.matrix) if "matrix" in forms else None
    if "columns" not in forms:
        return Cells(matrix)
    columns = [(series.name, decode_series(series)) for series in rows.columns]
    lengths = [len(values.codes if isinstance(values, Texts) else values) for _, values in columns]
    expected = lengths[0] if matrix is None else len(matrix)
    for (name, _), length in zip(columns, lengths, strict=True):
        if length != expected:
            raise InvalidArgument(f"column {name!r} has {length} rows, not {expected}", "rows.columns")
    return Cells(matrix, columns)


def _plain(cell: Any) -> Any:
    return list(cell.items()) if isinstance(cell, ListValue) else cell


def has_long_integers(array: Array) -> bool:
    """Whether a float would round some of the array's integers."""
    if array.dtype.kind not in "iu" or array.dtype.itemsize < 8 or not array.size:
        return False
    return not -EXACT_INTEGERS < array.min() <= array.max() < EXACT_INTEGERS


def vector_names(name: str, width: int) -> list[str]:
    """The names of the columns that a column of vectors is split into."""
    return [f"{name}[{place}]" for place in range(width)]


def target_names(count: int) -> list[str]:
    """The column names of targets that came as bare numbers."""
    return ["target"] if count == 1 else [f"target{index}" for index in range(count)]
