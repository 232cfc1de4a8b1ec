"""Says so when a forecast is asked for a date far beyond the horizon that its score is for."""

from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.text import counted, quoted
from backpropd.model import Tensors
from backpropd.model.stored import array, require
from backpropd.model.wording import finding
from backpropd.tables.frame import Fields, Frame

_NAME = "far_dates"  # float64: the two fields of `FarDates`
_HORIZONS = 2


class FarDates(NamedTuple):
    column: int  # among a frame's numbers
    after: float

    @classmethod
    def beyond(cls, column: int, end: float, horizon: float) -> "FarDates":
        return cls(column, end + _HORIZONS * horizon * 1.02)  # months differ in length

    @classmethod
    def load(cls, fields: Fields, tensors: Tensors) -> "FarDates | None":
        """Raises InvalidArgument."""
        if _NAME not in tensors:
            return None
        stored = array(tensors, _NAME, np.float64)
        require(len(stored) == 2 and 0 <= stored[0] < len(fields.number_slots), _NAME)
        return cls(int(stored[0]), stored.item(1))

    def tensors(self) -> Tensors:
        return {_NAME: np.array(self, np.float64)}

    def count(self, frame: Frame) -> int:
        return int(np.count_nonzero(frame.numbers[:, self.column] > np.float64(self.after)))


def far_date_finding(name: str, rows: int) -> pb.Finding:
    message = (
        f"column {quoted(name)} is more than twice the model's horizon past the end of training in "
        f"{counted(rows, 'row')}, so its score does not hold there. Train it on newer rows"
    )
    remedy = pb.Remedy(condition="or, to be scored that far ahead, when you train", option="horizon")
    return finding("beyond_horizon", message, [name], remedy)
