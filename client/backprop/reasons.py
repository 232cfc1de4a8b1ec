"""Turns a row's Shapley values into short reasons, such as "Contract = Month-to-month  +0.21"."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from backprop.text import number, shorten

if TYPE_CHECKING:
    from backprop.prediction import TargetPrediction

_MAX_CELL_LENGTH = 60


class Reason(NamedTuple):
    column: str
    cell: str
    contribution: float
    is_probability: bool

    @property
    def fact(self) -> str:
        cell = " ".join(self.cell.split())
        return f"{self.column} = {shorten(cell, _MAX_CELL_LENGTH)}" if cell else f"{self.column} is missing"

    @property
    def effect(self) -> str:
        size = abs(self.contribution)
        if not self.is_probability:
            text = number(size, 3)
        elif size >= 0.01:
            text = f"{size:.2f}"
        else:
            text = number(size, 1)
        return f"{'-' if self.contribution < 0 else '+'}{text}"

    def __str__(self) -> str:
        """Such as "Contract = Month-to-month  +0.21"."""
        return f"{self.fact}  {self.effect}"


def top_reasons(
    columns: Sequence[str],
    cells: Sequence[str],
    contributions: Sequence[float],
    limit: int,
    is_probability: bool,
) -> list[Reason]:
    """Up to `limit` reasons for one row, largest first. Columns that contributed nothing are left out."""
    order = sorted(range(len(columns)), key=lambda i: -abs(contributions[i]))[:limit]
    return [Reason(columns[i], cells[i], contributions[i], is_probability) for i in order if contributions[i]]


def explained(target: "TargetPrediction") -> str:
    """The quantity that a target's Shapley values explain, such as "the probability of Churn = Yes"."""
    if not target.class_names:
        return target.name
    label = f"{target.name} = {target.positive}" if target.positive else "the predicted class"
    return f"the probability of {label}"
