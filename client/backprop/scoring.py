"""Predictions for a whole table: as a stream, with its rejected rows set aside, and into a file."""

import os
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import ExitStack, aclosing
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from backprop import v1 as pb
from backprop.answer_table import AnswerTable, Column
from backprop.calls.link import Link
from backprop.data import urls
from backprop.data.sources import Data, OnProgress, Source, messages
from backprop.errors import InvalidArgument
from backprop.keywords import AnswerOptions, ColumnName, PredictOptions
from backprop.options import build, check_names, read_options
from backprop.prediction import Place, Prediction
from backprop.resource import Name
from backprop.table_files import TableFile, table_file
from backprop.views import Finding, View, plain
from backprop.wire import Array


class RejectedRow(View):
    row: int
    line: int
    column: str
    reason: str
    cells: list[str]


Rejects = str | os.PathLike[str] | list[RejectedRow]  # a .csv or .parquet file to write, or a list to add to

_REJECT_COLUMNS = ("rejected_row", "rejected_line", "rejected_reason")


@dataclass(frozen=True)
class ScoredTable:
    """What `predict_to_file` did."""

    version: str
    row_count: int  # of those that were answered
    rejected_count: int
    findings: list[Finding]
    notes: list[str]  # for people: the version, any threshold, and what the reasons measure

    def to_dict(self) -> dict[str, Any]:
        return {name: plain(value) for name, value in vars(self).items()}


def check_destinations(rows: Data, **destinations: Any) -> None:
    """No file that is written may replace the table, or the other one."""
    taken = {_identity(rows): "the table"} if isinstance(rows, str | os.PathLike) else {}
    for field, path in destinations.items():
        if isinstance(path, str | os.PathLike):
            if (identity := _identity(path)) in taken:
                raise InvalidArgument(f"{field} would replace {taken[identity]}: {urls.shown(path)!r}", field)
            taken[identity] = field
        elif field == "output" or not isinstance(path, list | None):
            raise InvalidArgument(f"{field} must be a path or a URL, not {type(path).__name__}", field)


def _identity(path: str | os.PathLike[str]) -> str:
    return urls.shown(path) if urls.is_url(path) else os.path.realpath(os.path.expanduser(path))  # noqa: PTH111


async def stream_predictions(
    link: Link,
    model: Name,
    source: Source,
    keep: Sequence[ColumnName],
    on_progress: OnProgress | None,
    rejects: Rejects | None,
    options: Mapping[str, Any],
) -> AsyncGenerator[Prediction, None]:
    """A file of `rejects` appears when the stream has ended, even if it has no rows."""
    check_names(options, PredictOptions)
    answer_options = {name: options.get(name) for name in AnswerOptions.__annotations__}
    first = build(
        pb.StreamPredictRequest, model=model, keep=keep, options=read_options(options), **answer_options
    )
    first.report = True
    first.reject_rows = rejects is not None
    replies = link.stream(
        type(first),
        lambda: messages(first, source, on_progress),
        pb.Prediction,
        repeatable=source.is_repeatable,
    )
    with ExitStack() as files:
        file = None
        if isinstance(rejects, str | os.PathLike):
            file = files.enter_context(table_file(rejects, "rejects"))
        reports = _Reports(file, rejects if isinstance(rejects, list) else None)
        async with aclosing(replies):
            async for reply in replies:
                if reply.HasField("report"):
                    reports.add(reply.report)
                else:
                    yield Prediction([reply], reports.place_of(reply))
        if file:
            file.add(_reject_columns(reports.table.columns, []))  # the header, if no row was rejected
            await link.transport.run_blocking(file.publish)


class _Reports:
    """Passes rejected rows on, and numbers the answered ones around them."""

    def __init__(self, file: TableFile | None, listed: list[RejectedRow] | None) -> None:
        self._file = file
        self._listed = listed
        self.table = pb.TableReport()
        self._next_row = 1
        self._ahead: list[Array] = []  # the numbers of rejected rows that no answer has passed yet
        self._rejected_count = 0

    def add(self, report: pb.TableReport) -> None:
        if not report.rejected:
            self.table = report
            return
        self._ahead.append(np.array([rejected.row for rejected in report.rejected]))
        self._rejected_count += len(report.rejected)
        if self._listed is not None:
            self._listed += map(RejectedRow, report.rejected)
        if self._file:
            self._file.add(_reject_columns(self.table.columns, report.rejected))

    def place_of(self, reply: pb.Prediction) -> Place:
        count = reply.targets[0].values.shape[0]
        numbers = np.arange(self._next_row, self._next_row + count)
        if self._ahead:
            ahead = np.concatenate(self._ahead)
            # A rejected row moves back every answer from the one that would have had its number.
            numbers += np.searchsorted(ahead - np.arange(len(ahead)), numbers, "right")
        self._next_row = int(numbers.max(initial=self._next_row - 1)) + 1
        self._ahead = [rest for each in self._ahead if len(rest := each[each >= self._next_row])]
        return Place(numbers, self._rejected_count, self.table.max_row_count or None, self.table.kept_types)


def _reject_columns(names: Sequence[str], rejected: Sequence[pb.RejectedRow]) -> list[Column]:
    """The table's own columns follow, so that the file can be mended and sent again."""
    row, line, reason = _REJECT_COLUMNS
    columns = [
        Column(row, np.array([each.row for each in rejected], np.int64)),
        Column(line, [str(each.line or "") for each in rejected], text_type="int64"),
        Column(reason, [each.reason for each in rejected]),
    ]
    last = len(names) - 1
    # The surplus cells of a line that is too wide share the last column.
    rows = [
        [*each.cells[:last], ",".join(each.cells[last:])] if each.cells[last:] else each.cells
        for each in rejected
    ]
    for name, *cells in zip_longest(names, *rows, fillvalue=""):
        if name not in _REJECT_COLUMNS:
            columns.append(Column(name, cells))
    return columns


async def write_answers(
    link: Link,
    parts: AsyncGenerator[Prediction, None],
    table: AnswerTable,
    output: str | os.PathLike[str],
    on_rows: OnProgress | None,
) -> ScoredTable:
    async with aclosing(parts):
        with table_file(output, "output") as file:

            def add(part: Prediction) -> None:
                file.add(table.columns(part))

            async for part in parts:
                await link.transport.run_blocking(partial(add, part))
                if on_rows:
                    on_rows(int(part.row_numbers.max(initial=0)), part.place.max_row_count)
            await link.transport.run_blocking(file.publish)
    return ScoredTable(
        table.version, table.row_count, table.rejected_count, table.findings, list(table.legend())
    )
