"""Calendar months, which no fixed length of time describes. Times are in seconds since 1970."""

from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

import numpy as np

from backprop.wire import Array

if TYPE_CHECKING:
    from backpropd.model.onnx.graph import Value

T = TypeVar("T", Array, "Value")

DAY = 86_400
MONTH = 2_629_746  # the Gregorian mean
_FARTHEST_DAY = 10**9
# The calendar repeats every 400 years.
_ERA_MONTHS = 4800
_ERA_DAYS = 146_097


class Months(NamedTuple, Generic[T]):
    """Each is NaN where the time is."""

    numbers: T  # January 1970 is 0
    days_since_first: T
    days_until_last: T


def months_of(times: Array) -> Months[Array]:
    days = (times.astype(np.float64) // DAY).clip(-_FARTHEST_DAY, _FARTHEST_DAY)
    blanks = days * 0
    months = np.nan_to_num(days).astype(np.int64).astype("M8[D]").astype("M8[M]")
    first = months.astype("M8[D]").astype(np.int64)
    next_first = (months + 1).astype("M8[D]").astype(np.int64)
    return Months(months.astype(np.int64) + blanks, days - first, next_first - 1 - days)


def onnx_months_of(times: "Value") -> Months["Value"]:
    graph = times.graph
    first_days = np.arange(_ERA_MONTHS).astype("M8[M]").astype("M8[D]").astype(np.float64)

    def first_day(months: "Value") -> "Value":
        eras = graph.Floor(months / _ERA_MONTHS)
        places = months - eras * _ERA_MONTHS
        places = graph.Where(graph.IsNaN(places, dtype=bool), np.float64(0), places, dtype=np.float64)
        return graph.Gather(first_days, places.cast(np.int64)) + eras * _ERA_DAYS

    days = graph.Floor(times / DAY).apply("Clip", -_FARTHEST_DAY, _FARTHEST_DAY)
    # No month starts more than a few days from where months of the mean length would.
    nearest = graph.Floor(days * (DAY / MONTH) + 0.5)
    months = nearest - graph.Less(days, first_day(nearest), dtype=bool).cast(np.float64)
    return Months(months, days - first_day(months), first_day(months + 1) - days - 1)
