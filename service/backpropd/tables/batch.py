"""New rows as a model takes them, and their findings over all the batches of a call."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.text import counted, quoted
from backprop.wire import Array
from backpropd.tables.frame import UNSEEN, Frame
from backpropd.tables.parse.field_reader import FieldReader, Values
from backpropd.tables.parse.pieces import length, text_at
from backpropd.tables.row_major import side_by_side


class Unseen(NamedTuple):
    column: str
    rows: int
    first_text: str
    first_row: int  # from 1

    def finding(self) -> pb.Finding:
        message = (
            f"column {quoted(self.column)} has a category that training never saw in "
            f"{counted(self.rows, 'row')}, such as {quoted(self.first_text)} in row {self.first_row}"
        )
        return pb.Finding(code="unseen_category", message=message, columns=[self.column])


class Batch(NamedTuple):
    inputs: Frame  # its fields are the signature's inputs
    targets: list[Array]  # if labelled: int32 codes for a field with levels, or else float64
    kept: list[pb.Series]
    findings: list[pb.Finding]  # of these rows alone
    unseen: Sequence[Unseen] = ()  # the counts in the findings about unseen categories
    written: Mapping[str, list[str]] = {}  # if they were asked for: see `written.py`
    report: pb.TableReport | None = None  # a batch that has one has no rows

    @classmethod
    def of_report(cls, report: pb.TableReport) -> "Batch":
        return cls(Frame([], np.zeros((0, 0)), np.zeros((0, 0), np.int32)), [], [], [], report=report)


def batch_of(readers: Sequence[FieldReader], columns: Sequence[Values], row_numbers: range | Array) -> Batch:
    """`columns` has the inputs, and then perhaps the targets. Findings name rows by `row_numbers`."""
    fields = []
    numbers = []
    codes = []
    texts = {}
    targets = []
    unseen = []
    for reader, values in zip(readers, columns, strict=False):
        field = reader.field
        if values.codes is not None and not reader.texts:
            new = np.flatnonzero(values.codes == UNSEEN)
            if new.size:
                row = int(new[0])
                unseen.append(
                    Unseen(field.name, len(new), text_at(values.source, row), int(row_numbers[row]))
                )
        if reader.is_target:
            targets.append(np.asarray(values.numbers, np.float64) if values.codes is None else values.codes)
            continue
        fields.append(field)
        if values.numbers is not None:
            numbers.append(values.numbers)
        if values.codes is not None and reader.codes:
            codes.append(values.codes)
        if values.texts is not None:
            texts[field.name] = values.texts
    rows = length(columns[0].source) if columns else 0
    dtype = np.float32 if all(vector.dtype == np.float32 for vector in numbers) else np.float64
    inputs = Frame(fields, side_by_side(numbers, rows, dtype), side_by_side(codes, rows, np.int32), texts)
    findings = [each.finding() for each in unseen]
    findings += [found for values in columns for found in values.findings]
    return Batch(inputs, targets, [], findings, unseen)


class FindingTotals:
    """Running totals over a call's batches. A finding replaces one with the same code and columns."""

    def __init__(self) -> None:
        self._unseen: dict[str, Unseen] = {}
        self._findings: dict[tuple[str, ...], pb.Finding] = {}

    def add(self, batch: Batch) -> list[pb.Finding]:
        """The batch's findings, as running totals."""
        if not batch.findings:
            return []
        for new in batch.unseen:
            old = self._unseen.get(new.column)
            self._unseen[new.column] = old._replace(rows=old.rows + new.rows) if old else new
        totals = [self._unseen[new.column].finding() for new in batch.unseen]
        latest = {
            (found.code, *found.columns, *_subject(found)): found for found in [*batch.findings, *totals]
        }
        self._findings |= latest
        return list(latest.values())

    @property
    def findings(self) -> list[pb.Finding]:
        return list(self._findings.values())


def _subject(finding: pb.Finding) -> list[str]:
    """Two findings about a file's lines may share a code."""
    return [] if finding.columns else [finding.message]
