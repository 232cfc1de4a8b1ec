"""A column's categories, in an order that depends on neither the rows' order nor the file's form."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from backpropd.tables.parse.numerals import bare_value
from backpropd.tables.parse.spelling import (
    BOOLEANS,
    MISSING_AMONG_WORDS,
    TRUTHS,
    folded,
    folded_with_case,
    loose,
)

_REGION = re.compile(r"[A-Z]{2}|APAC|EMEA|LATAM")
_CODE = re.compile(r"(?=.*\d)\S+|..?|(.)\1\1", re.IGNORECASE)  # a1, b, Co and the Aaa of a bond
_SMALL_LETTERS = re.compile("[a-z]{3}")
_SHORT_WORDS = {"no", "ok", "ja", "si", "sí", "да", "up", "on", "in", "mr", "ms", "dr"}


def boolean_levels(counts: Mapping[str, int]) -> list[str]:
    by_count = sorted(counts, key=lambda text: (counts[text], text))
    spellings = {TRUTHS[loose(text)]: text for text in by_count if loose(text) in BOOLEANS}
    return [spellings.get(truth, str(truth)) for truth in (False, True)]


def category_levels(counts: Mapping[str, int], as_written: bool) -> list[str]:
    """Unless they are wanted `as_written`, each category is kept only in its commonest spelling."""
    keys = {text: loose(text) for text in counts}
    levels = [text for text, key in keys.items() if key not in MISSING_AMONG_WORDS]
    if as_written:  # among numbers, NA and the like still mean a missing value
        has_words = any(bare_value(text) is None for text in levels)
        levels = [
            text for text, key in keys.items() if key not in MISSING_AMONG_WORDS or has_words or key == "n/a"
        ]
    else:
        if "NA" in keys and any(_REGION.fullmatch(text) and keys[text] not in TRUTHS for text in levels):
            levels.append("NA")  # North America, or Namibia
        levels = [commonest(group, counts) for group in _spellings(levels)]
    values = {
        text: value
        for text in levels
        if text[0] in "+-.0123456789" and (value := bare_value(text)) is not None
    }
    return sorted(levels, key=lambda text: (values.get(text, math.inf), keys[text], text))


def commonest(spellings: Collection[str], counts: Mapping[str, int]) -> str:
    return min(spellings, key=lambda text: (-counts[text], len(text), not text.istitle(), text))


def grouped(texts: Iterable[str], key: Callable[[str], str]) -> list[list[str]]:
    groups = defaultdict(list)
    for text in texts:
        groups[key(text)].append(text)
    return list(groups.values())


def _spellings(texts: list[str]) -> list[list[str]]:
    """Groups the spellings of each category. Case counts in codes, and in a column of many such as aBc."""
    groups = grouped(texts, folded)
    all_codes = len(groups) < len(texts) and 3 * sum(map(_has_mixed_case, texts)) > len(texts)
    categories = []
    for group in groups:
        if len(group) > 1 and (all_codes or _is_code(group[0])):
            categories += grouped(group, folded_with_case)
        else:
            categories.append(group)
    return categories


def _is_code(text: str) -> bool:
    return bool(_CODE.fullmatch(key := folded(text))) and key not in _SHORT_WORDS


def _has_mixed_case(text: str) -> bool:
    """True for aBc, but not for names such as McCain, which have a run of small letters."""
    is_usual = text in (text.lower(), text.upper(), text.title())
    return not is_usual and " " not in text and not _SMALL_LETTERS.search(text)
