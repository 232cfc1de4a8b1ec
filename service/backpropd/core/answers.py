"""What a call asks of a model, and what it gets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Array
from backpropd.config.pace import pace
from backpropd.core.cache import Loaded
from backpropd.tables.frame import Frame

_WORK_AT_A_TIME = 10**10  # multiplications: a fraction of a second


class Asks(NamedTuple):
    """What is wanted beside the plain answer."""

    threshold: float | None = None
    interval: float | None = None
    explain: bool = False


PLAIN = Asks()


def asks_of(request: pb.PredictRequest | pb.StreamPredictRequest) -> Asks:
    if not (request.explain or request.HasField("threshold") or request.HasField("interval")):
        return PLAIN
    threshold = request.threshold if request.HasField("threshold") else None
    return checked_asks(
        threshold, request.interval if request.HasField("interval") else None, request.explain
    )


def checked_asks(threshold: object, interval: object, explain: object) -> Asks:
    """From a caller's values of any type, with None for those that were not given."""
    if not (threshold is None or (isinstance(threshold, int | float) and 0 <= threshold <= 1)):
        raise InvalidArgument("the threshold must be a probability, from 0 to 1", "threshold")
    if not (interval is None or (isinstance(interval, float) and 0 < interval < 1)):
        raise InvalidArgument("the interval must be a chance between 0 and 1, such as 0.9", "interval")
    if not (explain is None or isinstance(explain, bool)):
        raise InvalidArgument("explain must be true or false", "explain")
    return Asks(threshold, interval, bool(explain))


class Answer(NamedTuple):
    source: Loaded
    outputs: Sequence[Array]  # for each target, [rows, classes] probabilities or [rows] values
    findings: Sequence[pb.Finding] = ()
    kept: Sequence[pb.Series] = ()

    def part(self, rows: slice, findings: Sequence[pb.Finding]) -> "Answer":
        return Answer(self.source, [output[rows] for output in self.outputs], findings)


def answer(
    source: Loaded,
    frame: Frame,
    asks: Asks,
    findings: Sequence[pb.Finding] = (),
    kept: Sequence[pb.Series] = (),
) -> Answer:
    rows, step = frame.row_count, max(_WORK_AT_A_TIME // row_work(source, asks), 1)
    if rows <= step:
        return Answer(source, source.model.predict(frame), findings, kept)
    parts = []
    for start in range(0, rows, step):
        pace()
        parts.append(answer(source, frame.take(slice(start, start + step)), asks))
    outputs = [np.concatenate(each) for each in zip(*(part.outputs for part in parts), strict=True)]
    return Answer(source, outputs, findings, kept)


def row_work(source: Loaded, asks: Asks) -> int:
    """About how many multiplications one row takes."""
    return source.parameter_count


def row_bytes(source: Loaded, asks: Asks) -> int:
    """The most that one row adds to a reply."""
    return 8 * source.row_numbers
