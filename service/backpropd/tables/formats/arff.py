"""Weka's ARFF: rows below a list of their columns. SciPy's parser refuses texts, accents and stray spaces."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.config.cancellation import check_cancelled
from backpropd.config.limits import Limits
from backpropd.tables.formats.converters import MAX_ROW_LENGTH
from backpropd.tables.formats.data_lines import Lines, grid_table, lines_of_rows
from backpropd.tables.formats.decoding import TextFile
from backpropd.tables.formats.header import Layout, NumberedRow, OpenQuoteLine
from backpropd.tables.formats.quotes import too_long
from backpropd.tables.formats.raw_table import BLOCK_CELLS, BLOCK_ROWS, RawTable, check_size
from backpropd.tables.parse.arrow_strings import ArrowStrings

_ATTRIBUTE = re.compile(r"""\s*@attribute\s+(?:'([^']+)'|"([^"]+)"|([^\s{]+))\s*""", re.IGNORECASE)
_BOOLEAN_VALUES = re.compile(r"\{\W*(true\W+false|false\W+true)\W*\}", re.IGNORECASE)
_QUOTED = r"""'(?:[^'\\]++|\\.|'')*+'|"(?:[^"\\]++|\\.|"")*+\""""
# A % starts a comment, unless it ends a value such as 50%.
_WORD = r"""[^\s,'"%](?:[^\s,%]++|%(?=\s*+(?:,|$)))*+"""
_SIMPLY_QUOTED = re.compile(r"'(?<![^,]')([^,'\\]*)'(?![^,])")  # a whole cell that needs no quotes
_TOKEN = re.compile(rf"(\s*+)({_QUOTED}|{_WORD}|,|%.*|\S)")


def open_arff(text: TextFile, options: pb.ReadOptions, limits: Limits) -> RawTable:
    names, categories, data_line = _read_header(text.path, limits)
    width = len(names)
    check_size(limits, min(text.lines, text.path.stat().st_size // width), width)
    layout = Layout(names, True, data_line + 1, 0, [], [], width, is_uneven=False, has_comments=False)
    table = grid_table(layout, partial(_data_lines, text.path, layout), options, comment_mark="%")
    table.separator = ","
    table.declared_categories = categories
    return table


def _numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_ROW_LENGTH + 1), ""), 1):
            if len(line) > MAX_ROW_LENGTH:
                raise too_long(number)
            yield number, line.strip()


def _read_header(path: Path, limits: Limits) -> tuple[list[str], list[int], int]:
    """The names, the positions of the nominal attributes, and the line of @data."""
    names: list[str] = []
    categories = []
    for number, line in _numbered_lines(path):
        check_cancelled()
        if attribute := _ATTRIBUTE.match(line):
            declared = line[attribute.end() :]
            if declared.lower().startswith("relational"):
                raise InvalidArgument(f"line {number} declares a relational attribute; flatten it", "data")
            if declared.startswith("{") and not _BOOLEAN_VALUES.match(declared):
                categories.append(len(names))
            names.append("".join(attribute.groups(""))[:1000])
            limits.check("columns", len(names), "columns")
        elif names and line.lower().startswith("@data"):
            return names, categories, number
    raise InvalidArgument("the file cannot be read as ARFF: it lacks @attribute or @data", "data")


def _data_lines(path: Path, layout: Layout) -> Iterator[Lines]:
    width = len(layout.names)
    max_rows = min(BLOCK_ROWS, BLOCK_CELLS // width)
    rows: list[NumberedRow] = []
    comments: list[int] = []
    characters = 0

    def batch() -> Lines:
        lines = lines_of_rows(rows, layout, _column)
        lines.irregular.comments += comments
        return lines

    for number, line in _numbered_lines(path):
        if number < layout.first_line:
            continue
        if line.startswith("{"):
            raise InvalidArgument("the file is sparse ARFF; save it as dense ARFF or as CSV", "data")
        if line.startswith("%"):
            comments.append(number)
        else:
            rows.append((number, _cells(line, width)))
        characters += len(line)
        if len(rows) + len(comments) >= max_rows or characters > MAX_ROW_LENGTH:
            yield batch()
            rows, comments = [], []
            characters = 0
    yield batch()


def _column(cells: Sequence[str]) -> ArrowStrings:
    return ArrowStrings.of(["" if cell.strip() == "?" else cell for cell in cells])


def _cells(line: str, width: int) -> list[str]:
    """Commas separate the values, or else tabs or spaces do."""
    plain = "".join(_SIMPLY_QUOTED.split(line)) if "'" in line else line
    if "," in plain and "'" not in plain and '"' not in plain and "%" not in plain:  # three times as fast
        return plain.split(",")
    tokens = [(space, token) for space, token in _TOKEN.findall(line) if token[0] != "%"]
    if any(token in ("'", '"') for _, token in tokens):
        return OpenQuoteLine([line])
    if width > 1 and all(token != "," for _, token in tokens):
        return [_unquoted(token) for _, token in tokens]
    cells = [""]
    for space, token in tokens:
        if token == ",":
            cells.append("")
        else:  # an unquoted value may have spaces, which Weka would not allow
            cells[-1] += space + token if cells[-1] else _unquoted(token)
    return cells


def _unquoted(token: str) -> str:
    quote = token[0]
    if quote not in "'\"":
        return token
    return re.sub(rf"\\(.)|{quote}({quote})", r"\1\2", token[1:-1])
