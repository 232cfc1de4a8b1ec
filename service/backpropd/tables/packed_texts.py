"""Many texts in two arrays, which can be stored and mapped as they are."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import overload

import numpy as np

from backprop.wire import Array
from backpropd.tables.parse.spelling import clean

_DECODED_TOGETHER = 4096


class PackedTexts(Sequence[str]):
    """Text `i` is `utf8[offsets[i] : offsets[i + 1]]`. It is decoded and cleaned only when asked for."""

    def __init__(self, utf8: Array, offsets: Array) -> None:
        self.utf8, self.offsets = np.asarray(utf8), np.asarray(offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> list[str]: ...

    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        index = range(len(self))[index]
        return clean(self.utf8[self.offsets.item(index) : self.offsets.item(index + 1)].tobytes().decode())

    def __iter__(self) -> Iterator[str]:
        for first in range(0, len(self), _DECODED_TOGETHER):
            offsets = self.offsets[first : first + _DECODED_TOGETHER + 1]
            data = self.utf8[offsets[0] : offsets[-1]].tobytes()
            for start, stop in pairwise((offsets - offsets[0]).tolist()):
                yield clean(data[start:stop].decode())


def encoded(texts: Iterable[str]) -> tuple[Array, Array]:
    """The texts' bytes, and the length of each."""
    parts = [text.encode() for text in texts]
    return np.frombuffer(b"".join(parts), np.uint8), np.fromiter(map(len, parts), np.int32, len(parts))


def packed(texts: Sequence[str]) -> PackedTexts:
    if isinstance(texts, PackedTexts):
        return texts
    utf8, lengths = encoded(texts)
    return PackedTexts(utf8, offsets_of(lengths))


def offsets_of(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets
