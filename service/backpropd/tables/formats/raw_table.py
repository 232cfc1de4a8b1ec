"""What every format is read into: named columns, a block of rows at a time, with no meaning yet."""

import errno
from bisect import insort
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import BackpropError, InvalidArgument
from backprop.text import counted, printable, quoted, shorten
from backprop.wire import Array
from backpropd.config.limits import MIB, Limits
from backpropd.tables.parse.pieces import Block
from backpropd.tables.parse.spelling import loose

BLOCK_ROWS = 20_000
BLOCK_CELLS = 2_000_000  # where each is a Python object
_CELL_BYTES = 4
_MAX_CHOICES = 24  # an error carries them in its trailers
_LONGEST_CHOICE = 64
_MIN_ROW_BYTES = 64
_TEXT_BYTES = 64  # that a Python text takes beside its characters
_MAX_BAD_BYTES = 256 * MIB


class BadLine(NamedTuple):
    """A line that should be a row, but cannot be split into the table's columns."""

    line: int
    cells: Sequence[str]
    problem: str  # such as "has 3 cells"

    @property
    def size(self) -> int:
        return _TEXT_BYTES * (2 + len(self.cells)) + sum(map(len, self.cells))


@dataclass
class RawTable:
    names: list[str]  # "" for a column without one
    blocks: Generator[Block, None, None] = field(init=False)
    has_header: bool = True
    blank_tail: int = 0  # how many of the last columns are empty in the first rows
    separator: str = ""
    declared_categories: Sequence[int] = ()  # the columns that the file itself calls categories
    counts_from_1904: bool = False  # whether a workbook's day numbers do
    findings: list[pb.Finding] = field(default_factory=list)
    # For each block of a file with lines: the rows at which a run of lines starts, and those lines.
    runs: list[tuple[Array, Array]] = field(default_factory=list)
    max_rows: int = 0  # if the file tells it before it is read
    types: dict[str, str] = field(default_factory=dict)  # by name: see `TableReport.kept_types`
    sets_lines_aside: bool = False  # whether a bad line goes to `bad_lines`, where it would refuse the file
    bad_lines: deque[BadLine] = field(default_factory=deque)  # in order, each before the rows below it
    _bad_bytes: int = 0

    def set_aside(self, bad: BadLine) -> None:
        """Lines wait until a row follows them, so a long run of them must not fill the memory."""
        self._bad_bytes += bad.size
        insort(self.bad_lines, bad)
        if self._bad_bytes > _MAX_BAD_BYTES:
            first = self.bad_lines[0]
            problem = f"{len(self.bad_lines):,} lines close together cannot be read"
            raise InvalidArgument(f"{problem}. Line {first.line} {first.problem}", "data")

    def next_bad_line(self) -> BadLine:
        bad = self.bad_lines.popleft()
        self._bad_bytes -= bad.size
        return bad

    def record_lines(self, first_row: int, lines: Array) -> None:
        """Notes the lines of the next rows."""
        starts = np.flatnonzero(np.diff(lines, prepend=-1) != 1)
        self.runs.append((starts + first_row, lines[starts]))

    def lines_of(self, rows: Array) -> Array:
        """`line_of` for rows in order, with 0 for no line."""
        found = np.zeros(len(rows), np.int64)
        end = len(rows)
        for firsts, lines in reversed(self.runs):
            start = int(np.searchsorted(rows[:end], firsts[0]))
            runs = np.searchsorted(firsts, rows[start:end], "right") - 1
            found[start:end] = lines[runs] + rows[start:end] - firsts[runs]
            if not (end := start):
                break
        return found

    def line_of(self, row: int) -> int | None:
        """The file's line, from 1, for a data row, from 0."""
        return int(self.lines_of(np.array([row]))[0]) or None

    def place(self, row: int, column: str) -> str:
        line = self.line_of(row)
        on_line = f" (line {line})" if line else ""
        return f"row {row + 1}{on_line}, column {quoted(column)}"


def check_size(limits: Limits, rows: int, columns: int) -> None:
    """Checks the size of the table in memory, which may be far more than that of its file."""
    size = rows * max(_CELL_BYTES * columns, _MIN_ROW_BYTES)
    limits.check("upload_bytes", size, f"bytes in {counted(rows, 'row')} of {counted(columns, 'column')}")


def choose_part(names: Sequence[str], wanted: str, noun: str) -> int:
    """The sheet, array or archived file that the option `sheet` names."""
    for spelling in (str, loose, lambda name: loose(name.rpartition("/")[2])):
        if spelling(wanted) in (spelled := list(map(spelling, names))):
            return spelled.index(spelling(wanted))
    raise InvalidArgument(f"no {noun} named {quoted(wanted)}; there are {quoted(*names)}", "options.sheet")


def part_remedy(condition: str, names: Sequence[str]) -> pb.Remedy:
    """Offers the first few sheets, arrays or archived files."""
    choices = [name for name in names[:_MAX_CHOICES] if len(name) <= _LONGEST_CHOICE]
    return pb.Remedy(condition=condition, option="sheet", choices=choices)


def skip_remedy(line: int, condition: str = "to leave the line out") -> pb.Remedy:
    return pb.Remedy(condition=condition, option="skip_rows", values=[str(line)])


def unreadable(what: str, cause: str) -> InvalidArgument:
    return InvalidArgument(f"the file cannot be read as {what}: {printable(shorten(cause, 160))}", "data")


@contextmanager
def parsing(what: str) -> Iterator[None]:
    """Reports whatever a parser raises as a fault of the file, except for errors of our own disk."""
    try:
        yield
    except BackpropError:
        raise
    except RecursionError:
        raise unreadable(what, "it nests too deeply") from None
    except Exception as error:
        # EINVAL comes from seeking to a bad offset that the file gave.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise unreadable(what, str(error)) from None
