"""Writes a table, some rows at a time, to a CSV or Parquet file that appears whole or not at all."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from backprop.answer_table import Column
from backprop.data.arrow_streams import import_pyarrow
from backprop.data.new_file import NewFile
from backprop.downloads import format_of
from backprop.errors import InvalidArgument
from backprop.spreadsheet import csv_lines

_GROUP_BYTES = 32 * 2**20  # of a Parquet row group, which is held until it is full


class TableFile(NewFile):
    def add(self, columns: Sequence[Column]) -> None:
        """The next rows. The columns are always the same, and the first call may have no rows."""
        raise NotImplementedError


class _CsvFile(TableFile):
    _has_header = False

    def add(self, columns: Sequence[Column]) -> None:
        self.write(csv_lines(columns, with_header=not self._has_header).encode())
        self._has_header = True


class _ParquetFile(TableFile):
    def __init__(self, destination: str | os.PathLike[str], field: str) -> None:
        self._arrow = import_pyarrow("writing Parquet")
        super().__init__(destination, field)
        self._writer: Any = None
        self._held: list[Any] = []
        self._held_bytes = 0

    def add(self, columns: Sequence[Column]) -> None:
        from pyarrow.parquet import ParquetWriter

        batch = self._arrow.record_batch(list(map(self._array, columns)), [each.name for each in columns])
        if self._writer is None:
            # Trying a dictionary on numbers that never repeat would take most of the time.
            texts = [each.name for each in columns if each.labels or (batch[each.name].type == "string")]
            self._writer = ParquetWriter(self, batch.schema, use_dictionary=texts)
        self._held.append(batch)
        self._held_bytes += batch.nbytes
        if self._held_bytes >= _GROUP_BYTES:
            self._write_group()

    def publish(self) -> None:
        self._write_group()
        self._writer.close()
        super().publish()

    def __exit__(self, *_: object) -> None:
        if self._writer is not None:
            with suppress(InvalidArgument):  # left open, it would write to the closed file when it is freed
                self._writer.close()
        super().__exit__()

    def _write_group(self) -> None:
        if self._held:
            self._writer.write_table(self._arrow.Table.from_batches(self._held))
        self._held = []
        self._held_bytes = 0

    def _array(self, column: Column) -> Any:
        pa = self._arrow
        if column.labels:
            return pa.array(column.typed_labels).take(column.values)
        if not isinstance(column.values, list):
            return pa.array(column.values)
        texts = pa.array([text or None for text in column.values], pa.string())
        if not column.text_type:
            return texts
        try:
            return self._typed(texts, column.text_type)
        except pa.ArrowInvalid as error:
            raise InvalidArgument(f"cannot keep {column.name!r}: {error}", "keep") from None

    def _typed(self, texts: Any, name: str) -> Any:
        pa = self._arrow
        if name == "date32" or name.startswith("timestamp"):  # their texts are all times in UTC
            kind = pa.timestamp("us", "UTC") if "tz=" in name else pa.type_for_alias(name)
            return texts.cast(pa.timestamp("us")).cast(kind)
        return texts.cast(pa.type_for_alias(name))


FORMATS: dict[str, type[TableFile]] = {".csv": _CsvFile, ".parquet": _ParquetFile}


def table_file(path: str | os.PathLike[str], field: str) -> TableFile:
    return format_of(path, FORMATS, field)(path, field)
