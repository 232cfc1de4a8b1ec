"""Finding columns by the names that people give them."""

import difflib
from collections.abc import Sequence

from backprop.errors import InvalidArgument
from backprop.text import quoted
from backpropd.tables.parse.spelling import loose


def find_column(names: Sequence[str], wanted: str, field: str) -> int:
    """The column with exactly that name, or else loosely that name, or else that position from 0."""
    key = loose(wanted)
    found = [index for index, name in enumerate(names) if name == wanted] or [
        index for index, name in enumerate(names) if loose(name) == key
    ]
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
    by_key = {loose(name[:100]): name for name in names[:2000]}
    if closest := difflib.get_close_matches(loose(wanted[:100]), by_key, n=1):
        return f"did you mean {quoted(by_key[closest[0]])}?"
    return f"the columns are {quoted(*names)}" if names else "there are no columns"


def is_position(name: str) -> bool:
    return name.isascii() and name.isdigit() and len(name) < 10


def positions(count: int) -> list[str]:
    """The names of columns that have none."""
    return [str(position) for position in range(count)]
