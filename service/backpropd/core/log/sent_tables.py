"""Reads the tables that callers send to a log: keys, and keys with their outcomes."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, quoted
from backpropd.core.log.segments import CELL, KEY, TEXT, Table, categories_column
from backpropd.core.uploads import Upload
from backpropd.model.wording import finding
from backpropd.tables import Batch, Conformer, FindingTotals
from backpropd.tables.formats.wire_rows import row_count
from backpropd.tables.frame import has_numbers
from backpropd.tables.written import WrittenColumns, keys_of


def read_keys(upload: Upload, options: pb.ReadOptions, signature: pb.Signature, key: Sequence[str]) -> Table:
    """The different keys."""
    table, _ = _read(upload, options, pb.Signature(inputs=_key_fields(signature, key)), key)
    return table.group_by(KEY).aggregate([])


def read_outcomes(
    upload: Upload, options: pb.ReadOptions, signature: pb.Signature, key: Sequence[str]
) -> tuple[Table, list[pb.Finding]]:
    """One row for each key that has a target. Targets are read as the version with this signature would."""
    wanted = pb.Signature(inputs=_key_fields(signature, key), targets=signature.targets)
    for position, field in enumerate(wanted.targets, len(key)):
        field.position = position
        if has_numbers(field):
            del field.levels[:]  # another version may take these numbers for amounts
    table, findings = _read(upload, options, wanted, key)
    is_given = np.any([column.is_valid().to_numpy() for column in table.columns[1:]], axis=0)
    if not is_given.any():
        raise InvalidArgument(f"no row has a value of {quoted(*(f.name for f in wanted.targets))}", "data")
    if blank := len(table) - int(is_given.sum()):
        message = f"Left out {counted(blank, 'row')} for having no target. Any earlier outcome stands."
        findings.append(finding("missing_target", message))
    outcomes = latest(table.filter(is_given))
    if repeats := int(is_given.sum()) - len(outcomes):
        message = f"The table repeats a key in {counted(repeats, 'row')}. The last outcome of each counts."
        findings.append(finding("repeated_outcomes", message, key))
    return outcomes, findings


def latest(outcomes: Table) -> Table:
    """For each key, the last value that each target has in the table."""
    # Arrow's own "last" takes three times the memory for texts.
    keys = outcomes[KEY].combine_chunks().dictionary_encode()
    columns = {KEY: keys.dictionary}
    for name in outcomes.column_names:
        if name.startswith(CELL):
            rows = np.flatnonzero(outcomes[name].is_valid())
            last = np.full(len(keys.dictionary), -1)
            np.maximum.at(last, keys.indices.to_numpy()[rows], rows)
            columns[name] = outcomes[name].take(pa.array(last, mask=last < 0))
    return pa.table(columns)


def _key_fields(signature: pb.Signature, key: Sequence[str]) -> list[pb.Field]:
    """A date that the version takes is read as a date, as it was in the calls. Any other key is a text."""
    dates = {field.name: field for field in signature.inputs if field.kind == pb.COLUMN_KIND_DATE}
    fields = []
    for position, name in enumerate(key):
        fields.append(pb.Field(name=name, kind=pb.COLUMN_KIND_TEXT))
        fields[-1].MergeFrom(dates.get(name, pb.Field()))
        fields[-1].position = position
    return fields


def _read(
    upload: Upload, options: pb.ReadOptions, signature: pb.Signature, key: Sequence[str]
) -> tuple[Table, list[pb.Finding]]:
    """The rows that have a key."""
    totals = FindingTotals()
    parts = []
    rows = 0
    for batch in _batches(upload, options, signature, key):
        totals.add(batch)
        rows += batch.inputs.row_count
        upload.limits.check("outcomes", rows, "rows")
        columns = {KEY: pa.array(keys_of(batch.inputs, batch.written, key), TEXT)}
        for field, values in zip(signature.targets, batch.targets, strict=True):
            if field.levels:
                columns[CELL + field.name] = categories_column(field, values, batch.written.get(field.name))
            else:
                columns[CELL + field.name] = pa.array(values, from_pandas=True).cast(TEXT)
        parts.append(pa.table(columns))
    table = pa.concat_tables(parts)
    table = table.filter(pc.not_equal(table[KEY], ""))
    if not len(table):
        raise InvalidArgument(f"no row has a value of the key {quoted(*key)}", "data")
    findings = totals.findings
    if rows > len(table):
        findings.append(
            finding("missing_key", f"Left out {counted(rows - len(table), 'row')} for having no key.", key)
        )
    return table, findings


def _batches(
    upload: Upload, options: pb.ReadOptions, signature: pb.Signature, key: Sequence[str]
) -> Iterator[Batch]:
    conformer = Conformer(signature)
    written = WrittenColumns(key, signature)
    if upload.file:
        limits = upload.limits
        yield from conformer.file(
            upload.file, options, limits, upload.scratch, labelled=True, written=written
        )
        return
    first_row = 1
    for cells in upload.cells():
        batch = conformer.cells(cells, labelled=True, first_row=first_row)
        yield batch._replace(written=written.of_cells(cells, batch.unseen))
        first_row += row_count(cells)
