"""A file or a table, as the contents of a stream's messages."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from backprop import v1 as pb
from backprop.data import columns, records
from backprop.data.arrow_streams import ArrowStream
from backprop.data.files import File, file_of
from backprop.errors import InvalidArgument
from backprop.wire import Array, Texts, encode_tensor, has_long_integers, target_names

# A path, a URL, an open file, a pandas, Polars or Arrow table, an Arrow stream, a dict of columns, a 2-D
# array, a SciPy sparse matrix or a list of dicts.
Data = Any
OnProgress = Callable[[int, int | None], None]

_MESSAGE_BYTES = 2 * 2**20
# A reply can be far larger than its request, with a probability for each class of each row.
_MESSAGE_ROWS = 16_384


class MemoryTable:
    """Rows in memory: records, or a matrix and named columns side by side. Progress counts rows."""

    name = ""
    is_repeatable = True

    def __init__(self, data: Data) -> None:
        self.size = 0
        self.categorical: list[str] = []
        self._records: records.Records = ()
        self._matrix: Any = None  # An array, or a sparse matrix, which is made dense a message at a time.
        self._columns: list[tuple[str, Array | Texts]] = []
        if type(data) is np.ndarray and data.dtype.kind in "biuf":
            self._set_array(data)
        elif hasattr(type(data), "tocsr"):
            self._set_sparse(data)
        elif (found := _as_records(data)) is not None:
            self._records = found
            self.size = len(found)
        elif (named := _named_columns(data)) is not None:
            for name, values in named:
                self.add(str(name), values)
        else:
            self._set_array(_as_matrix(data))

    def _set_array(self, array: Array) -> None:
        if array.ndim == 1:
            array = array[None] if array.size else array.reshape(0, 0)
        if array.ndim != 2:
            raise InvalidArgument(f"an array must be [rows, columns], not shape {array.shape}", "data")
        self.size = len(array)
        if array.dtype.kind in "bif" or (array.dtype.kind == "u" and not has_long_integers(array)):
            self._matrix = array
        else:
            for position, values in enumerate(array.T):
                self.add(str(position), values)

    def _set_sparse(self, matrix: Any) -> None:
        matrix = matrix.reshape(1, -1) if matrix.ndim == 1 else matrix
        if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
            raise InvalidArgument("a sparse matrix must be [rows, columns] of real numbers", "data")
        self._matrix = matrix.tocsr()
        self.size = matrix.shape[0]

    @property
    def names(self) -> list[str]:
        from_records = dict.fromkeys(str(name) for record in self._records for name in record)
        return [*from_records, *(name for name, _ in self._columns)]

    def add(self, name: str, values: Any, field: str = "data") -> None:
        if self._records:
            found = self._records
            self._records = ()
            for key in dict.fromkeys(key for record in found for key in record):
                self.add(str(key), [record.get(key) for record in found])
        converted = columns.convert(name, values)
        if field == "target" and len(converted) > 1:
            raise InvalidArgument(f"the target {name!r} must hold one value a row", field)
        column = converted[0][1]
        length = len(column.codes if isinstance(column, Texts) else column)
        if (self._columns or self._matrix is not None) and length != self.size:
            raise InvalidArgument(f"{name!r} has {length:,} rows, but the data has {self.size:,}", field)
        self.size = length
        self._columns += converted
        if columns.is_categorical(values):
            self.categorical.append(name)

    def add_targets(self, values: Any, names: Sequence[str] = ()) -> list[str]:
        """Put an array of targets beside the data, and return the names of its columns."""
        if (named := _named_columns(values)) is not None:
            targets = [column for _, column in named]
        else:
            array = columns.as_array(_dense(values))
            targets = list(array.T) if array.ndim == 2 else [array]
        names = list(names) or target_names(len(targets))
        if len(names) != len(targets):
            raise InvalidArgument(f"expected {len(names)} target columns, not {len(targets)}", "target")
        for name, target in zip(names, targets, strict=True):
            if name in self.names:
                raise InvalidArgument(f"the data already has a column {name!r}; is it the target?", "target")
            self.add(name, target, "target")
        return names

    def rows_per_message(self) -> int:
        row_bytes = 8 * len(self._records[0] if self._records else self._columns)
        if self._matrix is not None:
            row_bytes += self._matrix.shape[1] * self._matrix.dtype.itemsize
        return max(1, min(_MESSAGE_ROWS, _MESSAGE_BYTES // max(1, row_bytes)))

    def encode(self, start: int, stop: int) -> pb.Rows | None:
        """These rows as a message, or None if long texts make it too large and there are several."""
        if self._records or (self._matrix is None and not self._columns):
            rows = pb.Rows(records_json=records.encode(self._records[start:stop], start + 1))
        else:
            matrix = None if self._matrix is None else encode_tensor(_dense(self._matrix[start:stop]))
            if not self._columns:
                return pb.Rows(matrix=matrix)
            series = [columns.encode(name, column, slice(start, stop)) for name, column in self._columns]
            rows = pb.Rows(matrix=matrix, columns=series)
        return None if stop - start > 1 and rows.ByteSize() > 2 * _MESSAGE_BYTES else rows

    def whole(self) -> pb.Rows | None:
        """All the rows, if one message holds them."""
        return self.encode(0, self.size) if self.size <= 1 or self.size <= self.rows_per_message() else None

    def parts(self) -> Iterator[tuple[dict[str, Any], int]]:
        start = 0
        step = self.rows_per_message()
        while True:
            stop = min(start + step, self.size)
            if (rows := self.encode(start, stop)) is None:
                step = (stop - start) // 2
                continue
            yield {"rows": rows}, stop
            if stop == self.size:
                return
            start = stop


Source = File | MemoryTable


def source_of(data: Data) -> Source:
    kind = type(data)
    if kind is np.ndarray:
        return MemoryTable(data)
    if isinstance(data, str | os.PathLike) or hasattr(kind, "read"):
        return file_of(data)
    if hasattr(kind, "collect_batches"):  # Polars' lazy query
        return ArrowStream(data.collect_batches())
    # Tables and columns in memory can be exported as streams too, but they can also be read twice.
    is_stream = hasattr(kind, "__arrow_c_stream__") and not hasattr(kind, "__array__")
    return ArrowStream(data) if is_stream else MemoryTable(data)


def messages(first: Any, source: Source, on_progress: OnProgress | None = None) -> Iterator[Any]:
    """A stream's requests: `first` with the first part of the content, then the other parts alone."""
    for number, (content, done) in enumerate(source.parts()):
        message = type(first)(**content)
        if number == 0:
            message.MergeFrom(first)
        yield message
        if on_progress:
            on_progress(done, source.size)


def _dense(values: Any) -> Any:
    return values.toarray() if hasattr(type(values), "tocsr") else values


def _as_records(data: Data) -> records.Records | None:
    if isinstance(data, list | tuple):
        return data if not data or isinstance(data[0], Mapping) else None
    if isinstance(data, Mapping):
        lists = [c for c in data.values() if hasattr(c, "__len__") and not isinstance(c, str | bytes)]
        # Beside single values, a list of numbers is one row's vector.
        are_vectors = len(lists) < len(data) and all(isinstance(n, Real) for cell in lists for n in cell)
        return [data] if are_vectors or not lists else None
    is_pandas_row = getattr(data, "ndim", None) == 1 and hasattr(data, "to_dict")
    return [data.to_dict()] if is_pandas_row else None


def _named_columns(data: Data) -> list[tuple[Any, Any]] | None:
    kind = type(data)  # A DataFrame also has an attribute for each of its columns.
    if isinstance(data, Mapping) or hasattr(kind, "iterrows"):  # pandas
        return list(data.items())
    if hasattr(kind, "get_columns"):  # Polars
        return [(column.name, column) for column in data.get_columns()]
    if hasattr(kind, "column_names"):  # Arrow
        return list(zip(data.column_names, data.columns, strict=True))
    if isinstance(data, np.ndarray) and data.dtype.names:
        return [(name, data[name]) for name in data.dtype.names]
    return None


def _as_matrix(data: Data) -> Array:
    if isinstance(data, list | tuple):
        try:
            if (array := np.array(data)).dtype.kind in "biuf":
                return array
        except ValueError:
            raise InvalidArgument("the rows are not all of one length", "data") from None
    if (array := columns.as_array(data)).ndim == 0:
        kinds = (
            "a path, a DataFrame, an Arrow table or stream, a dict of columns, an array or a list of dicts"
        )
        raise InvalidArgument(f"data must be {kinds}, not {type(data).__name__}", "data")
    return array
