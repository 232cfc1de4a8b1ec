"""Anything with `__arrow_c_stream__`, such as a query's result, sent as an Arrow file while it is read."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from backprop.data.files import CHUNK_BYTES, File
from backprop.data.folders import StreamBuffer
from backprop.errors import FailedPrecondition, InvalidArgument

# The server pays for each batch, and holds each one whole.
_BATCH_ROWS = 20_000
_BATCH_BYTES = 16 * 2**20


def import_pyarrow(purpose: str) -> Any:
    try:
        import pyarrow
    except ImportError:
        raise FailedPrecondition(f"{purpose} needs a package: pip install pyarrow") from None
    return pyarrow


class ArrowStream(File):
    """It can be read only once."""

    def __init__(self, stream: Any) -> None:
        self._arrow = pa = import_pyarrow("an Arrow stream")
        with self._translating_errors():
            # Arrow's own reader may run Python code, whose errors the C interface would turn into text.
            is_reader = isinstance(stream, pa.RecordBatchReader)
            self._reader = stream if is_reader else pa.RecordBatchReader.from_stream(stream)
        # A part of a column of views would carry the texts of the whole column.
        self._schema = pa.schema(
            field.with_type(pa.large_string()) if field.type == pa.string_view() else field
            for field in self._reader.schema
        )
        self.categorical = [field.name for field in self._reader.schema if pa.types.is_dictionary(field.type)]

    def _chunks(self) -> Iterator[bytes]:
        buffer = StreamBuffer()
        with self._arrow.ipc.new_stream(buffer, self._schema) as writer:
            for table in self._even_tables():
                writer.write_table(table)
                content = buffer.take()
                yield from (content[at : at + CHUNK_BYTES] for at in range(0, len(content), CHUNK_BYTES))
        yield buffer.take()

    def _even_tables(self) -> Iterator[Any]:
        """The rows in tables of one batch each. Small batches are joined, and large ones split."""
        held = []
        rows = 0
        size = 0
        for given in self._reader:
            batch = given if given.schema == self._schema else given.cast(self._schema)
            held.append(batch)
            rows += batch.num_rows
            size += batch.nbytes
            if rows >= _BATCH_ROWS or size >= _BATCH_BYTES:
                yield from self._split(held, min(rows, max(1, rows * 2 * _BATCH_BYTES // max(1, size))))
                held = []
                rows = 0
                size = 0
        if rows:
            yield from self._split(held, rows)

    def _split(self, batches: list[Any], step: int) -> Iterator[Any]:
        table = self._arrow.Table.from_batches(batches)
        for start in range(0, table.num_rows, step):
            yield table.slice(start, step).combine_chunks()

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each producer raises its own
            raise InvalidArgument(f"cannot read the Arrow stream: {error}", "data") from error
