"""What a version remembers of its training table: how many rows fell in each of a few bins, and no row.

A channel is something to count: a column's numbers, the lengths of its texts, its codes, or a target's
answers. They are stored in that order.

edges     float64 [number channels, 14]: ascending. Beyond the first and the last, a value is far outside.
common    int32 [code channels, 14]: the codes that have a bin of their own, and then -1
counts    int64 [channels, 16]
ranges    float64 [number columns, 2]: the least and the greatest value
whole     bool [input channels]: whether no training row was blank
coded     bool [input channels]: whether each bin stands for one value
pairs     int32 [pairs, 2]: channels that are counted jointly too, in `joint`
held_out  int64 [targets, 16]: the counts of answers to held-out rows, by the fits that held them out
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.text import counted, percent, quoted, value_text
from backprop.wire import Array, Texts
from backpropd.model import Tensors
from backpropd.model.decisions.counting import ABOVE, BELOW, BINS, BLANK, kernels
from backpropd.model.decisions.pairs import Pairs
from backpropd.model.heads.rule import Rule
from backpropd.model.stored import array, require, within
from backpropd.model.wording import finding, word
from backpropd.tables.frame import MISSING, Frame, coded_texts, has_codes, has_numbers

PLACES = BINS - 2
_UNLIKELY = 1e-6
_MOST_FINDINGS = 20
_NO_LABELS = np.empty((0, 0), np.int32)

Seen = Counter[tuple[int, int]]


class Channel(NamedTuple):
    field: pb.Field
    edges: Array | None  # of numbers
    levels: list[str]  # of codes
    is_answer: bool


class Profile:
    def __init__(self, signature: pb.Signature, rules: Sequence[Rule], tensors: Tensors) -> None:
        """Raises InvalidArgument unless the tensors suit the signature."""
        numbered, self._worded, coded = input_fields(signature.inputs)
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
        self._ranges = array(tensors, "ranges", np.float64, 2).copy()
        levels = [[len(coded_texts(field))] for field in coded] + [[len(field.levels)] for field in labelled]
        require(edges.shape == (measured + len(targets) - len(labelled), PLACES), "profile.edges")
        require((edges[:, 1:] >= edges[:, :-1]).all(), "profile.edges")
        require(common.shape == (len(levels), PLACES), "profile.common")
        require(within(common, -1, np.inf) and (common < np.reshape(levels, (-1, 1))).all(), "profile.common")
        require(self.expected.shape == (len(edges) + len(common), BINS), "profile.counts")
        require(within(self.expected, 0, 2**40) and self.expected.any(axis=1).all(), "profile.counts")
        require(
            self._ranges.shape == (len(numbered), 2) and len(whole) == len(self._inputs), "profile.ranges"
        )
        self._edges, self._answer_edges = edges[:measured], edges[measured:]
        self._common, self._answer_common = common[: len(coded)], common[len(coded) :]

        counts, self.coded = self.expected[: len(whole)], array(tensors, "coded", np.bool_).copy()
        self.pairs = Pairs(array(tensors, "pairs", np.int32, 2), counts)
        self.joint, self.held_out = (
            array(tensors, "joint", "i8").copy(),
            array(tensors, "held_out", "i8", 2).copy(),
        )
        require(len(self.coded) == len(whole), "profile.coded")
        require(len(self.joint) == self.pairs.size and within(self.joint, 0, 2**40), "profile.joint")
        require(
            self.held_out.shape == (len(targets), BINS) and within(self.held_out, 0, 2**40),
            "profile.held_out",
        )
        require(self.held_out.any(axis=1).all(), "profile.held_out")
        self._tables = edges, common, self.pairs.places, self.pairs.layout
        self.size = self.expected.size + self.pairs.size

        self._blank_shares = counts[:, 0] / counts.sum(axis=1)
        self._limits = np.zeros((len(whole), 3))
        self._limits[:measured, BELOW], self._limits[:measured, ABOVE] = self._edges[:, 0], self._edges[:, -1]
        chances = (counts[:, 0] + 1) / (counts.sum(axis=1) + 2)
        self._limits[:, BLANK] = np.where(whole, 0, math.log(_UNLIKELY) / np.log(chances))
        # A remainder stands in for a number, so either may be absent from a cell that is not blank.
        self._limits[[bool(field.remainders) for field in self._inputs], BLANK] = np.inf

    def count(self, frame: Frame, outputs: Sequence[Array], into: Array) -> None:
        """Adds rows and their answers to `size` int64 counts."""
        if len(into) != self.size:
            raise ValueError("the counts are not this profile's")
        numbers, bins = (
            numbers_of(frame, self._worded),
            np.empty((len(frame.codes), len(self.expected)), "u1"),
        )
        answers, labels = answer_channels(outputs, self._rules)
        self._kernels.count_rows(numbers, frame.codes, answers, labels, *self._tables, bins, into)

    def findings(self, frame: Frame, seen: Seen | None = None) -> list[pb.Finding]:
        """Of values that training never came near. With one `seen` for all its parts, a stream's add up."""
        numbers, limits = numbers_of(frame, self._worded), self._limits
        if not self._kernels.may_stray(numbers, frame.codes, limits):
            return []
        strays, width = np.zeros(limits.shape, np.int64), numbers.shape[1]
        blanks = np.r_[np.isnan(numbers).sum(axis=0), (frame.codes == MISSING).sum(axis=0)]
        telling = (limits[:, BLANK] == 0) | ((blanks == frame.row_count) & (blanks >= limits[:, BLANK]))
        strays[:, BLANK] = blanks * telling
        strays[:width, BELOW] = (numbers < limits[:width, BELOW]).sum(axis=0)
        strays[:width, ABOVE] = (numbers >= limits[:width, ABOVE]).sum(axis=0)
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


def input_fields(fields: Sequence[pb.Field]) -> tuple[list[pb.Field], list[pb.Field], list[pb.Field]]:
    """Those that have channels of numbers, of lengths and of codes."""
    worded = [field for field in fields if field.kind == pb.COLUMN_KIND_TEXT]
    return list(filter(has_numbers, fields)), worded, list(filter(has_codes, fields))


def numbers_of(frame: Frame, worded: Sequence[pb.Field]) -> Array:
    if not worded:
        return frame.numbers
    return np.column_stack([frame.numbers, *(_lengths(frame.texts[field.name]) for field in worded)])


def _lengths(texts: Texts) -> Array:
    return np.array([len(texts.levels[code]) if code >= 0 else np.nan for code in texts.codes.tolist()])


def answer_channels(outputs: Sequence[Array], rules: Sequence[Rule]) -> tuple[Array, Array]:
    """Predicted numbers and positive probabilities, or else the codes of the predicted classes."""
    first = outputs[0]
    if first.ndim == 2 and rules[0].positive is None:
        return first[:, :0], first.argmax(axis=1, keepdims=True).astype(np.int32)
    if len(outputs) > 1:
        each = [answer_channels([output], [rule])[0] for output, rule in zip(outputs, rules, strict=True)]
        return np.hstack(each), _NO_LABELS
    return first[:, None] if first.ndim == 1 else first[:, rules[0].positive, None], _NO_LABELS
