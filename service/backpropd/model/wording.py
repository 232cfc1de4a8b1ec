"""The words of messages and findings."""

from collections.abc import Sequence
from typing import Any

from backprop import v1 as pb


def word(enum: Any, value: int) -> str:
    """An enum's value as users type it, such as "leaky_relu"."""
    return str(enum.Name(value)).removeprefix(enum.Name(0).removesuffix("UNSPECIFIED")).lower()


def finding(
    code: str, message: str, columns: Sequence[str] = (), *remedies: pb.Remedy, serious: bool = False
) -> pb.Finding:
    return pb.Finding(code=code, message=message, columns=columns, remedies=remedies, serious=serious)
