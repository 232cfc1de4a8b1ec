"""Why a row got its answer, in words that need no statistics."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from backprop.text import number, shorten

if TYPE_CHECKING:
    from backprop.prediction import TargetPrediction

_LONGEST_CELL = 60


class Reason(NamedTuple):
    column: str
    cell: str
    contribution: float
    is_probability: bool

    @property
    def fact(self) -> str:
        cell = " ".join(self.cell.split())
        return f"{self.column} = {shorten(cell, _LONGEST_CELL)}" if cell else f"{self.column} is missing"

    @property
    def effect(self) -> str:
        size = abs(self.contribution)
        text = (
            f"{size:.2f}"
            if self.is_probability and size >= 0.01
            else number(size, 1 if self.is_probability else 3)
        )
        return f"{'-' if self.contribution < 0 else '+'}{text}"

    def __str__(self) -> str:
        """Such as "Contract = Month-to-month  +0.21"."""
        return f"{self.fact}  {self.effect}"


def strongest(
    columns: Sequence[str],
    cells: Sequence[str],
    contributions: Sequence[float],
    most: int,
    is_probability: bool,
) -> list[Reason]:
    """One row's reasons, largest first. A column that moved nothing is no reason."""
    order = sorted(range(len(columns)), key=lambda place: -abs(contributions[place]))[:most]
    return [Reason(columns[i], cells[i], contributions[i], is_probability) for i in order if contributions[i]]


def explained(target: "TargetPrediction") -> str:
    """What a target's contributions move."""
    if not target.class_names:
        return target.name
    label = f"{target.name} = {target.positive}" if target.positive else "the predicted class"
    return f"the probability of {label}"
