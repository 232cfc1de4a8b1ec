"""Refusing options that a call does not take. Ignoring one would give a wrong answer with no sign."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from functools import lru_cache

from backprop.errors import InvalidArgument
from backprop.text import quoted

_LONGEST_NAME = 80
_MISSPELT = 0.75  # difflib's similarity: "treshold" has 0.94 and "explanation" 0.78, but "internal_id" 0.74


def refuse_unknown(names: Iterable[str], known: Collection[str], place: str) -> None:
    """`place` completes "there is no option ... in", as "the query" does."""
    for name in names:
        if name not in known:
            raise _unknown(name, known, place)


def refuse_misspelt(names: Iterable[str], known: Collection[str], place: str) -> None:
    """For a place where other programs may put names of their own. Only a near miss of ours is refused."""
    for name in names:
        if name not in known and nearest(name, known):
            raise _unknown(name, known, place)


def nearest(name: str, known: Collection[str], cutoff: float = _MISSPELT) -> str | None:
    return _nearest(name[:_LONGEST_NAME].lower(), tuple(known), cutoff)


@lru_cache(64)  # some clients send the same names of their own with every call
def _nearest(name: str, known: tuple[str, ...], cutoff: float) -> str | None:
    matches = get_close_matches(name, known, 1, cutoff)
    return matches[0] if matches else None


def _unknown(name: str, known: Collection[str], place: str) -> InvalidArgument:
    if match := nearest(name, known, cutoff=0.6):
        advice = f"did you mean {match!r}?"
    elif known:
        advice = f"it takes {quoted(*known)}"
    else:
        advice = "it takes none here"
    return InvalidArgument(f"there is no option {quoted(name)} in {place}; {advice}", name[:_LONGEST_NAME])
