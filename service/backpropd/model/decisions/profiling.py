"""Chooses the bins of a `Profile`, and counts the training rows in them."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model import Tensors
from backpropd.model.decisions.counting import BINS, GROUP, kernels
from backpropd.model.decisions.profile import EDGES, UNKNOWN, ProfiledInputs, answer_columns
from backpropd.model.decisions.rare_codes import RareCodes
from backpropd.model.encoders import ENCODERS
from backpropd.model.heads.rule import Rule
from backpropd.model.inputs.knots import capped
from backpropd.tables.frame import MISSING, Frame
from backpropd.tables.row_major import reduce_columns

PERIOD_ROWS = 40
_FEWEST_GROUPS = 6
_RANGES = 10  # a number's ordinary values are cut into so many bins
_SHARES = np.arange(1, _RANGES) / _RANGES * (1 - 1e-9)
_FAR = 1e300
_TINY_SHARE = 0.02  # of the largest value
_COUNTER_MARGIN = 10  # the least for a year or a running number
# Finer bins of a probability would show differences between fits, not between rows.
_PROBABILITY_CUTS = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98)


class Periods(NamedTuple):
    """Short periods of a table that has a time."""

    rows: Frame  # PERIOD_ROWS of each in turn
    answers: Sequence[Array]  # the model's, to those rows
    is_late: Callable[[Frame], Array]  # for each of some training rows, whether it is among the latest


def learn_profile(
    inputs: ProfiledInputs,
    table: Iterable[Frame],
    sample: Frame,
    rules: Sequence[Rule],
    in_sample: Sequence[Array],
    out_of_fold: Sequence[Array],
    time_columns: Collection[str] = (),
    periods: Periods | None = None,
) -> Tensors:
    """`table` has all the training rows, a part at a time.

    `in_sample` has the model's answers to some of them, and `out_of_fold` the answers of the fold models.
    """
    rare = RareCodes(inputs, periods.is_late if periods else None)
    ranges, never_blank = _extremes(rare.counting(table), inputs)
    every_measure = range(len(inputs.measures))
    numbers = inputs.read_numbers(sample, every_measure)
    ordered = numbers.T.copy()
    ordered.sort()
    ascending = [column[: column.searchsorted(column.dtype.type(np.nan))] for column in ordered]
    edges = [
        _column_edges(field, values, low, high, field.name in time_columns, bool(periods))
        for field, values, (low, high) in zip(inputs.numbers, ascending, ranges.tolist(), strict=False)
    ]
    edges += [
        _edges(0, _FAR, _cuts(values[values != UNKNOWN])) for values in ascending[len(inputs.numbers) :]
    ]
    common = [
        _common_and_groups(codes) if column in rare.columns else _common(codes)
        for column, codes in enumerate(sample.codes.T)
    ]

    answers, labels = answer_columns(in_sample, rules)
    answer_edges = [
        _edges(-_FAR, _FAR, _cuts(values) if rule.positive is None else _PROBABILITY_CUTS)
        for values, rule in zip(np.sort(answers.T), rules, strict=False)
    ]
    answer_common = [_common(codes) for codes in labels.T]
    input_counts = _counts(numbers, rare.with_singles_unseen(sample.codes), edges, common)
    answer_counts = _counts(answers, labels, answer_edges, answer_common)
    profile = {
        "edges": _table(edges + answer_edges, np.float64),
        "common": _table(common + answer_common, np.int32),
        "counts": np.concatenate([input_counts, answer_counts]),
        "ranges": ranges,
        "whole": never_blank,
        "held_out": _counts(*answer_columns(out_of_fold, rules), answer_edges, answer_common),
    }
    if periods:
        numbers = inputs.read_numbers(periods.rows, every_measure)
        input_bins = _bins(numbers, rare.with_latecomers_unseen(periods.rows.codes), edges, common)
        answer_bins = _bins(*answer_columns(periods.answers, rules), answer_edges, answer_common)
        profile["periods"] = _share_ranges(np.hstack([input_bins, answer_bins]), profile["counts"])
    return profile


def learn_reliance(fields: Sequence[pb.Field], importances: Sequence[pb.Importance]) -> Tensors:
    """Nothing if the model gains from no column."""
    by_name = {each.column: each.importance for each in importances}
    gains = np.array([by_name[field.name] for field in fields]).clip(0)
    if not 0 < gains.max() < np.inf:
        return {}
    return {"reliance": (gains / gains.max()).astype(np.float32)}


def _share_ranges(bins: Array, counts: Array) -> Array:
    """Each bin's least and greatest share in a period. `bins` are the periods', and `counts` the table's.

    A period has few rows, so a histogram's ranges shrink to nothing as its chi-squared nears that of chance.
    """
    whole = counts / counts.sum(axis=1, keepdims=True)
    periods = np.split(bins, len(bins) // PERIOD_ROWS)
    shares = np.array([_counted(period) for period in periods]) / PERIOD_ROWS
    chi_squared = PERIOD_ROWS * (((shares - whole) ** 2).mean(axis=0) / whole.clip(1 / len(bins))).sum(axis=1)
    freedom = np.maximum(np.count_nonzero(counts, axis=1) - 1, 1)
    kept = (chi_squared / freedom - 1).clip(0, 1)[:, None]
    extremes = np.array([shares.min(axis=0), shares.max(axis=0)])
    return np.asarray((whole + kept * (extremes - whole)).clip(0, 1), np.float32)


def _extremes(table: Iterable[Frame], inputs: ProfiledInputs) -> tuple[Array, Array]:
    """Each number column's least and greatest value, and whether each profiled input is never blank."""
    low, high = np.full((2, len(inputs.numbers)), np.nan)
    has_blanks = np.zeros(len(inputs.fields), np.bool_)
    for part in table:
        least = reduce_columns(np.minimum, part.numbers)
        blank_numbers = np.isnan(least)
        if blank_numbers.any():
            least = reduce_columns(np.fmin, part.numbers)
        low = np.fmin(low, least)
        high = np.fmax(high, reduce_columns(np.fmax, part.numbers))
        blank_measures = np.array([measure.has_blanks(part) for measure in inputs.measures], np.bool_)
        blank_codes = reduce_columns(np.logical_or, part.codes == MISSING)
        has_blanks |= np.concatenate([blank_numbers, blank_measures, blank_codes])
    return np.nan_to_num(np.column_stack([low, high])).clip(-_FAR / 8, _FAR / 8), ~has_blanks


def _counts(numbers: Array, codes: Array, edges: Sequence[list[float]], common: Sequence[Array]) -> Array:
    return _counted(_bins(numbers, codes, edges, common))


def _bins(numbers: Array, codes: Array, edges: Sequence[list[float]], common: Sequence[Array]) -> Array:
    bins = np.empty((len(numbers), len(edges) + len(common)), np.uint8)
    kernels().assign_bins(numbers, _table(edges, np.float64), codes, _table(common, np.int32), bins)
    return bins


def _counted(bins: Array) -> Array:
    counts = np.zeros(bins.shape[1] * BINS, np.int64)
    kernels().add_counts(bins, counts)
    return counts.reshape(-1, BINS)


def _table(rows: Sequence[Array | list[float]], dtype: type[np.generic]) -> Array:
    return np.array(rows, dtype).reshape(-1, EDGES)


def _column_edges(
    field: pb.Field, ascending: Array, low: float, high: float, tells_time: bool, has_periods: bool
) -> list[float]:
    least_margin = max(encoder.least_margin(field) for encoder in ENCODERS)
    if not (least_margin or tells_time):
        below, above = _fences(ascending, low, high)
        cuts = _cuts(ascending)
        if has_periods and len(cuts) == _RANGES - 1:
            # One period may fill a whole range, as winter does the lowest. Another unit must not pass for it.
            tiny = max(abs(low), abs(high)) * _TINY_SHARE
            cuts = sorted({*cuts, *(cut for cut in (-tiny, tiny) if max(below, low - tiny) < cut < high)})
        return _edges(below, above, cuts)
    # New rows bring new dates, years and running numbers, so only outliers are counted apart.
    margin = max(high - low, least_margin or _COUNTER_MARGIN)
    return _edges(low - (least_margin or margin), high + margin, [])


def _fences(ascending: Array, low: float, high: float) -> tuple[float, float]:
    """Outlier limits. Each is as far beyond the range as the range is beyond the quartile, for long tails."""
    count = len(ascending)
    first, third = (ascending.item(count // 4), ascending.item(3 * count // 4)) if count else (low, high)
    least_margin = (high - low) / 10 or abs(low) or 1
    below = low - max(first - low, least_margin)
    above = high + max(high - third, least_margin)
    if 20 * low > first > 0:  # in a column that stays well above zero, a tiny value suggests another unit
        below = max(below, low / 5)
    return below, above


def _cuts(ascending: Array) -> list[float]:
    """Cuts lie halfway between values, so a float32 and a float64 of one number fall in the same bin."""
    ends = np.flatnonzero(ascending[1:] != ascending[:-1])  # of each run of equal values but the last
    if len(ends) >= EDGES - 2:
        ends = ends[_even_shares(ends, len(ascending))]
    return [ascending.item(end) / 2 + ascending.item(end + 1) / 2 for end in dict.fromkeys(ends.tolist())]


def _even_shares(ends: Array, count: int) -> Array:
    """Which ends cut the values into ranges of about equal counts."""
    sizes = np.diff(ends, prepend=-1, append=count - 1).astype(np.float64)
    running = capped(sizes, _RANGES).cumsum()
    return np.asarray(running[:-2].searchsorted(_SHARES * running[-1]))


def _edges(below: float, above: float, cuts: Sequence[float]) -> list[float]:
    inner = [min(max(cut, below), above) for cut in cuts]
    return [below, *inner] + [above] * (EDGES - 1 - len(cuts))


def _common(codes: Array) -> Array:
    """The codes that get a bin. Rare ones do not: sampling noise in their counts would look like drift."""
    counts = np.bincount(codes[codes >= 0])
    ranked = np.argsort(-counts, kind="stable")[:EDGES]
    ranked = ranked[counts[ranked] >= max(5, len(codes) / 500)]
    return np.pad(ranked, (0, EDGES - len(ranked)), constant_values=-1)


def _common_and_groups(codes: Array) -> Array:
    """For more codes than there are bins. In groups, a change among the rarer ones still shows."""
    common = _common(codes)
    common[EDGES - _FEWEST_GROUPS :] = GROUP
    common[common == -1] = GROUP
    return common
