"""Day numbers in a workbook that counts from 1904, where all other sources count from 1900.

They are rewritten as dates before they are read, so that a field's day numbers always mean the same.
"""

from collections.abc import Collection, Generator, Mapping
from contextlib import closing
from datetime import datetime, timedelta

from backprop.wire import Texts
from backpropd.tables.parse.date_reader import DAY_NUMBERS
from backpropd.tables.parse.numerals import bare_value
from backpropd.tables.parse.pieces import Block, Piece, as_texts
from backpropd.tables.parse.spelling import clean

_DAY_ZERO = datetime(1904, 1, 1)


def with_dates_from_1904(
    blocks: Generator[Block, None, None], columns: Mapping[int, Collection[str]]
) -> Generator[Block, None, None]:
    """`columns` has the position of each column of dates, and the texts that are declared missing in it."""
    with closing(blocks):
        for block in blocks:
            yield [
                _dated(piece, columns[position]) if position in columns else piece
                for position, piece in enumerate(block)
            ]


def _dated(piece: Piece, missing: Collection[str]) -> Texts:
    codes, levels = as_texts(piece)
    return Texts(codes, [text if text in missing else _date_text(text) for text in levels])


def _date_text(text: str) -> str:
    days = bare_value(clean(text))
    if days is None or not DAY_NUMBERS[0] <= days < DAY_NUMBERS[1]:
        return text
    return str(_DAY_ZERO + timedelta(seconds=round(days * 86_400)))
