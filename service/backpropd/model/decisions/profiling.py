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
from backpropd.tables.frame import MISSING, Frame

_RANGES = 10  # that a number's ordinary values are cut into
_FAR = 1e300
_DECADE = 3.2e8  # seconds
# Finer steps of a probability tell more of the fit that gave it than of the rows.
_CHANCES = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98])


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
    known = [
        column[: np.count_nonzero(~np.isnan(column))] for column in np.sort(numbers.T).astype(np.float64)
    ]
    edges = [
        _clock_edges(field, *ends)
        if field.kind == pb.COLUMN_KIND_DATE or field.name in clocks
        else _edges(*_fences(values, *ends), _cuts(values))
        for field, values, ends in zip(numbered, known, ranges.tolist(), strict=False)
    ]
    edges += [_edges(-_FAR, _FAR, _cuts(values)) for values in known[len(numbered) :]]
    common = [_common(codes) for codes in sample.codes.T]
    bins = _bins(numbers, edges, sample.codes, common)
    few = [
        f.kind == pb.COLUMN_KIND_NUMBER and f.name not in clocks and len(_ends(v)) < PLACES - 2
        for f, v in zip(numbered, known, strict=False)
    ]
    coded = np.array(few + [False] * len(worded) + [True] * len(common), np.bool_)
    pairs, counts = choose_pairs(bins, coded), _counts(bins)
    layout = Pairs(pairs, counts)
    joint = np.zeros(counts.size + layout.size, np.int64)
    kernels().tally(bins, layout.places, layout.layout, joint)

    answers = [answer_channels(each, rules) for each in (own, held_out)]
    answer_edges = [
        _edges(-_FAR, _FAR, _cuts(values) if rule.positive is None else _CHANCES)
        for values, rule in zip(np.sort(answers[0][0].T).astype(np.float64), rules, strict=False)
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
        low, high = np.fmin(low, np.fmin.reduce(part.numbers)), np.fmax(high, np.fmax.reduce(part.numbers))
        texts = np.array([(part.texts[field.name].codes < 0).any() for field in worded], np.bool_)
        gaps |= np.r_[np.isnan(part.numbers).any(axis=0), texts, (part.codes == MISSING).any(axis=0)]
    return np.nan_to_num(np.column_stack([low, high])).clip(-_FAR / 8, _FAR / 8), ~gaps


def _bins(numbers: Array, edges: Sequence[Array], codes: Array, common: Sequence[Array]) -> Array:
    bins = np.empty((len(numbers), len(edges) + len(common)), np.uint8)
    kernels().place(numbers, _table(edges, np.float64), codes, _table(common, np.int32), bins)
    return bins


def _counts(bins: Array) -> Array:
    return np.array([np.bincount(column, minlength=BINS) for column in bins.T], np.int64)


def _table(rows: Sequence[Array], dtype: type[np.generic]) -> Array:
    return np.array(rows, dtype).reshape(-1, PLACES)


def _ends(ascending: Array) -> Array:
    """Where each value but the last ends."""
    return np.flatnonzero(ascending[1:] != ascending[:-1])


def _clock_edges(field: pb.Field, low: float, high: float) -> Array:
    """New rows have new dates, years and running numbers."""
    margin = max(high - low, _DECADE if field.kind == pb.COLUMN_KIND_DATE else 10)
    return _edges(low - margin, high + margin, [])


def _fences(ascending: Array, low: float, high: float) -> tuple[float, float]:
    """Each lies as far beyond its end of the range as that end lies from its quartile, to suit long tails."""
    first, third = (
        ascending[[len(ascending) // 4, 3 * len(ascending) // 4]] if len(ascending) else (low, high)
    )
    least = (high - low) / 10 or abs(low) or 1
    below, above = low - max(first - low, least), high + max(high - third, least)
    # What keeps well away from zero is far off at a fifth of its least value, whatever its spread.
    return max(below, low / 5) if 20 * low > first > 0 else below, above


def _cuts(ascending: Array) -> Array:
    """Halfway between values, so that a float32 and a float64 of the same number fall in the same bin."""
    ends = _ends(ascending)
    if len(ends) >= PLACES - 2:
        mass = np.diff(ends, prepend=-1, append=len(ascending) - 1).astype(np.float64)
        for _ in range(8):  # a value that most rows have takes one range, and leaves the rest to the others
            mass = np.minimum(mass, mass.sum() / _RANGES)
        places = mass.cumsum().searchsorted(np.arange(1, _RANGES) * mass.sum() / _RANGES * (1 - 1e-9))
        ends = ends[np.unique(places.clip(max=len(ends) - 1))]
    cuts: Array = ascending[ends] / 2 + ascending[ends + 1] / 2
    return cuts


def _edges(below: float, above: float, cuts: Array | Sequence[float]) -> Array:
    return np.concatenate([[below], cuts, [above] * (PLACES - 1 - len(cuts))]).clip(below, above)


def _common(codes: Array) -> Array:
    """A rare code owes its place in the sample to luck, and would seem to dwindle in any other rows."""
    counts = np.bincount(codes[codes >= 0])
    ranked = np.argsort(-counts, kind="stable")[:PLACES]
    ranked = ranked[counts[ranked] >= max(5, len(codes) / 500)]
    return np.pad(ranked, (0, PLACES - len(ranked)), constant_values=-1)
