"""The rows below a header, in a text file or a sheet. Each line is data, blank, or left out on request."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Array
from backpropd.tables.formats.header import Layout, ragged
from backpropd.tables.formats.raw_table import (
    BLOCK_ROWS,
    Block,
    Piece,
    Table,
    as_texts,
    length,
    piece_of,
    text_at,
)
from backpropd.tables.parse.spelling import TOTAL, cell_text, clean, counted, loose, quoted

_LABEL_COLUMNS = 3


class Lines(NamedTuple):
    """Some of a file's lines that are not blank."""

    numbers: Array
    select: Callable[[Array | None], Block]  # the columns of some of them, by index, or of all
    misfits: Sequence[tuple[int, int, str]]  # lines of another width: number, cells and text
    blank_count: int


def grid_table(layout: Layout, read: Callable[[], Iterable[Lines]], options: pb.ReadOptions) -> Table:
    """`read` starts at the layout's first line each time that it is called."""
    table = Table(layout.names, layout.has_header, layout.blank_tail, findings=layout.findings)
    table.blocks = _blocks(table, read, options)
    return table


def _blocks(
    table: Table, read: Callable[[], Iterable[Lines]], options: pb.ReadOptions
) -> Generator[Block, None, None]:
    skipped = _skipped_lines(read, options)
    held: Block = ()
    rows = blank = 0
    for lines in read():
        for number, cells, text in lines.misfits:
            if number not in skipped:
                raise ragged(number, cells, len(table.names), text)
        blank += lines.blank_count
        kept = np.flatnonzero(~np.isin(lines.numbers, list(skipped))) if skipped else None
        numbers = lines.numbers if kept is None else lines.numbers[kept]
        if not len(numbers):
            continue
        starts = np.flatnonzero(np.diff(numbers, prepend=-1) != 1)
        table.runs.append((starts + rows, numbers[starts]))
        rows += len(numbers)
        if held:
            yield held
        held = lines.select(kept)
    if blank:
        table.findings.append(
            pb.Finding(code="blank_rows", message=f"left out {counted(blank, 'blank line')}")
        )
    if held:
        _refuse_totals(table, held, rows - 1, options)
        yield held


def _skipped_lines(read: Callable[[], Iterable[Lines]], options: pb.ReadOptions) -> set[int]:
    skipped = {number for number in options.skip_rows if number > 0}
    if from_end := [number for number in options.skip_rows if number < 0]:
        last: list[int] = []
        for lines in read():
            last = sorted([*last, *lines.numbers.tolist(), *(misfit[0] for misfit in lines.misfits)])
            last = last[max(len(last) + min(from_end), 0) :]
        skipped.update(last[number] for number in from_end if -number <= len(last))
    return skipped


def _refuse_totals(table: Table, block: Block, row: int, options: pb.ReadOptions) -> None:
    categories = {loose(name) for name, kind in options.kinds.items() if kind == pb.COLUMN_KIND_CATEGORY}
    for position, piece in enumerate(block[:_LABEL_COLUMNS]):
        label = text_at(piece, length(piece) - 1)
        if TOTAL.fullmatch(loose(label)) and categories.isdisjoint(
            (loose(table.names[position]), str(position))
        ):
            codes = as_texts(piece).codes
            if len(codes) > 2 and np.count_nonzero(codes == codes[-1]) == 1:
                raise InvalidArgument(
                    f"{table.place(row, table.names[position] or str(position))}: {quoted(label)} looks like "
                    f"a row of totals; leave it out with --skip-rows {table.line_of(row)}, or keep it with "
                    "--kind COLUMN=category",
                    "data",
                )


def lines_of_rows(
    rows: Iterable[Sequence[object]], layout: Layout, piece: Callable[[Any], Piece] = piece_of
) -> Iterator[Lines]:
    """For parsers that give a row of Python values for each line."""
    width = len(layout.names)
    numbered = islice(enumerate(rows, 1), layout.first_line - 1, None)
    while batch := list(islice(numbered, max(1, min(BLOCK_ROWS, 2_000_000 // width)))):
        filled = [(number, cells) for number, cells in batch if not is_blank(cells)]
        misfits = [
            (number, len(cells), " ".join(map(cell_text, cells)))
            for number, cells in filled
            if len(cells) != width
        ]
        whole = [cells for _, cells in filled if len(cells) == width]

        def select(kept: Array | None, whole: list[Sequence[object]] = whole) -> Block:
            chosen = whole if kept is None else [whole[index] for index in kept]
            return [piece(column) for column in zip(*chosen, strict=True)]

        numbers = np.array([number for number, cells in filled if len(cells) == width], np.int64)
        yield Lines(numbers, select, misfits, len(batch) - len(filled))


def is_blank(cells: Iterable[object]) -> bool:
    return not any(clean(cell_text(cell)) for cell in cells)
