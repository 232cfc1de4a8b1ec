"""Formats remedies, the options that would fix an error or a finding, as keywords, flags or form values."""

import shlex
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Protocol

from backprop.keywords import OPTIONS, SWITCH, TEXT, Option, OptionInfo


class Remedy(Protocol):
    """A `pb.Remedy`, or a view of one."""

    @property
    def condition(self) -> str: ...
    @property
    def option(self) -> str: ...
    @property
    def column(self) -> str: ...
    @property
    def values(self) -> Sequence[str]: ...


def with_remedies(message: str, remedies: Sequence[Remedy], format_option: Callable[[Remedy], str]) -> str:
    """The message followed by its remedies, such as "...; pass --sheet NAME".

    No punctuation directly follows an option, because users would copy it along with the option.
    """
    if not remedies:
        return message

    def phrase(remedy: Remedy) -> str:
        return f"{format_option(remedy)} {remedy.condition}".rstrip()

    # Remedies for the same column are alternatives ("or"). Those for different columns all apply ("and").
    is_one_problem = len({remedy.column for remedy in remedies} - {""}) <= 1
    opening = " Pass" if message.endswith((".", "?")) else "; pass"
    text = f"{message}{opening} {phrase(remedies[0])}"
    for previous, remedy in pairwise(remedies):
        if previous.condition:
            text += ","
        has_same_subject = (previous.column or previous.option) == (remedy.column or remedy.option)
        conjunction = "or" if is_one_problem or has_same_subject else "and"
        text += f" {conjunction} {phrase(remedy)}"
    return text


def as_keyword(remedy: Remedy) -> str:
    """Such as `missing={'age': ['?']}`. An ellipsis stands for what the user must fill in."""
    if remedy.option == "missing":
        words = repr(list(remedy.values)) if remedy.values else "[...]"
        return f"missing={{{remedy.column!r}: {words}}}" if remedy.column else f"missing={words}"
    if remedy.option == "kinds":
        column = repr(remedy.column) if remedy.column else "..."
        kind = repr(remedy.values[0]) if remedy.values else "..."
        return f"kinds={{{column}: {kind}}}"
    texts = as_texts(remedy)
    value = repr(_option(remedy.option).about.syntax.parse(texts)) if texts else "..."
    return f"{remedy.option}={value}"


def as_flag(remedy: Remedy) -> str:
    """Such as `--missing 'age=?'`, quoted for a shell."""
    option = _option(remedy.option)
    syntax = option.about.syntax
    texts = as_texts(remedy)
    if syntax is SWITCH:
        on, off = option.flags
        if not texts:
            return f"{on} or {off}"
        return on if syntax.parse(texts) else off
    flag = option.flags[0]
    if not texts:
        return f"{flag} {syntax.placeholder}"
    return " ".join(f"{flag} {shell_word(text)}" for text in texts)


def as_texts(remedy: Remedy) -> list[str]:
    """What to type for the option, in a flag or a form field. Empty if only the user can know."""
    column = remedy.column
    values = list(remedy.values)
    if not column and not values:
        return []
    if remedy.option == "kinds":
        return [f"{column or 'COLUMN'}={kind}" for kind in values or ["KIND"]]
    if remedy.option == "missing":
        prefix = f"{escape_equals(column)}=" if column else ""
        return [prefix + escape_equals(word) for word in values or ["WORD"]]
    if remedy.option == "separator":
        return list(map(separator_text, values))
    return values or [column]


def separator_text(separator: str) -> str:
    return {"\t": "tab", " ": "space"}.get(separator, separator)


def escape_equals(text: str) -> str:
    return text.replace("=", "\\=")


def shell_word(text: str) -> str:
    """Quote the text as one shell word, with control characters escaped."""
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
    if name == "force":
        return Option(name, OptionInfo(SWITCH, ""))
    return OPTIONS.get(name) or Option(name, OptionInfo(TEXT, ""))
