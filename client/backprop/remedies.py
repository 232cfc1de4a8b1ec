"""The options that would settle an error or a finding: as keywords, as flags or as a form's fields."""

import shlex
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Protocol

from backprop.keywords import OPTIONS, SWITCH, TEXT, About, Option


class Remedy(Protocol):
    """The message of that name, or a view of it."""

    @property
    def condition(self) -> str: ...
    @property
    def option(self) -> str: ...
    @property
    def column(self) -> str: ...
    @property
    def values(self) -> Sequence[str]: ...


def advised(message: str, remedies: Sequence[Remedy], word: Callable[[Remedy], str]) -> str:
    """No stop or comma follows an option directly, where it would be copied with it."""
    if not remedies:
        return message
    # One column's remedies are alternatives. Those of several are all to be taken.
    is_one_problem = len({remedy.column for remedy in remedies} - {""}) <= 1
    opening = " Pass" if message.endswith((".", "?")) else "; pass"
    advice = f"{message}{opening} {word(remedies[0])} {remedies[0].condition}".rstrip()
    for before, remedy in pairwise(remedies):
        is_alternative = is_one_problem or (before.column or before.option) == (
            remedy.column or remedy.option
        )
        advice += f"{',' if before.condition else ''} {'or' if is_alternative else 'and'} "
        advice += f"{word(remedy)} {remedy.condition}".rstrip()
    return advice


def as_keyword(remedy: Remedy) -> str:
    """Such as `missing={'age': ['?']}`."""
    name, column, values = remedy.option, remedy.column, list(remedy.values)
    if name == "missing":
        given = repr(values) if values else "[...]"
    elif name == "kinds":
        return f"kinds={{{repr(column) if column else '...'}: {repr(values[0]) if values else '...'}}}"
    else:
        texts = as_texts(remedy)
        return f"{name}={repr(_option(name).about.syntax.parse(texts)) if texts else '...'}"
    return f"{name}={{{column!r}: {given}}}" if column else f"{name}={given}"


def as_flag(remedy: Remedy) -> str:
    """Such as `--missing 'age=?'`, ready for a shell."""
    option, texts = _option(remedy.option), as_texts(remedy)
    syntax, (flag, *opposite) = option.about.syntax, option.flags
    if syntax is SWITCH:
        return (flag if syntax.parse(texts) else opposite[0]) if texts else f"{flag} or {opposite[0]}"
    return " ".join(f"{flag} {shell_word(text)}" for text in texts) or f"{flag} {syntax.placeholder}"


def as_texts(remedy: Remedy) -> list[str]:
    """What to type for the option, in a flag or a field. Empty if only the user can know."""
    name, column, values = remedy.option, remedy.column, list(remedy.values)
    if name == "kinds":
        return [f"{column or 'COLUMN'}={kind}" for kind in values or ["KIND"] * bool(column)]
    if name == "missing":
        words = values or ["WORD"] * bool(column)
        return [
            "=".join(part.replace("=", "\\=") for part in [column] * bool(column) + [word]) for word in words
        ]
    if name == "separator":
        return [{"\t": "tab", " ": "space"}.get(value, value) for value in values]
    return values or [column] * bool(column)


def shell_word(text: str) -> str:
    """One word for a shell, with nothing in it that a terminal would obey."""
    if text.isprintable():
        return shlex.quote(text)
    escaped = (
        char
        if char.isprintable() and char not in "'\\"
        else "".join(f"\\x{byte:02x}" for byte in char.encode())
        for char in text
    )
    return f"$'{''.join(escaped)}'"


def _option(name: str) -> Option:
    return OPTIONS.get(name) or Option(name, About(TEXT, ""))
