"""What a call asks of a model, and what it gets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Array
from backpropd.config.pace import pace
from backpropd.core.cache import Loaded
from backpropd.model.decisions import Rule
from backpropd.tables.frame import Frame

Pairs = Sequence[tuple[Array, Array]]

_WORK_AT_A_TIME = 10**10  # multiplications: a fraction of a second


class Asks(NamedTuple):
    """What is wanted beside the plain answer."""

    threshold: float | None = None
    interval: float | None = None
    explain: bool = False
    monitored: bool = True  # whether its rows count towards the drift of recent calls


PLAIN = Asks()
ASK_NAMES = ("threshold", "interval", "explain")  # as callers give them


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
    """`outputs` to `reasons` have an item for each target. The last two are empty unless asked for."""

    source: Loaded
    outputs: Sequence[Array]  # [rows, classes] probabilities, or [rows] values
    rules: Sequence[Rule]  # how labels are chosen
    intervals: Pairs  # the lower and upper ends
    reasons: Pairs  # the [rows] base, and the [rows, inputs] contributions
    findings: Sequence[pb.Finding]
    kept: Sequence[pb.Series]

    def values(self, target: int) -> Array:
        """For each row, its label or its number."""
        output = self.outputs[target]
        if output.ndim == 1:
            return output
        return self.source.targets[target].labels.take(self.rules[target].choose(output))

    def part(self, rows: slice, findings: Sequence[pb.Finding]) -> "Answer":
        outputs = [output[rows] for output in self.outputs]
        intervals = [(lower[rows], upper[rows]) for lower, upper in self.intervals]
        reasons = [(base[rows], contributions[rows]) for base, contributions in self.reasons]
        return Answer(self.source, outputs, self.rules, intervals, reasons, findings, ())


def answer(
    source: Loaded,
    frame: Frame,
    asks: Asks,
    findings: Sequence[pb.Finding] = (),
    kept: Sequence[pb.Series] = (),
) -> Answer:
    decisions = source.decisions
    rules = decisions.own_rules if asks.threshold is None else decisions.rules(asks.threshold)
    rows, step = frame.row_count, _WORK_AT_A_TIME // row_work(source, asks) + 1
    if rows <= step:
        outputs = source.model.predict(frame)
        intervals: Pairs = () if asks.interval is None else decisions.intervals(frame, outputs, asks.interval)
        reasons = decisions.explain(frame, outputs) if asks.explain else ()
        return Answer(source, outputs, rules, intervals, reasons, findings, kept)
    parts = []
    for start in range(0, rows, step):
        pace()
        parts.append(answer(source, frame.take(slice(start, start + step)), asks))
    outputs = _joined([part.outputs for part in parts])
    intervals = _joined_pairs([part.intervals for part in parts])
    return Answer(
        source, outputs, rules, intervals, _joined_pairs([part.reasons for part in parts]), findings, kept
    )


def _joined(parts: Sequence[Sequence[Array]]) -> list[Array]:
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


def _joined_pairs(parts: Sequence[Pairs]) -> Pairs:
    return [(first, second) for first, second in map(_joined, zip(*parts, strict=True))]


def row_work(source: Loaded, asks: Asks) -> int:
    """About how many multiplications one row takes."""
    return source.multiplications * (1 + source.decisions.explain_passes if asks.explain else 1)


def row_bytes(source: Loaded, asks: Asks) -> int:
    """The most that one row adds to a reply."""
    if asks is PLAIN:
        return 8 * source.row_numbers
    extra = (0 if asks.interval is None else 2) + (1 + source.input_count if asks.explain else 0)
    return 8 * (source.row_numbers + extra * len(source.targets))
