"""The lines below a header, in a text file or a sheet. Each is data, or is left out with a finding."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, quoted
from backprop.wire import Array
from backpropd.config.cancellation import check_cancelled
from backpropd.tables.formats.header import OTHER_SEPARATOR, Layout, NumberedRow, OpenQuoteLine, value_type
from backpropd.tables.formats.raw_table import BadLine, RawTable, skip_remedy
from backpropd.tables.parse.pieces import Block, Piece, as_texts, length, sliced, text_at
from backpropd.tables.parse.spelling import TOTAL, cell_text, clean, loose

_LABEL_COLUMNS = 3  # in which a row of totals has its label
_MAX_NOTES = 50  # lines below a table
_MAX_RAGGED = 100  # more show that the table was misread, so skipping them is not advised


@dataclass
class IrregularLines:
    """The lines that are not plain rows, by number."""

    ragged: list[NumberedRow] = field(default_factory=list)  # of the wrong width, or with an open quote
    resized: list[NumberedRow] = field(default_factory=list)  # rows once empty cells are added or taken off
    comments: list[int] = field(default_factory=list)
    headers: list[int] = field(default_factory=list)  # as where files were joined
    blank: int = 0


class Lines(NamedTuple):
    """Some of a file's lines."""

    numbers: Array  # of those that are rows
    select: Callable[[Array | None], Block]  # the columns of some of the rows, by index, or of all
    irregular: IrregularLines


def classify_lines(rows: Iterable[NumberedRow], layout: Layout) -> tuple[list[NumberedRow], IrregularLines]:
    """The lines that are data, each as wide as the table, and what the others are."""
    width = len(layout.names)
    data = []
    irregular = IrregularLines()
    for row in rows:
        number, cells = row
        if _is_blank(cells):
            irregular.blank += 1
        elif layout.is_comment(cells):
            irregular.comments.append(number)
        elif type(cells) is OpenQuoteLine:
            irregular.ragged.append(row)
        elif layout.is_header(cells):
            irregular.headers.append(number)
        elif len(cells) == width:
            data.append(row)
        elif _is_blank(cells[width:]) and layout.can_resize(cells):
            data.append((number, [*cells[:width], *[""] * (width - len(cells))]))
            irregular.resized.append(row)
        else:
            irregular.ragged.append(row)
    return data, irregular


def lines_of_rows(rows: Iterable[NumberedRow], layout: Layout, piece: Callable[[Any], Piece]) -> Lines:
    """For parsers that give a row of Python values for each line."""
    data, irregular = classify_lines(rows, layout)

    def select(kept: Array | None) -> Block:
        chosen = data if kept is None else [data[index] for index in kept]
        return [piece(column) for column in zip(*(cells for _, cells in chosen), strict=True)]

    return Lines(np.array([number for number, _ in data], np.int64), select, irregular)


def _is_blank(cells: Iterable[object]) -> bool:
    return not any(clean(cell_text(cell)) for cell in cells)


def grid_table(
    layout: Layout, read: Callable[[], Iterable[Lines]], options: pb.ReadOptions, comment_mark: str = "#"
) -> RawTable:
    """`read` starts at the layout's first line each time that it is called."""
    table = RawTable(layout.names, layout.has_header, layout.blank_tail, findings=layout.findings)
    table.blocks = _Body(table, layout, options, comment_mark).blocks(read)
    return table


@dataclass
class _LineCount:
    """The lines that one finding reports. The message has a {} for their count."""

    code: str
    message: str
    noun: str = "line"
    count: int = 0
    first: int = 0

    def add(self, lines: Sequence[int]) -> None:
        self.count += len(lines)
        self.first = self.first or min(lines, default=0)

    def finding(self) -> pb.Finding:
        what = self.message.format(counted(self.count, self.noun))
        where = "the first on line" if self.count > 1 else "on line"
        return pb.Finding(code=self.code, message=f"{what}, {where} {self.first}")


class _Body:
    """One pass over the lines. It gives the table its line numbers and, at the end, its findings."""

    def __init__(self, table: RawTable, layout: Layout, options: pb.ReadOptions, comment_mark: str) -> None:
        self._table = table
        self._layout = layout
        self._options = options
        self._width = len(table.names)
        self._skipped: set[int] = set()
        self._row_count = 0
        self._blank_count = 0
        self._ragged: list[NumberedRow] = []  # which are allowed only as notes below the table
        self._last_resized: NumberedRow = 0, ()
        self._comments = _LineCount("comment_rows", f"left out {{}} starting with {comment_mark}")
        self._headers = _LineCount("repeated_header", "left out {} of headers among the rows")
        self._resized = _LineCount("uneven_rows", "took {} to lack or add empty last cells", "row")
        self._notes = _LineCount("note_rows", "left out {} of notes below the table")

    def blocks(self, read: Callable[[], Iterable[Lines]]) -> Generator[Block, None, None]:
        self._skipped = _skipped_lines(read, self._options)
        last_block: Block = ()  # held back, since it may end in notes or totals
        batches = iter(read())
        for lines in batches:
            check_cancelled()
            titles = _section_titles(lines, self._layout)
            self._count_irregular(lines.irregular, titles)
            left_out = self._skipped.union(titles)
            kept = np.flatnonzero(~np.isin(lines.numbers, list(left_out))) if left_out else None
            numbers = lines.numbers if kept is None else lines.numbers[kept]
            self._ragged += _ragged_rows(lines, left_out)
            self._settle_ragged(numbers, batches)
            if len(numbers):
                self._table.record_lines(self._row_count, numbers)
                self._row_count += len(numbers)
                if last_block:
                    yield last_block
                last_block = lines.select(kept)
        last_block = self._without_totals(self._without_notes(self._without_truncated(last_block)))
        self._add_findings()
        if last_block:
            yield last_block

    def _count_irregular(self, irregular: IrregularLines, titles: list[int]) -> None:
        skipped = self._skipped
        self._blank_count += irregular.blank
        self._comments.add([number for number in irregular.comments if number not in skipped])
        self._headers.add([number for number in (*titles, *irregular.headers) if number not in skipped])
        if resized := [row for row in irregular.resized if row[0] not in skipped]:
            self._resized.add([number for number, _ in resized])
            self._last_resized = resized[-1]

    def _settle_ragged(self, numbers: Array, later_batches: Iterator[Lines]) -> None:
        """Keeps only those that may be notes below the table. `numbers` are the lines of the latest rows."""
        ragged = self._ragged
        below = [row for row in ragged if not len(numbers) or row[0] > numbers[-1]]
        are_notes = len(below) <= _MAX_NOTES and all(_is_note(cells, self._width) for _, cells in below)
        self._ragged = below if are_notes else []
        bad = ragged[: len(ragged) - len(self._ragged)]
        if bad and not self._table.sets_lines_aside:
            later = (row for lines in later_batches for row in _ragged_rows(lines, self._skipped))
            raise _ragged_error(list(islice(chain(ragged, later), _MAX_RAGGED + 1)), self._table)
        for line, cells in bad:
            self._table.set_aside(
                BadLine(line, list(map(cell_text, cells)), _ragged_fault(cells, self._width))
            )

    def _without_truncated(self, block: Block) -> Block:
        """If the last row is the only short one, the file was probably cut off."""
        line, cells = self._last_resized
        is_last = line == self._table.line_of(self._row_count - 1)
        if self._resized.count != 1 or len(cells) >= self._width or not is_last:
            return block
        if not self._table.sets_lines_aside:
            raise _ragged_error([self._last_resized], self._table)
        self._resized.count = 0
        fault = _ragged_fault(cells, self._width)
        return self._without_last_row(block, f"{fault}, so the file may have been cut off")

    def _without_totals(self, block: Block) -> Block:
        if not block or (position := _totals_column(self._table, block, self._options)) is None:
            return block
        name = self._table.names[position] or str(position)
        problem = "looks like a row of totals"
        if self._table.sets_lines_aside:
            return self._without_last_row(block, problem)
        row = self._row_count - 1
        keeping = pb.Remedy(condition="if it is data", option="kinds", column=name, values=["category"])
        remedies = [skip_remedy(self._table.line_of(row) or 0), keeping]
        label = quoted(text_at(block[position], length(block[0]) - 1))
        raise InvalidArgument(f"{self._table.place(row, name)}: {label} {problem}", "data", remedies)

    def _without_last_row(self, block: Block, problem: str) -> Block:
        self._row_count -= 1
        last = length(block[0]) - 1
        line = self._table.line_of(self._row_count) or 0
        self._table.set_aside(BadLine(line, [text_at(piece, last) for piece in block], problem))
        return [sliced(piece, 0, last) for piece in block] if last else ()

    def _without_notes(self, block: Block) -> Block:
        end = self._row_count
        if block and (count := _note_rows(self._table, self._layout, block, end)):
            self._notes.add([self._table.line_of(row) or 0 for row in range(end - count, end)])
            self._row_count -= count
            block = [sliced(piece, 0, length(piece) - count) for piece in block]
        self._notes.add([number for number, _ in self._ragged])
        return block

    def _add_findings(self) -> None:
        if self._blank_count:
            message = f"left out {counted(self._blank_count, 'blank line')}"
            self._table.findings.append(pb.Finding(code="blank_rows", message=message))
        for lines in (self._comments, self._headers, self._resized, self._notes):
            if lines.count:
                self._table.findings.append(lines.finding())


def _ragged_rows(lines: Lines, left_out: set[int]) -> list[NumberedRow]:
    check_cancelled()
    return [row for row in lines.irregular.ragged if row[0] not in left_out]


def _ragged_fault(cells: Sequence[object], width: int) -> str:
    if isinstance(cells, OpenQuoteLine):
        return "opens a quote that it does not close"
    return f"has {counted(len(cells), 'cell')}, but the table has {counted(width, 'column')}"


def _ragged_error(rows: Sequence[NumberedRow], table: RawTable) -> InvalidArgument:
    """One error for them all, so that the next upload succeeds."""
    line, cells = rows[0]
    text = quoted(table.separator.join(map(cell_text, cells[:60])))
    skip = skip_remedy(line)
    message = f"line {line} {_ragged_fault(cells, len(table.names))}: {text}"
    remedies = [skip] if isinstance(cells, OpenQuoteLine) else [skip, OTHER_SEPARATOR]
    if 1 < len(rows) <= _MAX_RAGGED:
        has_quotes = any(isinstance(cells, OpenQuoteLine) for _, cells in rows[1:])
        fault = "with an open quote or of the wrong width" if has_quotes else "of the wrong width"
        message += f" (and {counted(len(rows) - 1, 'later line')} {fault})"
        skip.condition = "to leave the lines out"
        skip.values.extend(str(number) for number, _ in rows[1:])
    return InvalidArgument(message, "data", remedies)


def _is_note(cells: Sequence[object], width: int) -> bool:
    """Whether a ragged line is short and has only words."""
    texts = [clean(cell_text(cell)) for cell in cells]
    return 2 * len(texts) <= width and not any(map(value_type, texts))


def _is_note_row(block: Block, row: int, layout: Layout) -> bool:
    """Whether a full-width row has words in one cell alone, perhaps after a footnote's number."""
    cells = ((column, text) for column, piece in enumerate(block) if (text := clean(text_at(piece, row))))
    filled = list(islice(cells, 3))
    if not filled or len(filled) > 2 or 2 * len(filled) >= len(block) or value_type(filled[-1][1]):
        return False
    first_column, first_text = filled[0]
    return len(filled) == 1 or (first_text.isdigit() and first_column not in layout.typed)


def _section_titles(lines: Lines, layout: Layout) -> list[int]:
    """The lines that name a section, just above a repeated header."""
    above = {number - 1 for number in lines.irregular.headers}
    width = len(layout.names)
    titles = [
        number for number, cells in lines.irregular.ragged if number in above and _is_note(cells, width)
    ]
    if above and len(rows := np.flatnonzero(np.isin(lines.numbers, list(above)))):
        block = lines.select(rows)
        titles += [
            int(lines.numbers[row]) for index, row in enumerate(rows) if _is_note_row(block, index, layout)
        ]
    return titles


def _note_rows(table: RawTable, layout: Layout, block: Block, row_count: int) -> int:
    """How many of the last rows are notes, below a blank line."""
    size = length(block[0])
    found = 0
    for count in range(1, min(_MAX_NOTES, size - 1) + 1):
        if not _is_note_row(block, size - count, layout):
            break
        if (table.line_of(row_count - count) or 0) > (table.line_of(row_count - count - 1) or 0) + 1:
            found = count
    return found


def _skipped_lines(read: Callable[[], Iterable[Lines]], options: pb.ReadOptions) -> set[int]:
    skipped = {number for number in options.skip_rows if number > 0}
    if from_end := [number for number in options.skip_rows if number < 0]:
        last: list[int] = []
        for lines in read():
            check_cancelled()
            others = [*lines.irregular.comments, *(number for number, _ in lines.irregular.ragged)]
            last = sorted([*last, *lines.numbers.tolist(), *others])
            last = last[max(len(last) + min(from_end), 0) :]
        skipped.update(last[number] for number in from_end if -number <= len(last))
    return skipped


def _totals_column(table: RawTable, block: Block, options: pb.ReadOptions) -> int | None:
    """The column in which the last row is labelled as one of totals, if it is."""
    categories = {loose(name) for name, kind in options.kinds.items() if kind == pb.COLUMN_KIND_CATEGORY}
    for position, piece in enumerate(block[:_LABEL_COLUMNS]):
        label = text_at(piece, length(piece) - 1)
        name = table.names[position] or str(position)
        if TOTAL.fullmatch(loose(label)) and categories.isdisjoint((loose(name), str(position))):
            codes = as_texts(piece).codes
            if np.count_nonzero(codes == codes[-1]) == 1:
                return position
    return None
