"""What a segment holds: a table, as Parquet. It needs no version to be read, so it outlives its own.

Every table has the columns KEY and TIME. Predictions also have ROW_HASH, and their cells, answers and
probabilities under a prefix. Outcomes have a text for each target, under the prefix of cells.
"""

from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.core.log.buffer import RowBuffer
from backpropd.evaluation.row_record import RowKeys
from backpropd.model import Model
from backpropd.store.models.segments import Extent, NewSegment
from backpropd.tables import Frame
from backpropd.tables.frame import CODE_KINDS, UNSEEN
from backpropd.tables.write import arrow_column
from backpropd.tables.written import keys_of

Table = Any  # Arrow's

KEY = "key"
TIME = "time"
ROW_HASH = "row_hash"  # of the inputs, by which a version knows the rows that it was trained on
CELL = "cell."
ANSWER = "answer."
PROBABILITIES = "probabilities."
TEXT = pa.large_string()

_ROW_KEYS = WeakKeyDictionary[Model, RowKeys]()  # hashing many categories takes a while


def packed(table: Table, number: int) -> NewSegment | None:
    """None for a table without rows."""
    if not len(table):
        return None
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(table, sink, compression="zstd", use_dictionary=False, write_statistics=False)
    times = table[TIME].to_numpy()
    extent = Extent(number, len(table), table.nbytes, float(times.min()), float(times.max()))
    return NewSegment(np.frombuffer(sink.getvalue(), np.uint8), extent)


def opened(content: Array) -> pyarrow.parquet.ParquetFile:
    return pyarrow.parquet.ParquetFile(pa.BufferReader(pa.py_buffer(content)))


def stacked(tables: Sequence[Table]) -> Table:
    """A column that some of them lack is empty in their rows."""
    return pa.concat_tables(tables, promote_options="default")


def predictions_table(buffer: RowBuffer) -> Table:
    """Numbers, dates and known categories are as the version read them, whatever form they were sent in."""
    loaded = buffer.loaded
    inputs = buffer.inputs()
    written = buffer.written()
    times, thresholds = buffer.times_and_thresholds()
    if loaded.model not in _ROW_KEYS:
        _ROW_KEYS[loaded.model] = RowKeys(loaded.model.signature)
    columns = {
        KEY: pa.array(keys_of(inputs, written, loaded.log_key), TEXT),
        TIME: times,
        ROW_HASH: _ROW_KEYS[loaded.model].of_inputs(inputs),
    }
    columns |= {CELL + name: texts_column(texts) for name, texts in written.items()}
    for field in inputs.fields:
        name = CELL + field.name
        if field.kind in CODE_KINDS and field.name not in inputs.texts:
            columns[name] = categories_column(field, inputs.values(field.name), written.get(field.name))
        else:
            columns[name] = _parsed_column(inputs, field)
    return pa.table(columns | dict(_answer_columns(buffer, thresholds)))


def texts_column(texts: Sequence[str]) -> Any:
    column = pa.array(texts, TEXT)
    return pc.if_else(pc.equal(column, ""), None, column)


def categories_column(field: pb.Field, codes: Array, written: Sequence[str] | None) -> Any:
    """A category that the field does not have is kept as it was written."""
    used, places = np.unique(codes, return_inverse=True)
    known = pa.array([field.levels[code] if code >= 0 else None for code in used.tolist()], TEXT).take(places)
    return pc.if_else(codes == UNSEEN, texts_column(written), known) if written else known


def _parsed_column(inputs: Frame, field: pb.Field) -> Any:
    """In the widest type of its kind, which is then the same in all the version's segments."""
    column = arrow_column(inputs, field, as_text=True)(slice(None))
    if pa.types.is_time(column.type):
        return column.cast(pa.time64("us"))
    if pa.types.is_temporal(column.type):
        return column.cast(pa.timestamp("us"))
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    return column.cast(pa.float64() if is_number else TEXT)


def _answer_columns(buffer: RowBuffer, thresholds: Array) -> Iterator[tuple[str, Any]]:
    decisions = buffer.loaded.decisions
    fields = decisions.model.signature.targets
    for index, (field, output) in enumerate(zip(fields, buffer.outputs(), strict=True)):
        if output.ndim == 1:
            yield ANSWER + field.name, output.astype(np.float64)
            continue
        labels = decisions.own_rules[index].choose(output)
        for threshold in np.unique(thresholds[~np.isnan(thresholds)]).tolist():
            rows = thresholds == threshold
            labels[rows] = decisions.rules(threshold)[index].choose(output[rows])
        yield ANSWER + field.name, categories_column(field, labels, None)
        yield PROBABILITIES + field.name, pa.FixedSizeListArray.from_arrays(output.ravel(), output.shape[1])


def outputs_of(table: Table, fields: Sequence[pb.Field]) -> list[Array]:
    """What `Model.predict` gave for these targets."""
    outputs = []
    for field in fields:
        if field.levels:
            flat = pc.list_flatten(table[PROBABILITIES + field.name])
            outputs.append(flat.to_numpy().reshape(len(table), -1))
        else:
            outputs.append(table[ANSWER + field.name].to_numpy())
    return outputs
