"""The one row that a visitor types in, to predict or to trace."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import orjson
from starlette.datastructures import QueryParams

from backprop import v1 as pb
from backprop.errors import BackpropError
from backprop.text import value_text
from backpropd.tables.frame import NUMBER_KINDS, Frame, coded_texts, has_codes, has_numbers


class ColumnInput(NamedTuple):
    """One column's input in the form, and what was typed into it."""

    field: pb.Field
    text: str

    @property
    def key(self) -> str:
        return f"column{self.field.position}"

    @property
    def is_prose(self) -> bool:
        return self.field.kind == pb.COLUMN_KIND_TEXT

    @property
    def value(self) -> Any:
        if self.field.kind == pb.COLUMN_KIND_NUMBER:
            with suppress(orjson.JSONDecodeError):
                if type(value := orjson.loads(self.text)) in (int, float):
                    return value
        return self.text if self.text.strip() else None


def typical(fields: Sequence[pb.Field], dataset: pb.Dataset | None) -> list[ColumnInput]:
    """A row to start from: the training table's means and commonest categories, as far as they are known."""
    columns = {column.name: column for column in dataset.columns} if dataset else {}
    return [ColumnInput(field, _typical(field, columns.get(field.name, pb.Column()))) for field in fields]


def of_frame(fields: Sequence[pb.Field], frame: Frame) -> list[list[ColumnInput]]:
    """A stored table's rows, as they would be typed."""
    stored = {field.name: field for field in frame.fields}
    columns = [[ColumnInput(field, text) for text in _texts(stored[field.name], frame)] for field in fields]
    return [list(entries) for entries in zip(*columns, strict=True)]


def keys(fields: Sequence[pb.Field]) -> list[str]:
    """The names of these columns in a form."""
    return [ColumnInput(field, "").key for field in fields]


def typed(fields: Sequence[pb.Field], form: QueryParams) -> list[ColumnInput]:
    return [ColumnInput(field, form.get(ColumnInput(field, "").key, "")) for field in fields]


def record(entries: Sequence[ColumnInput]) -> dict[str, Any]:
    return {entry.field.name: entry.value for entry in entries}


def at_fault(entries: Sequence[ColumnInput], error: BackpropError | None) -> ColumnInput | None:
    """The entry of the first column that the error is about."""
    if not error:
        return None
    return next((entry for entry in entries if entry.field.name == error.column), None)


def _typical(field: pb.Field, column: pb.Column) -> str:
    if field.levels or field.kind not in NUMBER_KINDS:
        return next(iter([*column.levels, *field.levels]), "")
    if not column.HasField("mean"):
        return ""
    if field.kind == pb.COLUMN_KIND_NUMBER:
        is_whole = column.whole or 1000 <= abs(column.mean) < 1e15
        return str(round(column.mean)) if is_whole else f"{column.mean:.4g}"
    date, _, time = str(np.datetime64(round(column.mean), "s")).partition("T")
    return date if field.kind == pb.COLUMN_KIND_DATE else time


def _texts(field: pb.Field, frame: Frame) -> list[str]:
    words = [""] * frame.row_count
    if has_codes(field) or field.name in frame.texts:
        if has_codes(field):
            codes = frame.codes[:, frame.code_slots[field.name]]
            levels: Sequence[str] = coded_texts(field)
        else:
            codes, levels = frame.texts[field.name]
        words = [levels[code] if code >= 0 else "" for code in codes.tolist()]
    if not has_numbers(field):
        return words
    pairs = zip(frame.values(field.name), words, strict=True)
    return [word if np.isnan(value) else f"{_written(value, field)} {word}".strip() for value, word in pairs]


def _written(value: Any, field: pb.Field) -> str:
    if field.kind == pb.COLUMN_KIND_NUMBER:
        return str(value).removesuffix(".0")
    return value_text(float(value), "date" if field.kind == pb.COLUMN_KIND_DATE else "time")
