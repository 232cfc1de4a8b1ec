"""A sheet of an .xlsx workbook, read by calamine."""

import re
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path

from python_calamine import CalamineWorkbook

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.config.limits import MIB, Limits
from backpropd.tables.formats.body import grid_table, lines_of_rows
from backpropd.tables.formats.header import HEAD_ROWS, find_layout
from backpropd.tables.formats.raw_table import Table, parsing
from backpropd.tables.parse.spelling import listed, loose, quoted

_CELL_ADDRESS = re.compile(rb"""\br\s*=\s*["']([A-Za-z]+)([0-9]+)""")
_TITLE_ROWS = 20
_CELL_BYTES = 64  # in calamine's grid and in its Python copy


def open_workbook(path: Path, options: pb.ReadOptions, limits: Limits, expected: Collection[str]) -> Table:
    with parsing("a workbook"):
        _check_extent(path, limits)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            names = workbook.sheet_names
            wanted = [name for name in names if not options.sheet or loose(name) == loose(options.sheet)]
            if not wanted:
                problem = f"no sheet named {quoted(options.sheet)}; the sheets are {listed(names)}"
                raise InvalidArgument(problem, "options.sheet")
            sheets = (
                (
                    name,
                    workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                        skip_empty_area=False
                    ),
                )
                for name in wanted
            )
            name, rows = max(sheets, key=lambda sheet: _promise(sheet[1], expected))
    limits.check("columns", len(rows[0]) if rows else 0, "columns")
    layout = find_layout(rows[:HEAD_ROWS], options, expected)
    if len(wanted) > 1:
        message = f"read the sheet {quoted(name)}; choose another of {listed(names)} with --sheet"
        layout.findings.append(pb.Finding(code="sheet", message=message))
    return grid_table(layout, lambda: lines_of_rows(rows, layout), options)


def _promise(rows: Sequence[Sequence[object]], expected: Collection[str]) -> tuple[bool, bool, bool]:
    """The first sheet with a wanted column is read, or else the first that is more than a list of notes."""
    cells = {loose(cell) for row in rows[:_TITLE_ROWS] for cell in row if isinstance(cell, str)}
    return not cells.isdisjoint(map(loose, expected)), len(rows) > 2 and len(rows[0]) > 1, bool(rows)


def _check_extent(path: Path, limits: Limits) -> None:
    """calamine fills the whole rectangle around a sheet's cells, and aborts the process if it cannot."""
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            rows = columns = 0
            with archive.open(member) as file:
                text = b""
                while chunk := file.read(MIB // 4):
                    text = text[-64:] + chunk
                    if addresses := _CELL_ADDRESS.findall(text):
                        letters, digits = map(set, zip(*addresses, strict=True))
                        rows = max(rows, *map(int, digits))
                        columns = max(columns, *map(_column_number, letters))
            limits.check("upload_bytes", rows * columns * _CELL_BYTES, "bytes in a sheet's rows and columns")


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(letters.upper()[::-1][:8]))
