"""Chooses the bins of a `Profile`, and counts the training rows in them."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model import Tensors
from backpropd.model.decisions.counting import BINS, kernels
from backpropd.model.decisions.pairs import Pairs, choose_pairs
from backpropd.model.decisions.profile import PLACES, answer_channels, input_fields, numbers_of
from backpropd.model.heads.rule import Rule
from backpropd.model.inputs.knots import capped
from backpropd.tables.frame import MISSING, Frame
from backpropd.tables.row_major import down_columns

_RANGES = 10  # that a number's ordinary values are cut into
_SHARES = np.arange(1, _RANGES) / _RANGES * (1 - 1e-9)
_FAR = 1e300
_DECADE = 3.2e8  # seconds
# Finer steps of a probability tell more of the fit that gave it than of the rows.
_CHANCES = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98)
_NO_PAIRS = np.empty((0, 0), np.int32)


def learn_profile(
    table: Iterable[Frame],
    sample: Frame,
    rules: Sequence[Rule],
    own: Sequence[Array],
    held_out: Sequence[Array],
    clocks: Collection[str] = (),
) -> Tensors:
    """`table` has all the training rows, a part at a time. `own` has the model's answers to some of them, and
    `held_out` the answers of fits that had not learnt from their rows. `clocks` only tell the time."""
    numbered, worded, _ = input_fields(sample.fields)
    (ranges, whole), numbers = _extremes(table, sample), numbers_of(sample, worded)
    ordered = numbers.T.copy()
    ordered.sort()
    known = [column[: column.searchsorted(column.dtype.type(np.nan))] for column in ordered]
    edges, few = [], []
    for field, values, extremes in zip(numbered, known, ranges.tolist(), strict=False):
        is_clock, ends = field.kind == pb.COLUMN_KIND_DATE or field.name in clocks, _ends(values)
        edges.append(
            _clock_edges(field, *extremes)
            if is_clock
            else _edges(*_fences(values, *extremes), _cuts(values, ends))
        )
        few.append(field.kind == pb.COLUMN_KIND_NUMBER and not is_clock and len(ends) < PLACES - 2)
    edges += [_edges(-_FAR, _FAR, _cuts(values, _ends(values))) for values in known[len(numbered) :]]
    common = [_common(codes) for codes in sample.codes.T]
    bins = _bins(numbers, edges, sample.codes, common)
    coded = np.array(few + [False] * len(worded) + [True] * len(common), np.bool_)
    pairs, counts = choose_pairs(bins, coded), _counts(bins)
    layout = Pairs(pairs, counts)
    joint = np.zeros(counts.size + layout.size, np.int64)
    if layout.size:
        kernels().tally(bins, layout.places, layout.layout, joint)

    answers = [answer_channels(each, rules) for each in (own, held_out)]
    answer_edges = [
        _edges(-_FAR, _FAR, _cuts(values, _ends(values)) if rule.positive is None else _CHANCES)
        for values, rule in zip(np.sort(answers[0][0].T), rules, strict=False)
    ]
    answer_common = [_common(codes) for codes in answers[0][1].T]
    in_sample, unseen = (_counts(_bins(x, answer_edges, codes, answer_common)) for x, codes in answers)
    return {
        "edges": _table(edges + answer_edges, np.float64),
        "common": _table(common + answer_common, np.int32),
        "counts": np.concatenate([counts, in_sample]),
        "ranges": ranges,
        "whole": whole,
        "coded": coded,
        "pairs": pairs,
        "joint": joint[counts.size :],
        "held_out": unseen,
    }


def _extremes(table: Iterable[Frame], sample: Frame) -> tuple[Array, Array]:
    """Each number column's least and greatest value, and whether each channel is never blank."""
    numbered, worded, coded = input_fields(sample.fields)
    low, high = np.full((2, len(numbered)), np.nan)
    gaps = np.zeros(len(numbered) + len(worded) + len(coded), np.bool_)
    for part in table:
        least, greatest = down_columns(np.minimum, part.numbers), down_columns(np.fmax, part.numbers)
        if (blank := np.isnan(least)).any():
            least = down_columns(np.fmin, part.numbers)
        low, high = np.fmin(low, least), np.fmax(high, greatest)
        texts = np.array([(part.texts[field.name].codes < 0).any() for field in worded], np.bool_)
        gaps |= np.concatenate([blank, texts, down_columns(np.logical_or, part.codes == MISSING)])
    return np.nan_to_num(np.column_stack([low, high])).clip(-_FAR / 8, _FAR / 8), ~gaps


def _bins(numbers: Array, edges: Sequence[list[float]], codes: Array, common: Sequence[Array]) -> Array:
    bins = np.empty((len(numbers), len(edges) + len(common)), np.uint8)
    kernels().place(numbers, _table(edges, np.float64), codes, _table(common, np.int32), bins)
    return bins


def _counts(bins: Array) -> Array:
    counts = np.zeros(bins.shape[1] * BINS, np.int64)
    kernels().tally(bins, _NO_PAIRS, _NO_PAIRS, counts)
    return counts.reshape(-1, BINS)


def _table(rows: Sequence[Array | list[float]], dtype: type[np.generic]) -> Array:
    return np.array(rows, dtype).reshape(-1, PLACES)


def _ends(ascending: Array) -> Array:
    """Where each value but the last ends."""
    return np.flatnonzero(ascending[1:] != ascending[:-1])


def _clock_edges(field: pb.Field, low: float, high: float) -> list[float]:
    """New rows have new dates, years and running numbers."""
    margin = max(high - low, _DECADE if field.kind == pb.COLUMN_KIND_DATE else 10)
    return _edges(low - margin, high + margin, [])


def _fences(ascending: Array, low: float, high: float) -> tuple[float, float]:
    """Each lies as far beyond its end of the range as that end lies from its quartile, to suit long tails."""
    count = len(ascending)
    first, third = (ascending.item(count // 4), ascending.item(3 * count // 4)) if count else (low, high)
    least = (high - low) / 10 or abs(low) or 1
    below, above = low - max(first - low, least), high + max(high - third, least)
    # What keeps well away from zero is far off at a fifth of its least value, whatever its spread.
    return max(below, low / 5) if 20 * low > first > 0 else below, above


def _cuts(ascending: Array, ends: Array) -> list[float]:
    """Halfway between values, so that a float32 and a float64 of the same number fall in the same bin."""
    places = ends.tolist() if len(ends) < PLACES - 2 else ends[_even_shares(ends, len(ascending))].tolist()
    return [ascending.item(end) / 2 + ascending.item(end + 1) / 2 for end in dict.fromkeys(places)]


def _even_shares(ends: Array, count: int) -> Array:
    """Which ends cut the values into ranges of about equal counts."""
    running, total = ends + 1, float(count)
    if count - len(ends) > count / _RANGES:  # a value that most rows have takes one range, and no more
        mass = capped(np.diff(ends, prepend=-1, append=count - 1).astype(np.float64), _RANGES)
        running, total = mass.cumsum()[:-1], mass.sum()
    return np.asarray(running[:-1].searchsorted(_SHARES * total))


def _edges(below: float, above: float, cuts: Sequence[float]) -> list[float]:
    inner = [below if cut < below else above if cut > above else cut for cut in cuts]
    return [below, *inner] + [above] * (PLACES - 1 - len(cuts))


def _common(codes: Array) -> Array:
    """A rare code owes its place in the sample to luck, and would seem to dwindle in any other rows."""
    counts = np.bincount(codes[codes >= 0])
    ranked = np.argsort(-counts, kind="stable")[:PLACES]
    ranked = ranked[counts[ranked] >= max(5, len(codes) / 500)]
    return np.pad(ranked, (0, PLACES - len(ranked)), constant_values=-1)
