"""A graph's inputs, as the two blocks of a frame."""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy

import numpy as np

from backprop import v1 as pb
from backpropd.model.onnx.graph import Graph, Value
from backpropd.model.signature import MATRIX, matrix_columns
from backpropd.tables.frame import MISSING, UNSEEN, Fields, coded_texts, has_codes, has_numbers


class Columns:
    numbers: Value  # float64 [rows, number fields], if there are any
    codes: Value  # int64 [rows, code fields], if there are any

    def __init__(self, graph: Graph, signature: pb.Signature) -> None:
        self.graph = graph
        numbers = []
        codes = []
        self._fields = Fields(signature.inputs)
        places = {name: place for place, name in enumerate(matrix_columns(signature))}
        if places:
            matrix = graph.input(MATRIX, np.float64, len(places))
            numbers.append(matrix.columns([places[field.name] for field in signature.inputs]))
        for field in signature.inputs:
            if has_numbers(field) and not places:
                numbers.append(graph.Unsqueeze(graph.input(field.name, np.float64), [1]))
            if has_codes(field):
                codes.append(graph.Unsqueeze(self._codes(field), [1]))
        if numbers:
            fields = list(filter(has_numbers, signature.inputs))
            self.numbers = self._without_markers(graph.side_by_side(numbers), fields)
        if codes:
            self.codes = graph.side_by_side(codes)

    def only(self, fields: Sequence[pb.Field]) -> "Columns":
        """The same inputs, as a model that takes just some of them sees them."""
        fewer = copy(self)
        names = {field.name for field in fields}
        if slots := [slot for name, slot in self._fields.number_slots.items() if name in names]:
            fewer.numbers = self.numbers.columns(slots)
        if slots := [slot for name, slot in self._fields.code_slots.items() if name in names]:
            fewer.codes = self.codes.columns(slots)
        fewer._fields = Fields.of(fields)
        return fewer

    def with_numbers(self, added: Value, fields: Sequence[pb.Field]) -> "Columns":
        """With more number columns, which are the last of `fields`."""
        more = copy(self)
        more.numbers = self.graph.side_by_side([self.numbers, added])
        more._fields = Fields.of(fields)
        return more

    def replacing(self, slot: int, column: Value) -> "Columns":
        """With other values, [rows, 1], in one number column."""
        changed = copy(self)
        is_replaced = np.arange(len(self._fields.number_slots)) == slot
        changed.numbers = self.graph.Where(is_replaced, column, self.numbers, dtype=np.float64)
        return changed

    def _codes(self, field: pb.Field) -> Value:
        table = {text: code for code, text in enumerate(coded_texts(field))}
        table |= dict.fromkeys(["", *field.missing], MISSING)
        return self.graph.LabelEncoder(
            self.graph.input(f"{field.name}_remainder" if has_numbers(field) else field.name, object),
            domain="ai.onnx.ml",
            keys_strings=list(table),
            values_int64s=list(table.values()),
            default_int64=UNSEEN,
            dtype=np.int64,
        )

    def _without_markers(self, x: Value, fields: list[pb.Field]) -> Value:
        """Numbers that training was told mean a missing value, such as -999, become NaN."""
        markers = [_numbers_among(field) for field in fields]
        for turn in range(max(map(len, markers))):
            row = np.array([own[turn] if turn < len(own) else np.nan for own in markers])
            x = self.graph.Where(self.graph.Equal(x, row, dtype=bool), np.array(np.nan), x, dtype=x.dtype)
        return x


def _numbers_among(field: pb.Field) -> list[float]:
    numbers = []
    for marker in field.missing:
        with suppress(ValueError):
            numbers.append(float(marker.replace(",", "." if field.decimal_comma else "")))
    return numbers
