"""Reads a stored column by a model's field, though its kind was decided without that model in mind."""

import numpy as np

from backprop import v1 as pb
from backprop.text import quoted
from backprop.wire import Texts
from backpropd.tables.frame import CODE_KINDS, MISSING, Frame, has_numbers
from backpropd.tables.parse.field_reader import FieldReader, Values
from backpropd.tables.parse.number_reader import NumberReader
from backpropd.tables.parse.numerals import is_currency
from backpropd.tables.parse.spelling import loose
from backpropd.tables.parse.units import magnitude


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
    return ""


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

    if not stored.remainders and not reader.codes:
        return Values(values, reader.numbers.blanked(values))
    if stored.remainders:
        remainders = Texts(frame.codes[:, frame.code_slots[stored.name]], list(stored.remainders))
    else:
        remainders = Texts(np.full(frame.row_count, MISSING, np.int32), [])
    declared = set(map(loose, wanted.missing))
    codes = [MISSING if loose(text) in declared else reader.numbers.code(text) for text in remainders.levels]
    coded = None if reader.is_target else np.array([*codes, MISSING], np.int32).take(remainders.codes)
    return Values(remainders, reader.numbers.blanked(values), coded)
