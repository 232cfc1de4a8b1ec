"""How a text file separates and quotes its cells, detected from its first lines with CleverCSV."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import clevercsv

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backpropd.tables.formats.converters import MAX_ROW_LENGTH
from backpropd.tables.formats.header import COMMENT, value_type
from backpropd.tables.parse.spelling import PADDING, loose

_SEPARATORS = [",", ";", "\t", "|"]
_NO_SEPARATOR = "\x1f"  # both parsers need a separator, and this one does not occur in text
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_QUOTED_CELL = re.compile(r'"([^"\\]|\\"(?!$)|\\|"")*+"')
_SNIFFED_LINES = 20
_SNIFFED_WIDTH = 1000

csv.field_size_limit(MAX_ROW_LENGTH)


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str | None
    escape: str | None
    padded: bool  # runs of spaces separate cells, or come before quotes: Arrow has no option for these
    spaced: bool = False  # a space follows each separator, as it does in prose

    def rows(self, lines: Iterable[str]) -> Iterator[list[str]]:
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape,
            skipinitialspace=self.padded,
        )


def find_dialect(head: list[str], separator: str, expected: Collection[str]) -> Dialect:
    separator = _SEPARATOR_NAMES.get(separator.lower(), separator)
    if separator and (len(separator) > 1 or not separator.isascii() or separator in '"\r\n\0\\'):
        problem = f"the separator must be one character, such as ';' or 'tab', not {quoted(separator)}"
        raise InvalidArgument(problem, "options.separator")
    lines = [line for line in head if line.strip(PADDING) and not COMMENT.match(line)][:_SNIFFED_LINES]
    if not separator and _is_one_column(lines, expected):
        return Dialect(_NO_SEPARATOR, '"', None, padded=False)
    if not separator and _is_aligned(lines):
        separator = " "
    sample = "".join(line[:_SNIFFED_WIDTH].rstrip("\n") + "\n" for line in lines).replace("\0", "")
    sniffed = clevercsv.Sniffer().sniff(sample, [separator] if separator else _candidates(lines))
    if not separator and sample and sniffed is None:
        remedy = pb.Remedy(option="separator")
        raise InvalidArgument("the character between cells is unclear", "options.separator", [remedy])
    separator = separator or (sniffed and sniffed.delimiter) or ","
    escaped = sniffed and sniffed.escapechar == "\\"
    quote = "'" if _quotes_with_apostrophes(head, separator) else '"'
    padded = separator == " " or any(
        re.search(rf"{re.escape(separator)} {{1,80}}{quote}[^{quote}]", line) for line in head
    )
    escape = "\\" if escaped or (quote == "'" and "\\'" in "".join(head)) else None
    spaced = separator == " " or all(f"{separator} " in line for line in lines)
    return Dialect(separator, quote, escape, padded, spaced=spaced)


def _is_one_column(lines: list[str], expected: Collection[str]) -> bool:
    """Whether the first line is a wanted column's name, and not the title of a table below it."""
    names = {loose(name) for name in expected if not value_type(name)}
    if not lines or loose(lines[0].strip().strip('"')) not in names:
        return False
    for separator in _SEPARATORS:
        rows = list(csv.reader(lines[1:], delimiter=separator))
        if len(rows) > 2 and len(set(map(len, rows))) == 1 < len(rows[0]):
            return False
    cells = (cell for line in lines[1:] for cell in re.split(r"[,;|\t]", line))
    return names.isdisjoint(loose(cell.strip().strip('"')) for cell in cells)


def _is_aligned(lines: list[str]) -> bool:
    """Whether numbers are aligned with runs of spaces. Spaces then separate cells, even beside tabs."""
    body = lines[len(lines) // 2 :]
    return bool(body) and all(re.match(r"\s*[-+.\d]+( {2,}[-+.\d]+){2}", line) for line in body)


def has_bare_quotes(lines: list[str]) -> bool:
    """Whether quotes in tab-separated lines are plain text: all have one width, and a quote is left open."""
    lines = [line for line in lines if line]
    opened = (cell.rstrip() for line in lines if '"' in line for cell in line.split("\t") if cell[:1] == '"')
    return len({line.count("\t") for line in lines}) == 1 and not all(map(_QUOTED_CELL.fullmatch, opened))


def _candidates(lines: list[str]) -> list[str]:
    """The possible separators. A space is one only if no likelier separator is on every line."""
    has_likelier = any(all(separator in line for line in lines) for separator in _SEPARATORS)
    return _SEPARATORS if has_likelier or _is_prose(lines) else [*_SEPARATORS, " "]


def _is_prose(lines: list[str]) -> bool:
    """Whether spaces separate words and not cells: their count varies, and no column holds values."""
    rows = [re.findall(r'"[^"]*"|\S+', line[:_SNIFFED_WIDTH]) for line in lines]
    if len(set(map(len, rows))) <= 1:
        return False
    body = rows[len(rows) // 2 :]
    values = Counter(column for row in body for column, cell in enumerate(row) if value_type(cell.strip('"')))
    return 2 * max(values.values(), default=0) <= len(body)


def _quotes_with_apostrophes(head: list[str], separator: str) -> bool:
    """Whether cells are quoted as in SQL. A word may start with an apostrophe, so each must be closed."""
    between = re.escape(separator)
    cell = rf""" *+('([^'\\]|\\.|'')*+' *+|([^'"{between}][^{between}]*+)?+)"""
    lines = [line.rstrip("\n") for line in head if "'" in line or '"' in line]
    opened = sum(bool(re.search(rf"(^|{between}) ?'", line)) for line in lines)
    return (
        separator != "'"
        and opened >= max(2, len(head) // 10)
        and all(re.fullmatch(rf"{cell}({between}{cell})*+", line) for line in lines)
    )
