"""Where the table lies in the first rows of a text file or a sheet: its titles, header and width."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.tables.column_names import is_position
from backpropd.tables.infer.kinds import is_value
from backpropd.tables.parse.spelling import MISSING_AMONG_NUMBERS, cell_text, clean, counted, loose, quoted

HEAD_ROWS = 100
_MOST_DETAILS = 8  # lines such as "Exported by,Ann" that are as wide as a narrow table
_BODY_ROWS, _BODY_COLUMNS = 6, 64  # enough to tell which columns hold numbers


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


class Layout(NamedTuple):
    names: list[str]  # one for each cell of a data row
    has_header: bool
    first_line: int  # no data comes before it
    blank_tail: int
    findings: list[pb.Finding]


def find_layout(
    head: Sequence[Sequence[object]], options: pb.ReadOptions, expected: Collection[str]
) -> Layout:
    """`head` has a row for each of the first lines. `expected` names the columns that are wanted."""
    skipped = set(options.skip_rows)
    rows = [Row(line, [clean(cell_text(cell)) for cell in cells]) for line, cells in enumerate(head, 1)]
    rows = [row for row in rows if row.filled and row.line not in skipped]
    if not rows:
        raise InvalidArgument("the file has no data: it is empty", "data")
    shape = _Shape(rows, {loose(name) for name in expected if not is_position(name)})
    start = shape.start()
    has_header = options.header if options.HasField("header") else shape.is_header(start)
    if not has_header:  # without a header below it, a short line may be a broken row or a broken header
        while start and (rows[start - 1].filled > 1 or is_value(max(rows[start - 1].cells))):
            start -= 1

    findings = []
    if start:
        title = quoted(next(filter(None, rows[0].cells)))
        message = f"left out {counted(start, 'line')} above the table, starting with {title}"
        findings.append(pb.Finding(code="title_rows", message=message))
    blank_tail = shape.width - 1 - max(shape.used, default=0)
    if has_header:
        last = rows[start]
        if len(rows) > start + 2 and _is_rule(rows[start + 1].cells):
            last = rows[start + 1]
            findings.append(pb.Finding(code="title_rows", message=f"left out line {last.line}, of dashes"))
        return Layout(shape.names(start), True, last.line + 1, blank_tail, findings)
    if not options.HasField("header"):
        message = (
            f"line {rows[start].line} is data, so columns are known by position, from 0 (or pass --header)"
        )
        findings.append(pb.Finding(code="no_header", message=message))
    return Layout([""] * shape.width, False, rows[start].line, blank_tail, findings)


def ragged(line: int, cells: int, width: int, text: str) -> InvalidArgument:
    return InvalidArgument(
        f"line {line} has {counted(cells, 'cell')}, but the table has {counted(width, 'column')}: "
        f"{quoted(text)}; correct it, leave it out with --skip-rows {line}, or give --separator",
        "data",
    )


def _is_rule(cells: list[str]) -> bool:
    """A line under the header, or a row of units where there are none."""
    text = "".join(cells)
    return len(text) + len(cells) > 2 and not text.strip("-–—=:")


class _Shape:
    def __init__(self, rows: list[Row], expected: set[str]) -> None:
        self._rows, self._expected = rows, expected
        widths = Counter(len(row.cells) for row in rows)
        self.width = max(widths, key=lambda width: (widths[width] * min(width, 2), width))
        whole = [row.cells for row in rows if len(row.cells) == self.width]
        self.used = [column for column in range(self.width) if any(cells[column] for cells in whole)]
        body = whole[len(whole) > 1 :][-_BODY_ROWS:]
        half = _BODY_COLUMNS // 2
        self._sampled = sorted({*self.used[:half], *self.used[-half:]})
        self._typed = [column for column in self._sampled if self._holds_values(body, column)]

    @staticmethod
    def _holds_values(body: list[list[str]], column: int) -> bool:
        cells = [cells[column] for cells in body if cells[column].lower() not in MISSING_AMONG_NUMBERS]
        return bool(cells) and 2 * sum(map(is_value, cells)) >= len(cells)

    def start(self) -> int:
        """The index of the header, or else of the first data row."""
        rows = self._rows
        start = next((index for index in range(len(rows)) if not self._is_title(index)), 0)
        for index in range(start + 1, min(start + _MOST_DETAILS, len(rows) - 1)):
            if rows[index].line > rows[index - 1].line + 1:  # the first blank line may end a file's details
                is_table = 0 < self._words(index) == len(self._typed) and not self._is_title(index)
                return index if is_table and not self._names_expected(start) else start
        return start

    def _is_title(self, index: int) -> bool:
        row = self._rows[index]
        if row.cells[0].startswith("# ") and index + 1 < len(self._rows):
            return bool(self._words(index + 1)) or self._cell(index + 1, 0).startswith("#") or row.filled == 1
        if len(row.cells) < self.width - 1:
            return True
        if row.filled >= len(self.used):
            return False
        if index + 1 == len(self._rows) or (row.filled > 1 and self._names_expected(index)):
            return False
        if self._words(index + 1) and self._rows[index + 1].filled > row.filled:  # names of groups
            return True
        return 2 * row.filled <= len(self.used) and (len(self.used) > 2 or bool(row.cells[0]))

    def _cell(self, index: int, column: int) -> str:
        cells = self._rows[index].cells
        return cells[column] if column < len(cells) else ""

    def _words(self, index: int) -> int:
        """How many of the row's cells are words above a column of numbers or dates."""
        cells = (self._cell(index, column) for column in self._typed)
        return sum(cell.lower() not in MISSING_AMONG_NUMBERS and not is_value(cell) for cell in cells)

    def _recurs(self, index: int, column: int) -> bool:
        cell = self._cell(index, column)
        return bool(cell) and any(
            self._cell(below, column) == cell for below in range(index + 1, len(self._rows))
        )

    def _names_expected(self, index: int) -> bool:
        return any(
            loose(cell) in self._expected and not self._recurs(index, column)
            for column, cell in enumerate(self._rows[index].cells)
        )

    def is_header(self, index: int) -> bool:
        words = self._words(index)
        if self._names_expected(index) or 2 * words > len(self._typed):
            return True
        # Years, or the 0, 1, 2 that pandas writes above an array.
        numbers = [int(cell) for cell in self._rows[index].cells if is_position(cell)]
        counts_up = len(numbers) >= 3 and all(after == before + 1 for before, after in pairwise(numbers))
        if (
            counts_up
            and (numbers[0] == 0 or 1800 < numbers[0] < 2200)
            and not self._counts_on(index, numbers)
        ):
            return True
        recurring = sum(self._recurs(index, column) for column in self._sampled if column not in self._typed)
        if self._typed:
            return bool(words) and not recurring
        return 3 * recurring <= len(self._sampled)

    def _counts_on(self, index: int, numbers: list[int]) -> bool:
        """Whether a narrow row such as 0, 1, 2 is like the small whole numbers below it."""
        below = [
            self._cell(after, column) for after in range(index + 1, len(self._rows)) for column in self._typed
        ]
        return numbers in ([0, 1, 2], [0, 1, 2, 3]) and all(map(is_position, below))

    def names(self, index: int) -> list[str]:
        line, names = self._rows[index]
        below = [row.cells for row in self._rows[index + 1 :] if len(row.cells) == self.width]
        needed = max(self.used, default=0) + 1
        if len(names) >= needed and not any(names[self.width :]):
            return (names + [""] * self.width)[: self.width]
        row_names = [cells[0] for cells in below]
        are_labels = all(is_position(name) or not is_value(name) for name in row_names)
        if len(names) == self.width - 1 > 1 and len(set(row_names)) == len(row_names) > 1 and are_labels:
            return ["", *names]  # as R writes them
        raise InvalidArgument(
            f"the header on line {line} has {counted(len(names), 'name')}, but the rows below it have "
            f"{counted(self.width, 'cell')}; correct it, or give --separator or --skip-rows",
            "data",
        )
