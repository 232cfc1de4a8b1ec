"""What a version remembers of its training table: how many rows fell in each of a few bins, and no row.

A channel is something to count: a column's numbers, the lengths of its texts, its codes, or a target's
answers. They are stored in that order.

edges     float64 [number channels, 14]: ascending. Beyond the first and the last, a value is far outside.
common    int32 [code channels, 14]: the codes that have a bin of their own, and then -1
counts    int64 [channels, 16]
ranges    float64 [number columns, 2]: the least and the greatest value
whole     bool [input channels]: whether no training row was blank
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.text import counted, percent, quoted, value_text
from backprop.wire import Array, Texts
from backpropd.model import Tensors
from backpropd.model.decisions.counting import ABOVE, BELOW, BINS, BLANK, kernels
from backpropd.model.heads.rule import Rule
from backpropd.model.stored import array, require, within
from backpropd.model.wording import finding, word
from backpropd.tables.frame import MISSING, Frame, coded_texts, has_codes, has_numbers

_PLACES = BINS - 2
_RANGES = 10  # that a number's ordinary values are cut into
_FAR = 1e300
_DECADE = 3.2e8  # seconds
_UNLIKELY = 1e-6
_MOST_FINDINGS = 20
# Finer steps of a probability tell more of the fit that gave it than of the rows.
_CHANCES = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98])

Seen = Counter[tuple[int, int]]


class Channel(NamedTuple):
    field: pb.Field
    edges: Array | None  # of numbers
    levels: list[str]  # of codes
    is_answer: bool


def learn_profile(
    signature: pb.Signature,
    rules: Sequence[Rule],
    table: Iterable[Frame],
    sample: Frame,
    answers: Sequence[Array],
) -> Tensors:
    """`table` has all the training rows, a part at a time, and `answers` are to rows like them."""
    numbered, worded, coded = _input_fields(signature)
    low, high = np.full(len(numbered), np.nan), np.full(len(numbered), np.nan)
    whole = np.ones(len(numbered) + len(worded) + len(coded), np.bool_)
    for part in table:
        low, high = np.fmin(low, np.fmin.reduce(part.numbers)), np.fmax(high, np.fmax.reduce(part.numbers))
        blank_texts = [(part.texts[field.name].codes < 0).any() for field in worded]
        whole &= ~np.r_[
            np.isnan(part.numbers).any(axis=0),
            np.array(blank_texts, np.bool_),
            (part.codes == MISSING).any(axis=0),
        ]
    ranges = np.nan_to_num(np.column_stack([low, high])).clip(-_FAR / 8, _FAR / 8)

    numbers, split = _numbers(sample, worded), len(numbered)
    known = [
        column[: np.count_nonzero(~np.isnan(column))] for column in np.sort(numbers.T.astype(np.float64))
    ]
    edges = [
        _edges(*_fences(field, values, *ends), [] if field.kind == pb.COLUMN_KIND_DATE else _cuts(values))
        for field, values, ends in zip(numbered, known[:split], ranges.tolist(), strict=True)
    ]
    edges += [_edges(-_FAR, _FAR, _cuts(values)) for values in known[split:]]
    answer_numbers, answer_codes = _answers(answers, rules)
    for values, rule in zip(np.sort(answer_numbers.T.astype(np.float64)), rules, strict=False):
        edges.append(_edges(-_FAR, _FAR, _cuts(values) if rule.positive is None else _CHANCES))
    common = [_common(codes) for codes in (*sample.codes.T, *answer_codes.T)]
    tensors = {
        "edges": np.reshape(edges, (-1, _PLACES)).astype(np.float64),
        "common": np.reshape(common, (-1, _PLACES)).astype(np.int32),
        "counts": np.ones((len(edges) + len(common), BINS), np.int64),
        "ranges": ranges,
        "whole": whole,
    }
    counts = np.zeros_like(tensors["counts"])
    Profile(signature, rules, tensors).count(sample, answers, counts)
    return tensors | {"counts": counts}


class Profile:
    def __init__(self, signature: pb.Signature, rules: Sequence[Rule], tensors: Tensors) -> None:
        """Raises InvalidArgument unless the tensors suit the signature."""
        numbered, self._worded, coded = _input_fields(signature)
        self._rules, self._kernels = rules, kernels()
        self._inputs, measured = [*numbered, *self._worded, *coded], len(numbered) + len(self._worded)
        self._targets = targets = list(signature.targets)
        labelled = [field for field in targets if len(field.levels) > 2]
        require(not labelled or len(targets) == 1, "signature")
        edges, common = (
            array(tensors, "edges", np.float64, 2).copy(),
            array(tensors, "common", "i4", 2).copy(),
        )
        self.expected, whole = array(tensors, "counts", np.int64, 2).copy(), array(tensors, "whole", np.bool_)
        self._ranges, self.size = array(tensors, "ranges", np.float64, 2).copy(), self.expected.size
        levels = [[len(coded_texts(field))] for field in coded] + [[len(field.levels)] for field in labelled]
        require(edges.shape == (measured + len(targets) - len(labelled), _PLACES), "profile.edges")
        require((edges[:, 1:] >= edges[:, :-1]).all(), "profile.edges")
        require(common.shape == (len(levels), _PLACES), "profile.common")
        require(within(common, -1, np.inf) and (common < np.reshape(levels, (-1, 1))).all(), "profile.common")
        require(self.expected.shape == (len(edges) + len(common), BINS), "profile.counts")
        require(within(self.expected, 0, 2**40) and self.expected.any(axis=1).all(), "profile.counts")
        require(
            self._ranges.shape == (len(numbered), 2) and len(whole) == len(self._inputs), "profile.ranges"
        )
        self._edges, self._answer_edges = edges[:measured], edges[measured:]
        self._common, self._answer_common = common[: len(coded)], common[len(coded) :]

        counts = self.expected[: len(whole)]
        self._blank_shares = counts[:, 0] / counts.sum(axis=1)
        self._limits = np.zeros((len(whole), 3))
        self._limits[:measured, BELOW], self._limits[:measured, ABOVE] = self._edges[:, 0], self._edges[:, -1]
        chances = (counts[:, 0] + 1) / (counts.sum(axis=1) + 2)
        self._limits[:, BLANK] = np.where(whole, 0, math.log(_UNLIKELY) / np.log(chances))
        # A remainder stands in for a number, so either may be absent from a cell that is not blank.
        self._limits[[bool(field.remainders) for field in self._inputs], BLANK] = np.inf

    def count(self, frame: Frame, outputs: Sequence[Array], into: Array) -> None:
        """Adds rows and their answers to `size` int64 counts."""
        bins, count = into.reshape(self.expected.shape), self._kernels.count
        count(_numbers(frame, self._worded), self._edges, frame.codes, self._common, bins)
        numbers, codes = _answers(outputs, self._rules)
        count(numbers, self._answer_edges, codes, self._answer_common, bins[len(self._inputs) :])

    def findings(self, frame: Frame, seen: Seen | None = None) -> list[pb.Finding]:
        """Of values that training never came near. With one `seen` for all its parts, a stream's add up."""
        strays = np.zeros(self._limits.shape, np.int64)
        if not self._kernels.strays(_numbers(frame, self._worded), frame.codes, self._limits, strays):
            return []
        seen = Seen() if seen is None else seen
        seen.update(
            {(channel, side): int(strays[channel, side]) for channel, side in np.argwhere(strays).tolist()}
        )
        found = [
            self._blank(j, seen[j, BLANK]) for j in np.flatnonzero(strays[:, BLANK])[:_MOST_FINDINGS].tolist()
        ]
        far = np.flatnonzero(strays[:, BELOW] + strays[:, ABOVE])[:_MOST_FINDINGS].tolist()
        return found + [self._far(j, seen[j, BELOW] + seen[j, ABOVE], frame.numbers[:, j]) for j in far]

    def channels(self) -> list[Channel]:
        """One for each row of `expected`."""
        channels = []
        for fields, edges, common, is_answer in (
            (self._inputs, self._edges, self._common, False),
            (self._targets, self._answer_edges, self._answer_common, True),
        ):
            channels += [
                Channel(field, own, [], is_answer) for field, own in zip(fields, edges, strict=False)
            ]
            for field, codes in zip(fields[len(edges) :], common.tolist(), strict=True):
                texts = field.levels if is_answer else coded_texts(field)
                channels.append(
                    Channel(field, None, [texts[code] if code >= 0 else "" for code in codes], is_answer)
                )
        return channels

    def _blank(self, channel: int, rows: int) -> pb.Finding:
        name, share = self._inputs[channel].name, self._blank_shares[channel]
        usual = (
            f"in only {percent(share)} of the training rows"
            if self._limits[channel, BLANK]
            else "in no training row"
        )
        message = f"column {quoted(name)} is blank in {counted(rows, 'row')}, and was {usual}"
        return finding("unexpected_missing", message, [name])

    def _far(self, channel: int, rows: int, values: Array) -> pb.Finding:
        field, limits = self._inputs[channel], self._limits[channel]
        example = values[np.argmax((values < limits[BELOW]) | (values >= limits[ABOVE]))]
        shown = (
            value_text(float(x), word(pb.ColumnKind, field.kind)) for x in (example, *self._ranges[channel])
        )
        message = "column {} is far outside its training range in {}, such as {}: it ran from {} to {}"
        return finding(
            "outside_training", message.format(quoted(field.name), counted(rows, "row"), *shown), [field.name]
        )


def _input_fields(signature: pb.Signature) -> tuple[list[pb.Field], list[pb.Field], list[pb.Field]]:
    fields = list(signature.inputs)
    worded = [field for field in fields if field.kind == pb.COLUMN_KIND_TEXT]
    return list(filter(has_numbers, fields)), worded, list(filter(has_codes, fields))


def _numbers(frame: Frame, worded: Sequence[pb.Field]) -> Array:
    if not worded:
        return frame.numbers
    return np.column_stack([frame.numbers, *(_lengths(frame.texts[field.name]) for field in worded)])


def _lengths(texts: Texts) -> Array:
    return np.array([len(texts.levels[code]) if code >= 0 else np.nan for code in texts.codes.tolist()])


def _answers(outputs: Sequence[Array], rules: Sequence[Rule]) -> tuple[Array, Array]:
    """Predicted numbers and positive probabilities, or else the codes of the predicted classes."""
    first = outputs[0]
    if first.ndim == 2 and rules[0].positive is None:
        return first[:, :0], first.argmax(axis=1, keepdims=True).astype(np.int32)
    each = [out if out.ndim == 1 else out[:, rule.positive] for out, rule in zip(outputs, rules, strict=True)]
    return each[0][:, None] if len(each) == 1 else np.column_stack(each), np.empty((len(first), 0), np.int32)


def _fences(field: pb.Field, ascending: Array, low: float, high: float) -> tuple[float, float]:
    """Each lies as far beyond its end of the range as that end lies from its quartile, to suit long tails."""
    if field.kind == pb.COLUMN_KIND_DATE:  # new rows have new dates
        return low - max(high - low, _DECADE), high + max(high - low, _DECADE)
    first, third = (
        ascending[[len(ascending) // 4, 3 * len(ascending) // 4]] if len(ascending) else (low, high)
    )
    least = (high - low) / 10 or abs(low) or 1
    below, above = low - max(first - low, least), high + max(high - third, least)
    # What keeps well away from zero is far off at a fifth of its least value, whatever its spread.
    return max(below, low / 5) if 20 * low > first > 0 else below, above


def _cuts(ascending: Array) -> Array:
    """Halfway between values, so that a float32 and a float64 of the same number fall in the same bin."""
    ends = np.flatnonzero(np.diff(ascending.clip(-_FAR, _FAR)))
    if len(ends) >= _PLACES - 2:
        mass = np.diff(ends, prepend=-1, append=len(ascending) - 1).astype(np.float64)
        for _ in range(8):  # a value that most rows have takes one range, and leaves the rest to the others
            mass = np.minimum(mass, mass.sum() / _RANGES)
        places = mass.cumsum().searchsorted(np.arange(1, _RANGES) * mass.sum() / _RANGES * (1 - 1e-9))
        ends = ends[np.unique(places.clip(max=len(ends) - 1))]
    cuts: Array = ascending[ends] / 2 + ascending[ends + 1] / 2
    return cuts


def _edges(below: float, above: float, cuts: Array | Sequence[float]) -> Array:
    return np.concatenate([[below], cuts, [above] * (_PLACES - 1 - len(cuts))]).clip(below, above)


def _common(codes: Array) -> Array:
    """A rare code owes its place in the sample to luck, and would seem to dwindle in any other rows."""
    counts = np.bincount(codes[codes >= 0])
    ranked = np.argsort(-counts, kind="stable")[:_PLACES]
    ranked = ranked[counts[ranked] >= max(5, len(codes) / 500)]
    return np.pad(ranked, (0, _PLACES - len(ranked)), constant_values=-1)
