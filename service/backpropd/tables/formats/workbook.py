"""A sheet of a workbook (.xlsx, .xlsb, .xls or .ods), read by calamine."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backpropd.config.limits import Limits
from backpropd.tables.formats import converters
from backpropd.tables.formats.child_process import convert
from backpropd.tables.formats.data_lines import Lines, grid_table, lines_of_rows
from backpropd.tables.formats.header import HEAD_ROWS, NumberedRow, find_layout
from backpropd.tables.formats.raw_table import RawTable, choose_part, part_remedy
from backpropd.tables.parse.arrow_strings import bulk_piece
from backpropd.tables.parse.pieces import Piece
from backpropd.tables.parse.spelling import loose

_TITLE_ROWS = 20


class _Sheet(NamedTuple):
    name: str
    is_hidden: bool
    height: int = 0
    width: int = 0
    head_start: int = 0  # where its batches lie in the converter's output
    start: int = 0
    end: int = 0
    uncalculated: str = ""  # the first cell whose formula has no stored value

    def batches(self, converted: Path) -> Iterator[list[NumberedRow]]:
        return converters.load_rows(converted, self.start, self.end)

    def head(self, converted: Path) -> list[NumberedRow]:
        return next(converters.load_rows(converted, self.head_start, self.start), [])


def open_workbook(
    path: Path, size: int, options: pb.ReadOptions, limits: Limits, scratch: Path, expected: Collection[str]
) -> RawTable:
    converted = scratch / "sheets"
    found, counts_from_1904 = convert(
        converters.workbook,
        path,
        converted,
        options.sheet[:1000],
        str(HEAD_ROWS),
        what="a workbook without a password",
        limits=limits,
        size=size,
        advice="delete any stray cell far from the table or long text that rows repeat, or save it as CSV",
    )
    sheets = [_Sheet(**sheet) for sheet in found]
    names = [sheet.name for sheet in sheets]
    if options.sheet:
        sheet = sheets[choose_part(names, options.sheet, "sheet")]
    elif any(sheet.height for sheet in sheets):
        sheet = max(sheets, key=lambda sheet: _preference(sheet, converted, expected))
    elif hidden := [sheet.name for sheet in sheets if sheet.is_hidden]:
        remedy = part_remedy(f"to read one of the hidden {quoted(*hidden)}", hidden)
        raise InvalidArgument("the workbook's visible sheets have no data", "data", [remedy])
    else:
        raise InvalidArgument("the file has no data: it is empty", "data")
    limits.check("columns", sheet.width, "columns")
    layout = find_layout(sheet.head(converted), options, expected)
    if sum(bool(each.height) or each.is_hidden for each in sheets) > 1 and not options.sheet:
        message = f"read the sheet {quoted(sheet.name)}, of {quoted(*names)}"
        remedy = part_remedy("to read another", [name for name in names if name != sheet.name])
        layout.findings.append(pb.Finding(code="sheet", message=message, remedies=[remedy]))
    if sheet.uncalculated:
        message = (
            f"the sheet has formulas without stored values, the first in {sheet.uncalculated}, which "
            "were read as empty cells or zeros; open the workbook in a spreadsheet program and save it again"
        )
        layout.findings.append(pb.Finding(code="uncalculated_formulas", message=message, serious=True))

    def read() -> Iterator[Lines]:
        last = layout.first_line - 1
        for batch in sheet.batches(converted):
            if rows := [row for row in batch if row[0] > last]:
                lines = lines_of_rows(rows, layout, _column)
                lines.irregular.blank += rows[-1][0] - last - len(rows)  # the converter leaves them out
                last = rows[-1][0]
                yield lines

    table = grid_table(layout, read, options)
    table.counts_from_1904 = counts_from_1904
    return table


def _column(cells: Sequence[object]) -> Piece:
    """calamine gives "" for an empty cell. As None, it lets a column of numbers stay numbers."""
    return bulk_piece([None if cell == "" else cell for cell in cells] if "" in cells else cells)


def _preference(sheet: _Sheet, converted: Path, expected: Collection[str]) -> tuple[bool, bool, bool]:
    """A sort key: a sheet with a wanted column is best, and then one that is more than a list of notes."""
    rows = sheet.head(converted)[:_TITLE_ROWS]
    cells = {loose(cell) for _, row in rows for cell in row if isinstance(cell, str)}
    return not cells.isdisjoint(map(loose, expected)), len(rows) > 2 and sheet.width > 1, bool(rows)
