"""A join as a Parquet file: for a dataset, or for a download."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.core.log.join import Join, Span
from backpropd.core.log.segments import ANSWER, CELL, PROBABILITIES, TEXT, TIME, Table
from backpropd.store.models.logs import LogSettings
from backpropd.tables.frame import has_numbers
from backpropd.tables.write import column_name, fields_metadata

_OURS = "log."  # starts the names of a download's own columns
_MOMENT = pa.timestamp("us", "UTC")


class LogFile:
    """Its columns are those of the version's training table, and then any others that were logged."""

    def __init__(self, join: Join, log: LogSettings, signature: pb.Signature, span: Span) -> None:
        self._join = join
        self._model = log.model
        self._span = span._replace(since=max(span.since, join.oldest))
        self._fields = sorted(
            [*signature.inputs, *signature.targets, *signature.unused], key=lambda f: f.position
        )
        self._targets = {field.name: _outcome_column(join.outcomes, field) for field in signature.targets}
        trained = {field.name for field in self._fields}
        logged = [name.removeprefix(CELL) for name in join.types if name.startswith(CELL)]
        others = [name for name in logged if name not in trained]
        self._key_fields = [pb.Field(name=name, kind=pb.COLUMN_KIND_ID) for name in others if name in log.key]
        self._names = {field.name: column_name(field) for field in self._fields} | {
            name: name for name in others
        }

    def write_labelled(self, path: Path) -> int:
        """The rows that an outcome belongs to, for `read_again`. Returns how many there are."""
        schema = pa.schema(self._cell_types(), fields_metadata([*self._fields, *self._key_fields]))
        count = 0
        with pyarrow.parquet.ParquetWriter(path, schema) as writer:
            for _, table, outcomes in self._tables(only_matched=True):
                writer.write_table(_typed(self._cells(table, outcomes), schema, len(table)))
                count += len(table)
        return count

    def write_whole(self, path: Path) -> None:
        """Every row, with its time, version and answer."""
        answers = {name: kind for name, kind in self._join.types.items() if name.startswith(ANSWER)}
        answers |= {
            name: pa.list_(pa.float64()) for name in self._join.types if name.startswith(PROBABILITIES)
        }
        own_types = {TIME: _MOMENT, "version": TEXT} | answers
        schema = pa.schema({_OURS + name: kind for name, kind in own_types.items()} | self._cell_types())
        with pyarrow.parquet.ParquetWriter(path, schema) as writer:
            for number, table, outcomes in self._tables(only_matched=False):
                own = {name: table[name] for name in answers if name in table.column_names}
                own[TIME] = pa.array((1e6 * table[TIME].to_numpy()).astype(np.int64))
                own["version"] = pa.repeat(f"{self._model}@{number}", len(table))
                columns = {_OURS + name: column for name, column in own.items()} | self._cells(
                    table, outcomes
                )
                writer.write_table(_typed(columns, schema, len(table)))

    def _tables(self, *, only_matched: bool) -> Iterator[tuple[int, Table, Array]]:
        """Each segment's version, its rows of the span, and for each of those its outcome's row or -1."""
        since, until = self._span
        for segment, rows, outcomes in self._join.matches():
            extent = segment.extent
            if extent.last_time < since or extent.first_time >= until or (only_matched and not len(rows)):
                continue
            table = self._join.read(segment)
            places = np.full(len(table), -1)
            places[rows] = outcomes
            times = table[TIME].to_numpy()
            wanted = (times >= since) & (times < until)
            if only_matched:
                wanted &= places >= 0
            yield extent.number, table.filter(wanted), places[wanted]

    def _cell_types(self) -> dict[str, Any]:
        types = {name: self._join.types.get(CELL + name, TEXT) for name in self._names}
        types |= {name: column.type for name, column in self._targets.items()}
        return {self._names[name]: kind for name, kind in types.items()}

    def _cells(self, table: Table, outcomes: Array) -> dict[str, Any]:
        present = set(table.column_names)
        cells = {name: table[CELL + name] for name in self._names if CELL + name in present}
        places = pa.array(outcomes, mask=outcomes < 0)
        cells |= {name: column.take(places) for name, column in self._targets.items()}
        return {self._names[name]: column for name, column in cells.items()}


def _outcome_column(outcomes: Table, field: pb.Field) -> Any:
    if CELL + field.name not in outcomes.column_names:
        return pa.nulls(len(outcomes), TEXT)
    column = outcomes[CELL + field.name].combine_chunks()
    if has_numbers(field):
        with suppress(pa.ArrowInvalid):  # the reader then names the cell that is no number
            return column.cast(pa.float64())
    return column


def _typed(columns: Mapping[str, Any], schema: Sequence[Any], rows: int) -> Table:
    """A column that is not given is empty."""
    arrays = [columns.get(field.name, pa.nulls(rows)).cast(field.type) for field in schema]
    return pa.table(arrays, schema=schema)
