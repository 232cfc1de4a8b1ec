"""Naming columns, and finding them by the names that people give them."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count

from backprop.errors import InvalidArgument
from backprop.text import quoted
from backpropd.tables.parse.spelling import clean, loose

_NUMBERED = re.compile(r"(\.\d+| \(\d+\))$")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#|[^\W\d_]+")


def find_column(names: Sequence[str], wanted: str, field: str) -> int:
    """The column with exactly that name, or else loosely that name, or else that position from 0."""
    key = loose(wanted)
    found = [index for index, name in enumerate(names) if name == wanted]
    if not found:
        found = [index for index, name in enumerate(names) if loose(name) == key]
    if len(found) == 1:
        return found[0]
    if found:
        choices = " or ".join(f"{quoted(names[index])} at position {index}" for index in found[:4])
        raise InvalidArgument(f"{quoted(wanted)} could be {choices}; give its position", field)
    if is_position(key) and int(key) < len(names):
        return int(key)
    raise InvalidArgument(f"no column named {quoted(wanted)}; {suggestion(names, wanted)}", field)


def suggestion(names: Sequence[str], wanted: str) -> str:
    if names and all(map(is_position, names)):
        return f"the table has no header, so its columns are known by position, 0 to {len(names) - 1}"
    if closest := closest_name(names, wanted):
        return f"did you mean {quoted(closest)}?"
    return f"the columns are {quoted(*names)}" if names else "there are no columns"


def closest_name(names: Sequence[str], wanted: str) -> str:
    """Empty if none is close. Positions are no names."""
    if all(map(is_position, names)):
        return ""
    by_key = {loose(name[:100]): name for name in names[:2000]}
    closest = difflib.get_close_matches(loose(wanted[:100]), by_key, n=1)
    return by_key[closest[0]] if closest else ""


def name_words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def is_position(name: str) -> bool:
    return name.isascii() and name.isdigit() and len(name) < 10


def positions(count: int) -> list[str]:
    """The names of columns that have none."""
    return [str(position) for position in range(count)]


def header_names(header: Iterable[str]) -> list[str]:
    """Names each nameless column by its position, with a suffix if another column has that name."""
    names = list(map(clean, header))
    given = set(names)
    for position in (position for position, name in enumerate(names) if not name):
        names[position] = str(position)
        while names[position] in given:
            names[position] += f" ({position})"
    return names


def shared_names(names: Sequence[str]) -> dict[str, list[int]]:
    """The names that several columns have, with their positions."""
    places = defaultdict(list)
    for position, name in enumerate(names):
        places[name].append(position)
    return {name: found for name, found in places.items() if len(found) > 1}


def deduplicated(names: Sequence[str]) -> list[str]:
    """x, x and x become x, x.1 and x.2, so that a file and pandas' reading of it have the same names."""
    apart = list(names)
    taken = set(names)
    for name, places in shared_names(names).items():
        free = (each for number in count(1) if (each := f"{name}.{number}") not in taken)
        for position in places[1:]:
            apart[position] = next(free)
    return apart


def with_trained_names(names: Sequence[str], trained: Iterable[str]) -> list[str]:
    """Gives columns that share a name the numbered names from training, if training had as many."""
    known = list(names)
    given = set(names)
    trained_names = defaultdict(list)
    if len(given) == len(known):
        return known
    shared = shared_names(names)
    for name in trained:
        trained_names[name if name in given else _NUMBERED.sub("", name)].append(name)
    for name, places in shared.items():
        if len(trained_names[name]) == len(places):
            for position, own in zip(places, trained_names[name], strict=True):
                known[position] = own
    return known
