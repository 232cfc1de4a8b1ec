"""The words of messages and findings."""

from collections.abc import Sequence
from typing import Any

from backprop import v1 as pb

_LONGEST, _MOST = 60, 8


def quoted(*texts: str) -> str:
    """Users' texts, shortened, for a sentence."""
    shown = [repr(text if len(text) <= _LONGEST else text[:_LONGEST] + "…") for text in texts[:_MOST]]
    return ", ".join(shown) + (f" and {len(texts) - _MOST:,} more" if len(texts) > _MOST else "")


def word(enum: Any, value: int) -> str:
    """An enum's value as users type it, such as "leaky_relu"."""
    return str(enum.Name(value)).removeprefix(enum.Name(0).removesuffix("UNSPECIFIED")).lower()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def finding(code: str, message: str, columns: Sequence[str] = ()) -> pb.Finding:
    return pb.Finding(code=code, message=message, columns=columns)
