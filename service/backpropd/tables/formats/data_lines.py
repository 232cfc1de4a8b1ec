"""The lines below a header, in a text file or a sheet. Each is data, or is left out with a finding."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, quoted
from backprop.wire import Array
from backpropd.config.pace import pace
from backpropd.tables.formats.header import OTHER_SEPARATOR, Layout, NumberedRow, sort_of
from backpropd.tables.formats.raw_table import Table, skipping
from backpropd.tables.parse.pieces import Block, Piece, as_texts, length, sliced, text_at
from backpropd.tables.parse.spelling import TOTAL, cell_text, clean, loose

_LABEL_COLUMNS = 3
_MOST_NOTES = 50  # lines below a table
_MOST_RAGGED = 100  # more show that the table was misread, and are not offered to be left out


@dataclass
class Oddities:
    """The lines that are not plain rows, by number."""

    misfits: list[NumberedRow] = field(default_factory=list)  # of another width, which nothing explains
    mended: list[NumberedRow] = field(default_factory=list)  # rows once empty cells are added or taken off
    comments: list[int] = field(default_factory=list)
    headers: list[int] = field(default_factory=list)  # as where files were joined
    blank: int = 0


class Lines(NamedTuple):
    """Some of a file's lines."""

    numbers: Array  # of those that are rows
    select: Callable[[Array | None], Block]  # the columns of some of the rows, by index, or of all
    oddities: Oddities


def sort_lines(rows: Iterable[NumberedRow], layout: Layout) -> tuple[list[NumberedRow], Oddities]:
    """Those that are data, each as wide as the table, and what the others are."""
    width, whole, odd = len(layout.names), [], Oddities()
    for row in rows:
        number, cells = row
        if _is_blank(cells):
            odd.blank += 1
        elif layout.is_comment(cells):
            odd.comments.append(number)
        elif layout.is_header(cells):
            odd.headers.append(number)
        elif len(cells) == width:
            whole.append(row)
        elif _is_blank(cells[width:]) and layout.can_mend(cells):
            whole.append((number, [*cells[:width], *[""] * (width - len(cells))]))
            odd.mended.append(row)
        else:
            odd.misfits.append(row)
    return whole, odd


def lines_of_rows(rows: Iterable[NumberedRow], layout: Layout, piece: Callable[[Any], Piece]) -> Lines:
    """For parsers that give a row of Python values for each line."""
    whole, oddities = sort_lines(rows, layout)

    def select(kept: Array | None) -> Block:
        chosen = whole if kept is None else [whole[index] for index in kept]
        return [piece(column) for column in zip(*(cells for _, cells in chosen), strict=True)]

    return Lines(np.array([number for number, _ in whole], np.int64), select, oddities)


def _is_blank(cells: Iterable[object]) -> bool:
    return not any(clean(cell_text(cell)) for cell in cells)


def grid_table(layout: Layout, read: Callable[[], Iterable[Lines]], options: pb.ReadOptions) -> Table:
    """`read` starts at the layout's first line each time that it is called."""
    table = Table(layout.names, layout.has_header, layout.blank_tail, findings=layout.findings)
    table.blocks = _blocks(table, layout, read, options)
    return table


@dataclass
class _Tally:
    count: int = 0
    first: int = 0

    def add(self, lines: Sequence[int]) -> None:
        self.count += len(lines)
        self.first = self.first or min(lines, default=0)

    def findings(self, code: str, message: str, noun: str) -> list[pb.Finding]:
        where = f"{'the first ' * (self.count > 1)}on line {self.first}"
        text = f"{message.format(counted(self.count, noun))}, {where}"
        return [pb.Finding(code=code, message=text)] if self.count else []


def _blocks(
    table: Table, layout: Layout, read: Callable[[], Iterable[Lines]], options: pb.ReadOptions
) -> Generator[Block, None, None]:
    skipped, width = _skipped_lines(read, options), len(table.names)
    held: Block = ()
    notes: list[NumberedRow] = []  # short lines, which may turn out to lie below the table
    mended, comments, headers, below = _Tally(), _Tally(), _Tally(), _Tally()
    last_mended: NumberedRow = 0, ()
    rows = blank = 0
    for lines in (rest := iter(read())):
        pace()
        odd = lines.oddities
        blank += odd.blank
        comments.add([number for number in odd.comments if number not in skipped])
        mended.add([number for number, _ in odd.mended if number not in skipped])
        last_mended = next((row for row in odd.mended[::-1] if row[0] not in skipped), last_mended)
        titles = _titles(lines, layout)
        headers.add([number for number in (*titles, *odd.headers) if number not in skipped])
        left_out = skipped.union(titles)
        kept = np.flatnonzero(~np.isin(lines.numbers, list(left_out))) if left_out else None
        numbers = lines.numbers if kept is None else lines.numbers[kept]
        notes += _misfits(lines, left_out)
        if notes and (
            len(notes) > _MOST_NOTES
            or (len(numbers) and numbers[-1] > notes[0][0])
            or not all(_is_note(cells, width) for _, cells in notes)
        ):
            later = (row for more in rest for row in _misfits(more, skipped))
            raise _ragged(list(islice(chain(notes, later), _MOST_RAGGED + 1)), table)
        if not len(numbers):
            continue
        starts = np.flatnonzero(np.diff(numbers, prepend=-1) != 1)
        table.runs.append((starts + rows, numbers[starts]))
        rows += len(numbers)
        if held:
            yield held
        held = lines.select(kept)

    if mended.count == 1 and len(last_mended[1]) < width and last_mended[0] == table.line_of(rows - 1):
        raise _ragged([last_mended], table)  # more likely a file that was cut off
    if held and (count := _note_rows(table, layout, held, rows)):
        below.add([table.line_of(row) or 0 for row in range(rows - count, rows)])
        held, rows = [sliced(piece, 0, length(piece) - count) for piece in held], rows - count
    below.add([number for number, _ in notes])
    if blank:
        message = f"left out {counted(blank, 'blank line')}"
        table.findings.append(pb.Finding(code="blank_rows", message=message))
    table.findings += comments.findings("comment_rows", "left out {} starting with #", "line")
    table.findings += headers.findings("repeated_header", "left out {} of headers among the rows", "line")
    table.findings += mended.findings("uneven_rows", "took {} to lack or add empty last cells", "row")
    table.findings += below.findings("note_rows", "left out {} of notes below the table", "line")
    if held:
        _refuse_totals(table, held, rows - 1, options)
        yield held


def _misfits(lines: Lines, left_out: set[int]) -> list[NumberedRow]:
    pace()
    return [row for row in lines.oddities.misfits if row[0] not in left_out]


def _ragged(rows: Sequence[NumberedRow], table: Table) -> InvalidArgument:
    """One error for them all, so that one more upload settles it."""
    line, cells = rows[0]
    message = (
        f"line {line} has {counted(len(cells), 'cell')}, but the table has "
        f"{counted(len(table.names), 'column')}: {quoted(table.separator.join(map(cell_text, cells[:60])))}"
    )
    remedy = skipping(line)
    if 1 < len(rows) <= _MOST_RAGGED:
        message += f" (and {counted(len(rows) - 1, 'later line')} of the wrong width)"
        remedy.condition = "to leave the lines out"
        remedy.values.extend(str(number) for number, _ in rows[1:])
    return InvalidArgument(message, "data", [remedy, OTHER_SEPARATOR])


def _is_note(cells: Sequence[object], width: int) -> bool:
    texts = [clean(cell_text(cell)) for cell in cells]
    return 2 * len(texts) <= width and not any(sort_of(text) or "\n" in text for text in texts)


def _is_remark(block: Block, row: int, layout: Layout) -> bool:
    """Words in one cell, or a footnote's number and its words where the table has no numbers."""
    cells = ((column, text) for column, piece in enumerate(block) if (text := clean(text_at(piece, row))))
    filled = list(islice(cells, 3))
    if not filled or len(filled) > 2 or 2 * len(filled) >= len(block) or sort_of(filled[-1][1]):
        return False
    return len(filled) == 1 or (filled[0][1].isdigit() and filled[0][0] not in layout.typed)


def _titles(lines: Lines, layout: Layout) -> list[int]:
    """The lines that name a section, just above a header that is repeated."""
    above, width = {number - 1 for number in lines.oddities.headers}, len(layout.names)
    titles = [
        number for number, cells in lines.oddities.misfits if number in above and _is_note(cells, width)
    ]
    if above and len(rows := np.flatnonzero(np.isin(lines.numbers, list(above)))):
        block = lines.select(rows)
        titles += [
            int(lines.numbers[row]) for index, row in enumerate(rows) if _is_remark(block, index, layout)
        ]
    return titles


def _note_rows(table: Table, layout: Layout, block: Block, rows: int) -> int:
    """How many of the last rows stand apart from the table, and are remarks."""
    size, found = length(block[0]), 0
    for count in range(1, min(_MOST_NOTES, size - 1) + 1):
        if not _is_remark(block, size - count, layout):
            break
        if (table.line_of(rows - count) or 0) > (table.line_of(rows - count - 1) or 0) + 1:
            found = count
    return found


def _skipped_lines(read: Callable[[], Iterable[Lines]], options: pb.ReadOptions) -> set[int]:
    skipped = {number for number in options.skip_rows if number > 0}
    if from_end := [number for number in options.skip_rows if number < 0]:
        last: list[int] = []
        for lines in read():
            pace()
            odd = [*lines.oddities.comments, *(number for number, _ in lines.oddities.misfits)]
            last = sorted([*last, *lines.numbers.tolist(), *odd])
            last = last[max(len(last) + min(from_end), 0) :]
        skipped.update(last[number] for number in from_end if -number <= len(last))
    return skipped


def _refuse_totals(table: Table, block: Block, row: int, options: pb.ReadOptions) -> None:
    categories = {loose(name) for name, kind in options.kinds.items() if kind == pb.COLUMN_KIND_CATEGORY}
    for position, piece in enumerate(block[:_LABEL_COLUMNS]):
        label, name = text_at(piece, length(piece) - 1), table.names[position] or str(position)
        if TOTAL.fullmatch(loose(label)) and categories.isdisjoint((loose(name), str(position))):
            codes = as_texts(piece).codes
            if row > 1 and np.count_nonzero(codes == codes[-1]) == 1:
                keeping = pb.Remedy(
                    condition="if it is data", option="kinds", column=name, values=["category"]
                )
                raise InvalidArgument(
                    f"{table.place(row, name)}: {quoted(label)} looks like a row of totals",
                    "data",
                    [skipping(table.line_of(row) or 0), keeping],
                )
