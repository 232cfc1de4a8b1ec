"""The names that users write for the values of protobuf enums."""

from functools import cache
from typing import Any


@cache
def enum_names(enum: Any) -> dict[int, str]:
    """ACTIVATION_LEAKY_RELU is "leaky_relu". Zero has no name."""
    prefix = enum.values_by_number[0].name.removesuffix("UNSPECIFIED")
    return {value.number: value.name.removeprefix(prefix).lower() for value in enum.values if value.number}
