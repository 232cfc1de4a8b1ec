"""What a column's name says of it."""

import re

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")


def words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
