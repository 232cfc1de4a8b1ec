"""Where the table lies in the first rows of a text file or a sheet: its titles, header and width."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, quoted
from backpropd.tables.column_names import is_position
from backpropd.tables.formats.raw_table import skip_remedy
from backpropd.tables.parse.dates import parse_date, parse_time
from backpropd.tables.parse.numerals import is_sign, parse_numeral
from backpropd.tables.parse.spelling import MISSING_AMONG_NUMBERS, PADDING, cell_text, clean, loose

HEAD_ROWS = 100
COMMENT = re.compile(r"#( |-|=|#|$)")
OTHER_SEPARATOR = pb.Remedy(condition="if another character separates the cells", option="separator")
_MAX_METADATA_LINES = 8  # lines such as "Exported by,Ann" that are as wide as a narrow table
# The sample that tells which columns hold numbers.
_BODY_ROWS = 6
_BODY_COLUMNS = 64
_YEAR = re.compile(r"(19|20)\d\d")

NumberedRow = tuple[int, Sequence[object]]


class OpenQuoteLine(list[str]):
    """The cells of a line that leaves a quote open, split as if it had no quotes."""


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


@dataclass(frozen=True)
class Layout:
    names: list[str]  # one for each cell of a data row
    has_header: bool
    first_line: int  # no data comes before it
    blank_tail: int
    findings: list[pb.Finding]
    typed: Sequence[int]  # some of the columns that hold numbers, dates or times
    min_cells: int  # a row with fewer is broken, and has not just left off its empty ones
    is_uneven: bool  # whether rows often have another width
    has_comments: bool

    @property
    def starts_with_values(self) -> bool:
        return self.has_comments and 0 in self.typed[:1]

    @cached_property
    def named(self) -> list[int]:
        """The columns that identify a repeated header. Names such as years are left out: they may be data."""
        columns = [column for column, name in enumerate(self.names) if name and not value_type(name)]
        return columns if len(columns) > 1 else []

    def is_header(self, cells: Sequence[object]) -> bool:
        if not self.named or self.named[-1] >= len(cells):
            return False
        return all(str(cells[column]).strip(PADDING) == self.names[column] for column in reversed(self.named))

    def is_comment(self, cells: Sequence[object]) -> bool:
        """Data such as #FF0000 and #N/A also starts with #, so a comment must differ from a row otherwise."""
        if not self.has_comments or not (first := str(cells[0])).startswith("#"):
            return False
        if self.starts_with_values:
            return loose(first) not in MISSING_AMONG_NUMBERS and bool(first.strip("#") or len(cells) == 1)
        return len(cells) != len(self.names) and (first[1:2] in "# " or len(cells) < self.min_cells)

    def can_resize(self, cells: Sequence[object]) -> bool:
        """Whether a row only lacks or adds empty last cells. A word among numbers shows shifted cells."""
        if len(cells) < self.min_cells:
            return False
        typed = (clean(str(cells[column])) for column in self.typed if column < len(cells))
        return self.is_uneven or not any(map(_is_word, typed))


def value_type(text: str) -> str:
    """Which of "number", "date", "time" and "quantity" a clean text is, or "" for a word."""
    numeral = parse_numeral(text)
    if numeral and not numeral.bound and (not numeral.unit or is_sign(numeral.unit)):
        return "number"
    if parse_date(text):
        return "date"
    if parse_time(text) is not None:
        return "time"
    return "quantity" if numeral else ""


def _is_word(text: str) -> bool:
    return text.lower() not in MISSING_AMONG_NUMBERS and not value_type(text)


def find_layout(
    first_rows: Sequence[NumberedRow],
    options: pb.ReadOptions,
    expected: Collection[str],
    *,
    has_comments: bool = False,
) -> Layout:
    """`expected` names the columns that the caller will look for."""
    skipped = set(options.skip_rows)
    rows = [Row(line, [clean(cell_text(cell)) for cell in cells]) for line, cells in first_rows]
    rows = [row for row in rows if row.filled and row.line not in skipped]
    if not rows:
        raise InvalidArgument("the file has no data: it is empty", "data")
    head = _Head(rows, {loose(name) for name in expected if not is_position(name)})
    start = head.start()
    has_header = options.header if options.HasField("header") else head.is_header(start)
    findings: list[pb.Finding] = []
    if has_header:
        names, body, findings = _read_header(head, rows, start)
        first_line = rows[body - 1].line + 1
    else:
        names = [""] * head.width
        start = body = _first_data_row(rows, start)
        first_line = rows[start].line
        if not options.HasField("header"):
            message = f"line {first_line} is data, so columns are known by position, from 0"
            remedy = pb.Remedy(condition="if it has the names", option="header", values=["true"])
            findings.append(pb.Finding(code="no_header", message=message, remedies=[remedy]))
    if start:
        title = quoted(next(filter(None, rows[0].cells)))
        message = f"left out {counted(start, 'line')} above the table, starting with {title}"
        findings.insert(0, pb.Finding(code="title_rows", message=message))

    min_cells, is_uneven = head.row_widths(body, names)
    return Layout(
        names=names,
        has_header=has_header,
        first_line=first_line,
        blank_tail=head.width - 1 - max(head.used, default=0),
        findings=findings,
        typed=list(head.typed),
        min_cells=min_cells,
        is_uneven=is_uneven,
        has_comments=has_comments,
    )


def _read_header(head: "_Head", rows: list[Row], start: int) -> tuple[list[str], int, list[pb.Finding]]:
    """The names, the index of the first row below the header, and the findings about it."""
    findings = []
    names = head.names(start)
    body = start + 1
    if head.is_second_header(body):
        names = head.joined_names(start)
        body += 1
        if head.is_index_name(body):
            names[0] = rows[body].cells[0]
            body += 1
        message = f"took lines {rows[start].line} to {rows[body - 1].line} together for the header"
        findings.append(pb.Finding(code="title_rows", message=message))
    if len(rows) > body + 1 and _is_dashes(rows[body].cells):
        findings.append(pb.Finding(code="title_rows", message=f"left out line {rows[body].line}, of dashes"))
        body += 1
    return names, body, findings


def _first_data_row(rows: list[Row], start: int) -> int:
    """Without a header, short lines above `start` are broken rows, unless comments or lone cells."""
    while start and not _is_comment(rows[start - 1]) and rows[start - 1].filled > 1:
        start -= 1
    return start


def _is_comment(row: Row) -> bool:
    return bool(COMMENT.match(row.cells[0]))


def _is_dashes(cells: list[str]) -> bool:
    """Whether the row underlines the header, or is a row of units in which no column has one."""
    text = "".join(cells)
    return len(text) + len(cells) > 2 and not text.strip("-–—=:")


class _Head:
    """The first rows. `used` has the columns with any cell, and `typed` the value types of some of them."""

    def __init__(self, rows: list[Row], expected: set[str]) -> None:
        self._rows = rows
        self._expected = expected
        uncommented = [row for row in rows if not _is_comment(row)] or rows
        widths = Counter(len(row.cells) for row in uncommented)
        # The commonest width. Lines of one cell count half, since titles and notes are such lines.
        self.width = max(widths, key=lambda width: (widths[width] * min(width, 2), width))
        whole = [row.cells for row in rows if len(row.cells) == self.width]
        self.used = [column for column in range(self.width) if any(cells[column] for cells in whole)]
        body = (whole[1:] or whole)[-_BODY_ROWS:]  # the first may be the header
        half = _BODY_COLUMNS // 2
        self._sampled = sorted({*self.used[:half], *self.used[-half:]})
        types = {column: self._value_types(body, column) for column in self._sampled}
        self.typed = {column: found for column, found in types.items() if found}

    @staticmethod
    def _value_types(body: list[list[str]], column: int) -> set[str]:
        """The value types in a column, if they are at least half of its cells."""
        cells = [cells[column] for cells in body if cells[column].lower() not in MISSING_AMONG_NUMBERS]
        types = list(filter(None, map(value_type, cells)))
        return set(types) if 2 * len(types) >= len(cells) else set()

    def start(self) -> int:
        """The index of the header, or else of the first data row."""
        rows = self._rows
        start = next((index for index in range(len(rows)) if not self._is_title(index)), 0)
        for index in range(start + 1, min(start + _MAX_METADATA_LINES, len(rows) - 1)):
            if (
                rows[index].line > rows[index - 1].line + 1  # a blank line may end a file's metadata
                and 0 < self._word_count(index) == len(self.typed)
                and not self._is_title(index)
                and rows[index].cells != rows[start].cells
                and self._names_expected(index) >= self._names_expected(start)
            ):
                return index
        return start

    def _is_title(self, index: int) -> bool:
        row = self._rows[index]
        if _is_comment(row) and index + 1 < len(self._rows):
            return not self._is_commented_header(index)
        if len(row.cells) < max(self.used, default=0):
            return True
        if row.filled >= len(self.used):
            return False
        if index + 1 == len(self._rows) or (row.filled > 1 and self._names_expected(index)):
            return False
        below = self._rows[index + 1]
        # Names of column groups count as a title, unless the names below need them.
        if self._is_mostly_words(index + 1) and below.filled > row.filled:
            return row.filled == 1 or self._are_names(below.cells)
        if self._fills_gaps_above(index + 1):
            return False
        return 2 * row.filled <= len(self.used)

    def _is_commented_header(self, index: int) -> bool:
        """The last comment may hold the names. A lone # is the comment's mark, or else the first name."""
        row = self._rows[index]
        if _is_comment(self._rows[index + 1]) or self._is_mostly_words(index + 1) or row.filled == 1:
            return False
        name_count = row.filled
        if row.cells[0] == "#":
            is_mark = self._cell(index - 1, 0) == "#" or len(row.cells) > self.width
            if not is_mark:
                return True
            name_count -= 1
        return name_count in (len(self.used), self.width)

    def _is_mostly_words(self, index: int) -> bool:
        return 2 * self._word_count(index) > len(self.typed)

    def _are_names(self, cells: list[str]) -> bool:
        """Whether each column has one of its own. The first may hold row numbers, and have none."""
        names = [cells[column] for column in self.used if column < len(cells)]
        return all(names[1:]) and len(set(names)) == len(self.used)

    def _fills_gaps_above(self, index: int) -> bool:
        """Whether the row has no number, and a name in each gap that groups leave in the row above."""
        gaps = [column for column in self.used if not self._cell(index - 1, column)]
        return (
            1 < len(gaps) < len(self.used) - 1
            and bool(self._word_count(index - 1))
            and all(self._cell(index, column) for column in gaps)
            and all(value_type(self._cell(index, column)) in ("", "quantity") for column in self.typed)
        )

    def is_second_header(self, index: int) -> bool:
        """Whether the row has units or more names: words above columns of values, not repeated below."""
        if index + 2 >= len(self._rows) or len(self._rows[index].cells) != self.width:
            return False
        nonblank = [column for column in self._sampled if self._cell(index, column).strip("-")]
        filled = [column for column in nonblank if column in self.typed]
        if self._fills_gaps_above(index):
            return True
        has_names = self._are_names(self._rows[index - 1].cells)
        # A single word may be an odd cell of data, unless names are lacking or the row has nothing else.
        has_nothing_else = len(filled) == len(nonblank) < len(self.used)
        is_enough = len(filled) >= max(2, len(self.typed) / 2) or has_nothing_else
        return (
            bool(filled)
            and (is_enough or not has_names)
            and all(_is_word(self._cell(index, column)) for column in filled)
            and not any(self._recurs(index, column) for column in (nonblank if has_names else filled))
        )

    def is_index_name(self, index: int) -> bool:
        """Below two rows of names, pandas writes the name of its index in a row of its own."""
        return self._rows[index].filled == 1 and 0 in self.typed and _is_word(self._cell(index, 0))

    def joined_names(self, index: int) -> list[str]:
        """The upper name if it spans one column, or else the upper and the lower name together."""
        upper = self.names(index)
        lower = [self._cell(index + 1, column) for column in range(len(upper))]
        groups = list(accumulate(upper, lambda before, name: str(name or before)))
        sizes = Counter(group for group, name in zip(groups, lower, strict=True) if name)
        return [
            own if not name or (own and sizes[group] == 1) else f"{group} {name}".strip()
            for own, group, name in zip(upper, groups, lower, strict=True)
        ]

    def row_widths(self, body: int, names: list[str]) -> tuple[int, bool]:
        """The fewest cells that a row may have, and whether rows often have another width than the names."""
        width = len(names)
        rows = self._rows[body:]
        while rows and len(rows[-1].cells) < self.width:  # notes, or a row that the head cuts short
            rows.pop()
        uneven = sorted(
            len(row.cells)
            for index, row in enumerate(rows, body)
            if len(row.cells) != width and not self._word_count(index) and not row.cells[0].startswith("#")
            if not any(row.cells[width:])
        )
        needed = 1 + max([0, *self.used, *(column for column, name in enumerate(names) if name)])
        least = min([math.ceil(2 * needed / 3), *uneven[1:2]])
        return least, len(uneven) > max(1, len(rows) // 10)

    def _cell(self, index: int, column: int) -> str:
        cells = self._rows[index].cells
        return cells[column] if column < len(cells) else ""

    def _word_count(self, index: int) -> int:
        """How many of the row's cells are unlike the numbers or dates below them."""
        cells = ((self._cell(index, column), types) for column, types in self.typed.items())
        return sum(
            c.lower() not in MISSING_AMONG_NUMBERS and value_type(c) not in types for c, types in cells
        )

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
        words = self._word_count(index)
        is_upper = self._rows[index].filled < len(self.used) and self.is_second_header(index + 1)
        if self._names_expected(index) or self._is_mostly_words(index) or is_upper:
            return True
        # Consecutive years, or the 0, 1, 2 that pandas writes above an array.
        numbers = [int(cell) for cell in self._rows[index].cells if is_position(cell)]
        counts_up = len(numbers) >= 3 and all(after == before + 1 for before, after in pairwise(numbers))
        if (
            counts_up
            and (numbers[0] == 0 or 1500 <= numbers[0] < 2200)
            and not self._is_like_rows_below(index, numbers)
        ):
            return True
        recurring = sum(self._recurs(index, column) for column in self._sampled if column not in self.typed)
        if self.typed:
            return bool(words or self._has_years(index)) and not recurring
        return 3 * recurring <= len(self._sampled)

    def _has_years(self, index: int) -> bool:
        """Whether a different year stands above each column of numbers, and hardly any below."""
        years = {self._cell(index, column) for column in self.typed}
        below = [
            self._cell(row, column) for row in range(index + 1, len(self._rows)) for column in self.typed
        ]
        return (
            len(years) == len(self.typed) < len(self.used)
            and all(map(_YEAR.fullmatch, years))
            and 20 * sum(len(cell) == 4 and cell.isdigit() for cell in below) < len(below) - 2
        )

    def _is_like_rows_below(self, index: int, numbers: list[int]) -> bool:
        """Whether a narrow row such as 0, 1, 2 is like the small whole numbers below it."""
        below = [
            self._cell(after, column) for after in range(index + 1, len(self._rows)) for column in self.typed
        ]
        return numbers in ([0, 1, 2], [0, 1, 2, 3]) and all(map(is_position, below))

    def names(self, index: int) -> list[str]:
        line, names = self._rows[index]
        if names[0] == "#" and len(names) == self.width + 1 and names[-1]:  # as np.savetxt writes them
            return names[1:]
        below = [row.cells for row in self._rows[index + 1 :] if len(row.cells) == self.width]
        needed = max(self.used, default=0) + 1
        if len(names) >= needed and not any(names[self.width :]):
            return (names + [""] * self.width)[: self.width]
        if len(names) > self.width and any(len(row.cells) >= len(names) for row in self._rows[index + 1 :]):
            return names  # most rows leave off their empty last cells
        row_names = [cells[0] for cells in below]
        are_labels = all(is_position(name) or not value_type(name) for name in row_names)
        if len(names) == self.width - 1 > 1 and len(set(row_names)) == len(row_names) > 1 and are_labels:
            return ["", *names]  # as R writes them
        raise InvalidArgument(
            f"the header on line {line} has {counted(len(names), 'name')}, but the rows below it have "
            f"{counted(self.width, 'cell')}",
            "data",
            [OTHER_SEPARATOR, skip_remedy(line, "to read the table without its header")],
        )
