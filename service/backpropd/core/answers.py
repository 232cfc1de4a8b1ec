"""The options of a prediction, and its answer."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Array
from backpropd.config.cancellation import check_cancelled
from backpropd.core.cache import LoadedVersion
from backpropd.model.decisions import Rule
from backpropd.tables import Batch
from backpropd.tables.frame import Frame

Pairs = Sequence[tuple[Array, Array]]

_WORK_BETWEEN_CHECKS = 10**10  # multiplications between two cancellation checks: a fraction of a second


class PredictionOptions(NamedTuple):
    """What a caller wants beside the plain answer."""

    threshold: float | None = None
    interval: float | None = None
    explain: bool = False
    monitor: bool = True


NO_OPTIONS = PredictionOptions()
OPTION_NAMES = PredictionOptions._fields


def requested_options(request: pb.PredictRequest | pb.StreamPredictRequest) -> PredictionOptions:
    threshold = request.threshold if request.HasField("threshold") else None
    interval = request.interval if request.HasField("interval") else None
    monitor = request.monitor if request.HasField("monitor") else None
    if threshold is None and interval is None and monitor is None and not request.explain:
        return NO_OPTIONS
    return checked_options(threshold, interval, request.explain, monitor)


def checked_options(
    threshold: object = None, interval: object = None, explain: object = None, monitor: object = None
) -> PredictionOptions:
    """From a caller's values, which may be of any type."""
    if not (threshold is None or (isinstance(threshold, int | float) and 0 <= threshold <= 1)):
        raise InvalidArgument("the threshold must be a probability, from 0 to 1", "threshold")
    if not (interval is None or (isinstance(interval, float) and 0 < interval < 1)):
        raise InvalidArgument("the interval must be a probability between 0 and 1, such as 0.9", "interval")
    for name, switch in (("explain", explain), ("monitor", monitor)):
        if not (switch is None or isinstance(switch, bool)):
            raise InvalidArgument(f"{name} must be true or false", name)
    return PredictionOptions(threshold, interval, bool(explain), monitor is not False)


class Answer(NamedTuple):
    """`outputs` and `rules` have an item for each target. So do the next two, if they were asked for."""

    loaded: LoadedVersion
    inputs: Frame
    outputs: Sequence[Array]  # [rows, classes] probabilities, or [rows] values
    rules: Sequence[Rule]  # how labels are chosen
    intervals: Pairs  # the lower and upper ends
    shapley_values: Pairs  # the [rows] base, and the [rows, inputs] contributions
    findings: Sequence[pb.Finding]
    kept: Sequence[pb.Series]
    options: PredictionOptions
    written: Mapping[str, list[str]]  # for the prediction log

    def values(self, target: int) -> Array:
        """For each row, its label or its number."""
        output = self.outputs[target]
        if output.ndim == 1:
            return output
        return self.loaded.targets[target].labels.take(self.rules[target].choose(output))

    def part(self, first_row: int, batch: Batch) -> "Answer":
        """The answer to one of several requests whose inputs were stacked."""
        rows = slice(first_row, first_row + batch.inputs.row_count)
        outputs = [output[rows] for output in self.outputs]
        intervals = [(lower[rows], upper[rows]) for lower, upper in self.intervals]
        shapley_values = [(base[rows], contributions[rows]) for base, contributions in self.shapley_values]
        results = outputs, self.rules, intervals, shapley_values
        return Answer(self.loaded, batch.inputs, *results, batch.findings, (), self.options, batch.written)


def compute_answer(
    loaded: LoadedVersion,
    inputs: Frame,
    options: PredictionOptions,
    findings: Sequence[pb.Finding] = (),
    kept: Sequence[pb.Series] = (),
    written: Mapping[str, list[str]] = {},
) -> Answer:
    decisions = loaded.decisions
    rules = decisions.own_rules if options.threshold is None else decisions.rules(options.threshold)
    chunk_rows = _WORK_BETWEEN_CHECKS // row_work(loaded, options) + 1
    intervals: Pairs = ()
    shapley_values: Pairs = ()
    if inputs.row_count <= chunk_rows:
        outputs = loaded.model.predict(inputs)
        if options.interval is not None:
            intervals = decisions.intervals(inputs, outputs, options.interval)
        if options.explain:
            shapley_values = decisions.explain(inputs, outputs)
    else:
        chunks = []
        for start in range(0, inputs.row_count, chunk_rows):
            check_cancelled()
            chunks.append(compute_answer(loaded, inputs.take(slice(start, start + chunk_rows)), options))
        outputs = _joined([chunk.outputs for chunk in chunks])
        intervals = _joined_pairs([chunk.intervals for chunk in chunks])
        shapley_values = _joined_pairs([chunk.shapley_values for chunk in chunks])
    return Answer(loaded, inputs, outputs, rules, intervals, shapley_values, findings, kept, options, written)


def _joined(chunks: Sequence[Sequence[Array]]) -> list[Array]:
    return [np.concatenate(each) for each in zip(*chunks, strict=True)]


def _joined_pairs(chunks: Sequence[Pairs]) -> Pairs:
    return [(first, second) for first, second in map(_joined, zip(*chunks, strict=True))]


def row_work(loaded: LoadedVersion, options: PredictionOptions) -> int:
    """About how many multiplications one row takes."""
    if options.explain:
        return loaded.multiplications * (1 + loaded.decisions.explain_passes)
    return loaded.multiplications


def row_bytes(loaded: LoadedVersion, options: PredictionOptions) -> int:
    """The most that one row adds to a reply."""
    numbers = loaded.row_numbers
    if options.interval is not None:
        numbers += 2 * len(loaded.targets)
    if options.explain:
        numbers += (1 + loaded.input_count) * len(loaded.targets)
    return 8 * numbers
