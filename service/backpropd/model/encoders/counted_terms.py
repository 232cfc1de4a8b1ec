"""The terms that texts have, before any vocabulary. A job counts them once for all its fits."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from backprop.wire import Array, Texts
from backpropd.nn.fast.jit import DTYPES
from backpropd.nn.terms import TERMS_PER_CHARACTER, count_terms
from backpropd.tables.frame import Frame

MAX_CHARACTERS = 10_000  # of a text; the rest is not read
TEXTS_AT_ONCE = 512
TERM_CACHE_BYTES = 2**26  # of one table
_BYTES_PER_TEXT = 200  # beside its terms

Counted = tuple[Array, Array, Array]  # where each text's terms start, the terms, and their counts


class _CachedTexts(Sequence[str]):
    """A column's different texts, with a cache of their terms that fills up to `room` bytes."""

    def __init__(self, texts: Sequence[str], room: int) -> None:
        self._texts = texts
        self._room = room
        self._known: dict[bool, dict[int, tuple[bytes, bytes]]] = {False: {}, True: {}}

    def __len__(self) -> int:
        return len(self._texts)

    def __getitem__(self, index: Any) -> Any:
        return self._texts[index]

    def counted(self, codes: list[int], with_ngrams: bool) -> Counted:
        known = self._known[with_ngrams]
        fresh = {}
        if new := [code for code in codes if code not in known]:
            starts, terms, counts = found = _count(new, self._texts, with_ngrams)
            if self._room <= 0 and new == codes:
                return found
            spans = map(slice, starts[:-1].tolist(), starts[1:].tolist())
            fresh = {c: (terms[s].tobytes(), counts[s].tobytes()) for c, s in zip(new, spans, strict=True)}
            if self._room > 0:
                self._room -= 8 * int(starts[-1]) + _BYTES_PER_TEXT * len(new)
                known |= fresh
        each_terms, each_counts = zip(*[known.get(code) or fresh[code] for code in codes], strict=True)
        return (
            np.cumsum([0, *map(len, each_terms)]) // 4,
            np.frombuffer(bytearray().join(each_terms), np.uint32),
            np.frombuffer(bytearray().join(each_counts), np.float32),
        )


def with_term_cache(frame: Frame, names: Sequence[str]) -> Frame:
    """The same table, in which the texts of these columns are counted only once."""
    texts = dict(frame.texts)
    for name in names:
        texts[name] = Texts(
            texts[name].codes, _CachedTexts(texts[name].levels, TERM_CACHE_BYTES // len(names))
        )
    return Frame(frame.layout, frame.numbers, frame.codes, texts)


def counted_runs(
    codes: Array, levels: Sequence[str], with_ngrams: bool
) -> Iterator[tuple[slice, Array, Array, Array]]:
    """Runs of the codes, each with what `count_terms` finds in their texts. A missing text is empty."""
    for first in range(0, len(codes), TEXTS_AT_ONCE):
        run = slice(first, first + TEXTS_AT_ONCE)
        own = codes[run].tolist()
        if type(levels) is _CachedTexts:
            yield run, *levels.counted(own, with_ngrams)
        else:
            yield run, *_count(own, levels, with_ngrams)


def _count(codes: list[int], levels: Sequence[str], with_ngrams: bool) -> Counted:
    texts = [_folded(levels[code]) if code >= 0 else "" for code in codes]
    points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.int32)
    lengths = list(map(len, texts))
    starts = np.cumsum([0, *lengths])
    room = TERMS_PER_CHARACTER * len(points) + len(texts)
    slots = np.empty(2 * (TERMS_PER_CHARACTER * max(lengths) + 1), np.int32)
    terms = np.empty(room, np.uint32)
    counts = np.empty(room, np.float32)
    count_terms[DTYPES[0]](points, starts, with_ngrams, slots, terms, counts)
    return starts, terms, counts


def _folded(text: str) -> str:
    """Unicode promises never to change either step for a character that it has assigned."""
    return unicodedata.normalize("NFKC", text[:MAX_CHARACTERS]).casefold()[:MAX_CHARACTERS]
