"""Cells as the caller wrote them, for what a model's inputs do not hold: keys and unused columns."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from backprop import v1 as pb
from backprop.wire import Cells
from backpropd.tables.batch import Unseen
from backpropd.tables.column_names import positions
from backpropd.tables.formats.records import record_names
from backpropd.tables.frame import Frame
from backpropd.tables.parse.pieces import Piece, cell_texts
from backpropd.tables.parse.spelling import cell_text, clean, loose

Written = dict[str, list[str]]  # for each column that was sent, a text for each row

KEY_SEPARATOR = "\x1f"  # between the cells of a key of several columns

_WHOLE_OR_MOMENT = re.compile(r"(?P<whole>-?[0-9]+)\.0+|[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9].*")


class WrittenColumns:
    """Finds some columns by name, and any whose categories a model did not know. Threads may share it."""

    def __init__(self, wanted: Sequence[str], signature: pb.Signature | None = None) -> None:
        """`signature` has the model's own names, which are never taken for a misspelt `wanted` one."""
        fields = [*signature.inputs, *signature.targets, *signature.unused] if signature else []
        self._wanted = frozenset(wanted)
        self._known = self._wanted | {field.name for field in fields}
        self._by_loose_name = {loose(name): name for name in sorted(self._known)}

    def of_cells(self, cells: Cells, unseen: Sequence[Unseen] = ()) -> Written:
        matrix, columns, records, _ = cells
        if not records:
            bare = {} if matrix is None else dict(zip(positions(matrix.shape[1]), matrix.T, strict=True))
            return self.of_pieces(bare | dict(columns), unseen)
        names = records[0] if len(records) == 1 else set(record_names(records))
        return {
            name: [cell_text(record.get(given)) for record in records]
            for name, given in self._find(names, unseen)
        }

    def of_pieces(self, pieces: Mapping[str, Piece], unseen: Sequence[Unseen] = ()) -> Written:
        return {name: cell_texts(pieces[given]) for name, given in self._find(pieces, unseen)}

    def _find(self, names: Collection[str], unseen: Sequence[Unseen]) -> list[tuple[str, str]]:
        """Each column that was sent: its own name, and the one that the caller used."""
        wanted = self._wanted.union(each.column for each in unseen) if unseen else self._wanted
        found = [(name, name) for name in wanted.intersection(names)]
        if len(found) < len(wanted) and not self._known.issuperset(names):
            for given in names:
                name = None if given in self._known else self._by_loose_name.get(loose(given))
                if name in wanted and name not in names:
                    found.append((name, given))
        return found


def keys_of(inputs: Frame, written: Mapping[str, Sequence[str]], key: Sequence[str]) -> list[str]:
    """A date among the inputs counts by its value, so that any way of writing it gives the same key."""
    dates = {field.name for field in inputs.fields if field.kind == pb.COLUMN_KIND_DATE}
    columns: list[Sequence[str]] = []
    for name in key:
        if name in dates:
            columns.append(
                cell_texts(np.round(1e6 * inputs.values(name).astype(np.float64)).astype("M8[us]"))
            )
        else:
            columns.append(written.get(name) or [""] * inputs.row_count)
    return key_texts(columns)


def key_texts(columns: Iterable[Sequence[str]]) -> list[str]:
    """Each row's key, from the written cells of the key's columns. It is empty if any of them is."""
    first, *others = ([_key_cell(text) for text in column] for column in columns)
    if not others:
        return first
    return [KEY_SEPARATOR.join(cells) if all(cells) else "" for cells in zip(first, *others, strict=True)]


def _key_cell(text: str) -> str:
    """The same for 17 and 17.0, and for the ways in which ISO 8601 writes one moment."""
    text = clean(text)
    if not (match := _WHOLE_OR_MOMENT.fullmatch(text)):
        return text
    if match["whole"]:
        return match["whole"]
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        if moment.tzinfo:
            moment = moment.astimezone(UTC).replace(tzinfo=None)
        return str(moment).removesuffix(" 00:00:00")
    return text
