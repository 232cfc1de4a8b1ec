"""From a text's characters to its terms: words, word bigrams, character n-grams and the whole text.

A term is known by a 32-bit hash. Stored models hold these hashes, so nothing here may ever change: the kinds
of character are fixed ranges, which no new version of Unicode moves.
"""

import numpy as np

from backpropd.nn.fast.jit import Vector, entry, inlined, kernel, short_loops, view
from backpropd.nn.randomness import random_bits

TERMS_PER_CHARACTER = 4  # at most, and one more for the whole text
_LONG_WORD = 16  # a longer word always gets n-grams: it may be a phrase in a script such as Thai
_WORD, _PAIR, _LETTERS, _WHOLE = range(4)
_EDGE = 32  # the space that pads a word on either side
_BITS = 21  # of a code point
_U64 = np.uint64

# A sign is a word by itself: punctuation, an emoji, a kana or a Han character. Marks count as letters.
_SPACE, _LETTER, _SIGN = range(3)
_RANGES = {  # each kind runs from this code point to the next
    **{0: _SPACE, 0x21: _SIGN, 0x30: _LETTER, 0x3A: _SIGN, 0x41: _LETTER, 0x5B: _SIGN, 0x61: _LETTER},
    **{0x7B: _SIGN, 0x7F: _SPACE, 0xA1: _SIGN, 0xC0: _LETTER, 0x60C: _SIGN, 0x620: _LETTER, 0x964: _SIGN},
    **{0x966: _LETTER, 0x2000: _SPACE, 0x2010: _SIGN, 0x2C00: _LETTER, 0x2E00: _SIGN, 0xA000: _LETTER},
    **{0xF900: _SIGN, 0xFB00: _LETTER, 0xFE00: _SPACE, 0xFE10: _LETTER, 0x1F000: _SIGN, 0x40000: _SPACE},
}
_FIRSTS, _KINDS = np.array(list(_RANGES), np.int32), np.array(list(_RANGES.values()), np.int8)
_ASCII_KINDS = _KINDS[_FIRSTS.searchsorted(np.arange(128), "right") - 1]


@entry
def count_terms(
    points: Vector, starts: Vector, with_ngrams: bool, slots: Vector, terms: Vector, counts: Vector
) -> None:
    """List each text's different terms, and how often each occurs.

    `starts` has where each text begins among the code `points`, and the end. It is left with where each
    begins among the terms. `slots` is scratch space: two for each term that the longest text may have.
    """
    short_loops()
    start = used = 0
    for text in range(1, len(starts)):
        end = starts[text]
        found = view(terms, used, (TERMS_PER_CHARACTER * (end - start) + 1,))
        count = _hash_terms(view(points, start, (end - start,)), with_ngrams, found)
        used += _merge_repeats(view(terms, used, (count,)), view(counts, used, (count,)), slots)
        start = end
        starts[text] = used


@kernel
def _hash_terms(points: Vector, with_ngrams: bool, out: Vector) -> int:
    short_loops()
    count = end = 0
    whole = previous = _U64(0)
    while end < len(points):
        start = end
        kind = _kind(points[end])
        end += 1
        if kind == _SPACE:
            continue
        while kind == _LETTER and end < len(points) and _kind(points[end]) == _LETTER:
            end += 1
        word = _U64(0)
        for i in range(start, end):
            word = random_bits(word, points[i].item())
        out[count] = _hash(word, _WORD)
        out[count + 1] = _hash(random_bits(previous, 0) ^ word, _PAIR)
        count += 2 if previous else 1
        whole = random_bits(whole, 0) ^ word
        previous = word

        if end - start > (1 if with_ngrams else _LONG_WORD):
            three = _U64(_EDGE << _BITS | points[start])
            for i in range(start + 1, end + 1):  # character 3-grams and 4-grams
                letter = _U64(points[i] if i < end else _EDGE)
                four = random_bits(three, 0) ^ letter
                three = (three & _U64(2 ** (2 * _BITS) - 1)) << _U64(_BITS) | letter
                out[count] = _hash(three, _LETTERS)
                out[count + 1] = _hash(four, _LETTERS)
                count += 2 if i > start + 1 else 1
    out[count] = _hash(whole, _WHOLE)
    return count + 1


@inlined
def _kind(point: int) -> int:
    if point < len(_ASCII_KINDS):
        return _ASCII_KINDS[point]  # type: ignore[no-any-return]
    index = len(_FIRSTS) - 1
    while _FIRSTS[index] > point:
        index -= 1
    return _KINDS[index]  # type: ignore[no-any-return]


@inlined
def _hash(content: np.uint64, kind: int) -> np.uint32:
    return np.uint32(random_bits(content, kind) >> _U64(32))


@inlined
def _place(term: np.uint32, places: int) -> np.int64:
    """Maps a hash to one of `places` buckets, evenly and in order."""
    return np.int64(_U64(term) * _U64(places) >> _U64(32))


@kernel
def _merge_repeats(terms: Vector, counts: Vector, slots: Vector) -> int:
    """Moves the first of each term to the front, by a hash table. Returns how many there are."""
    short_loops()
    size = 2 * len(terms)
    kept = 0
    for slot in range(size):
        slots[slot] = -1
    for i in range(len(terms)):
        slot = int(_place(terms[i], size))
        while slots[slot] >= 0 and terms[slots[slot]] != terms[i]:
            slot = slot + 1 if slot + 1 < size else 0
        if slots[slot] < 0:
            slots[slot] = kept
            terms[kept] = terms[i]
            counts[kept] = 0
            kept += 1
        counts[slots[slot]] += 1
    return kept


def index_of(vocabulary: Vector) -> Vector:
    """Where a search for a term may start, in a vocabulary of ascending hashes."""
    places = vocabulary.astype(_U64) * _U64(len(vocabulary)) >> _U64(32)
    return places.searchsorted(np.arange(len(vocabulary) + 1, dtype=_U64)).astype(np.int32)


@entry
def weigh_terms(
    vocabulary: Vector, index: Vector, idf: Vector, starts: Vector, terms: Vector, weights: Vector
) -> None:
    """Turn counted terms into their places in the vocabulary and their tf-idf weights, and drop the unknown.

    A weight is (1 + log count) · idf, and each text's weights are scaled to a length of 1.
    """
    short_loops()
    start = kept = 0
    for text in range(1, len(starts)):
        first = kept
        squares = 0.0
        for i in range(start, starts[text]):
            term = terms[i]
            count = weights[i]
            place = index[_place(term, len(vocabulary))]
            while place < len(vocabulary) and vocabulary[place] < term:
                place += 1
            if place < len(vocabulary) and vocabulary[place] == term:
                terms[kept] = place
                weights[kept] = idf[place] * (1 + np.log(count) if count > 1 else 1)
                squares += weights[kept] * weights[kept]
                kept += 1
        for i in range(first, kept):
            weights[i] /= np.sqrt(squares)
        start = starts[text]
        starts[text] = kept
