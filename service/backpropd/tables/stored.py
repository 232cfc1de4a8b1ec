"""Reads a stored column by a model's field, though its kind was decided without that model in mind."""

import numpy as np

from backprop import v1 as pb
from backprop.text import quoted
from backprop.wire import NO_ZONE, Array, Texts
from backpropd.tables.frame import CODE_KINDS, MISSING, Frame, has_numbers
from backpropd.tables.parse.cell_reader import BadCell
from backpropd.tables.parse.clock import (
    ClockLog,
    SpanLog,
    clock_name,
    clock_text,
    mixes_zones,
    written_offsets,
)
from backpropd.tables.parse.field_reader import FieldReader, Values
from backpropd.tables.parse.number_reader import NumberReader
from backpropd.tables.parse.numerals import is_currency
from backpropd.tables.parse.spelling import loose
from backpropd.tables.parse.units import magnitude

READ_AGAIN = pb.Remedy(
    option="read_like", condition="to upload it again, naming the training table or the model"
)


def disagreement(frame: Frame, stored: pb.Field, wanted: pb.Field) -> str:
    """Why the stored values may not be what reading the cells by the `wanted` field would give, if so."""
    if stored.name not in frame.slots:
        return "" if stored.name in frame.texts else "was left out of the dataset"
    if not has_numbers(stored):
        return ""
    is_bare = stored.kind == pb.COLUMN_KIND_NUMBER and not (stored.unit or stored.scaled or stored.remainders)
    if stored.kind != wanted.kind and not is_bare:
        return f"was read as {_kind(stored)}, and in training as {_kind(wanted)}"
    if stored.assumed_point and wanted.decimal_comma:
        return "was read with an assumed decimal point, and in training with a decimal comma"
    if stored.kind == wanted.kind == pb.COLUMN_KIND_NUMBER and not _same_measure(stored, wanted):
        return f"was read in {_measure(stored)}, and in training in {_measure(wanted)}"
    if stored.kind == pb.COLUMN_KIND_DATE and not _can_change_clock(stored, wanted):
        return f"was read in {clock_name(stored)}, and in training in {clock_name(wanted)}"
    return ""


def _can_change_clock(stored: pb.Field, wanted: pb.Field) -> bool:
    """A column without offsets may or may not be in UTC. One of several zones has lost each row's offset."""
    if not stored.utc_offsets:
        return not wanted.utc_offsets
    return mixes_zones(wanted.utc_offsets) or not mixes_zones(stored.utc_offsets)


def _same_measure(stored: pb.Field, wanted: pb.Field) -> bool:
    reader = NumberReader(wanted, lenient=True)
    is_scaled = stored.scaled or is_currency(stored.unit)
    return (
        reader.factor(stored.unit.strip("+")) == 1
        and not (is_scaled and magnitude(wanted.unit))
        and all(reader.factor(remainder.lstrip("<>=≤≥~≈+")) in (1, None) for remainder in stored.remainders)
    )


def _kind(field: pb.Field) -> str:
    return pb.ColumnKind.Name(field.kind).removeprefix("COLUMN_KIND_").lower()


def _measure(field: pb.Field) -> str:
    if field.unit:
        return quoted(field.unit)
    return "scaled numbers" if field.scaled else "bare numbers"


def stored_values(frame: Frame, stored: pb.Field, reader: FieldReader) -> Values:
    """For fields that do not disagree. A remainder that training never saw is UNSEEN. Raises BadCell."""
    if stored.name in frame.texts:
        return reader.read(frame.texts[stored.name])
    values = frame.values(stored.name)
    wanted = reader.field
    if stored.kind in CODE_KINDS:
        return reader.read(Texts(values, list(stored.levels)))
    if stored.kind != wanted.kind or not reader.numbers:
        return reader.read(values)

    log = ClockLog()
    if stored.utc_offsets != wanted.utc_offsets and not mixes_zones(stored.utc_offsets):
        values = _on_clock(values, stored, reader, log)
    findings = log.findings(wanted)
    if not stored.remainders and not reader.codes:
        return Values(values, reader.numbers.blanked(values), findings=findings)
    if stored.remainders:
        remainders = Texts(frame.codes[:, frame.code_slots[stored.name]], list(stored.remainders))
    else:
        remainders = Texts(np.full(frame.row_count, MISSING, np.int32), [])
    declared = set(map(loose, wanted.missing))
    codes = [MISSING if loose(text) in declared else reader.numbers.code(text) for text in remainders.levels]
    coded = None if reader.is_target else np.array([*codes, MISSING], np.int32).take(remainders.codes)
    return Values(remainders, reader.numbers.blanked(values), coded, findings=findings)


def _on_clock(values: Array, stored: pb.Field, reader: FieldReader, log: ClockLog) -> Array:
    """Local times on another clock, or in UTC. Raises BadCell for one whose instant is needed, and lost."""
    readings = []
    values = values.astype(np.float64)
    for offsets in written_offsets(stored.utc_offsets, values):
        if reader.local_dates:
            instants = np.where(offsets == NO_ZONE, values, values - offsets)
            readings.append(reader.local_dates.logging_to(log).all_on_clock(instants, offsets))
        else:
            readings.append(np.where(offsets == NO_ZONE, np.nan, values - offsets))
    earlier, later = readings
    if len(lost := np.flatnonzero((earlier != later) & ~np.isnan(values))):
        problem = (
            f"is a local time whose offset was not stored, and training was in {clock_name(reader.field)}"
        )
        fault = BadCell(clock_text(values[lost[0]]), problem, [READ_AGAIN])
        raise fault.among([], int(lost[0]), len(lost))
    return earlier


def extend_clocks(signature: pb.Signature, stored: Frame, conformed: Frame) -> None:
    """Adds to a warm start's clocks the offsets of its table, wherever that was on the same clock."""
    by_name = {field.name: field for field in stored.fields if field.utc_offsets}
    for field in signature.inputs:
        if not field.utc_offsets or field.name not in by_name:
            continue
        if np.array_equal(stored.values(field.name), conformed.values(field.name), equal_nan=True):
            log = SpanLog(field.utc_offsets)
            log.add_spans(by_name[field.name].utc_offsets)
            log.complete(field)
