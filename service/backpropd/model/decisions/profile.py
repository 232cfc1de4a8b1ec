"""What a version keeps of its training table for drift checks: histograms of a few bins, and no rows.

There is a histogram for each number column, each `Measure`, each code column and each target's answers. They
are stored in that order.

edges     float64 [number histograms, 14]: ascending. A value beyond the first or the last is an outlier.
common    int32 [code histograms, 14]: the codes that have a bin of their own, padded with -1 or GROUP
counts    int64 [histograms, 16]
ranges    float64 [number columns, 2]: the least and the greatest value
whole     bool [input histograms]: whether no training row was blank
held_out  int64 [targets, 16]: the counts of out-of-fold answers
periods   float32 [2, histograms, 16]: each bin's least and greatest share in a period, if there are periods
reliance  float32 [inputs]: each column's permutation importance over that of the most important one

Release 0.2.0 also stored `coded`, `pairs` and `joint`, which are not read. It had no groups, periods or
reliance, and no bin for unknown texts, which a measure has if its first edge is 0.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.text import counted, percent, quoted, value_text
from backprop.wire import Array
from backpropd.model import Model, Tensors
from backpropd.model.decisions.counting import ABOVE, BELOW, BINS, BLANK, GROUP, kernels
from backpropd.model.decisions.far_dates import FarDates, far_date_finding
from backpropd.model.encoders.encoder import Measure
from backpropd.model.encoders.numbered_categories import NumberedCategories
from backpropd.model.heads.rule import Rule
from backpropd.model.stored import array, require, within
from backpropd.model.wording import finding, word
from backpropd.tables.frame import MISSING, Fields, Frame, coded_texts

EDGES = BINS - 2  # of a histogram of numbers. One of codes has as many common codes.
UNKNOWN = -1.0  # in place of a measure
_BLANKS_SIGNIFICANCE = 1e-6
_RARELY_UNKNOWN = 0.02  # of the training rows. In a column with more, such as names, it is no news.
_MAX_FINDINGS = 20
_UNSEEN = -1
_FAR_DATE = -2
_MAX_COUNTED = 2**40
_NO_LABELS = np.empty((0, 0), np.int32)

# Outliers so far, by histogram and by BLANK, BELOW, ABOVE, _UNSEEN or _FAR_DATE.
OutlierCounts = Counter[tuple[int, int]]


class Histogram(NamedTuple):
    """What the bins of one row of counts stand for."""

    field: pb.Field
    edges: Array | None = None  # if it counts numbers
    levels: Sequence[str] = ()  # if it counts codes: those with a bin of their own
    groups: int = 0  # how many bins its other codes share, after those
    kind: str = "number"  # how `value_text` writes an edge
    unit: str = ""


class ProfiledInputs:
    """The inputs that have histograms, in the stored order."""

    def __init__(self, fields: Sequence[pb.Field], measures: Sequence[Measure] = ()) -> None:
        fields = Fields.of(fields)
        self.numbers = [field for field in fields if field.name in fields.number_slots]
        self.measures = measures
        self.codes = [field for field in fields if field.name in fields.code_slots]
        self.fields = [*self.numbers, *(measure.field for measure in self.measures), *self.codes]

    @classmethod
    def of(cls, model: Model) -> "ProfiledInputs":
        encoders = model.main.encoding.channels.encoders
        return cls(model.fields, [measure for encoder in encoders for measure in encoder.measures()])

    def read_numbers(self, frame: Frame, checked: Iterable[int]) -> Array:
        """The number columns, and then the measures. Those at the `checked` indexes may be UNKNOWN."""
        if not self.measures:
            return frame.numbers
        measured = [measure.read(frame) for measure in self.measures]
        for index in checked:
            measured[index][self.measures[index].is_unknown(frame)] = UNKNOWN
        return np.column_stack([frame.numbers, *measured])


class Profile:
    def __init__(self, model: Model, rules: Sequence[Rule], tensors: Tensors) -> None:
        """Raises InvalidArgument unless the tensors suit the model."""
        self._inputs = ProfiledInputs.of(model)
        self._targets = list(model.signature.targets)
        self._rules = rules
        self._kernels = kernels()
        self._categories = NumberedCategories(len(self._inputs.numbers), model.main.encoding.tensors())
        self._far_dates = FarDates.load(model.fields, tensors)
        self._counts_labels = not model.head.is_regression and rules[0].positive is None
        self._numeric = len(self._inputs.numbers) + len(self._inputs.measures)  # input histograms with edges
        self._edges = array(tensors, "edges", np.float64, 2).copy()
        self._common = array(tensors, "common", np.int32, 2).copy()
        self._ranges = array(tensors, "ranges", np.float64, 2).copy()
        self.expected = array(tensors, "counts", np.int64, 2).copy()
        self.held_out = array(tensors, "held_out", np.int64, 2).copy()
        self.size = self.expected.size
        never_blank = array(tensors, "whole", np.bool_)
        require(len(never_blank) == len(self._inputs.fields), "profile.whole")
        self._check_tensors()
        self._limits = self._outlier_limits(never_blank)
        self.least_shares, self.greatest_shares = _share_ranges(tensors, self.expected)
        self.reliance = _reliance(tensors, model.fields)
        measures = slice(len(self._inputs.numbers), self._numeric)
        counts_unknown = self._edges[measures, 0] > UNKNOWN
        is_rare = self.expected[measures, 1] <= _RARELY_UNKNOWN * self.expected[measures].sum(axis=1)
        self._counted_unknown = np.flatnonzero(counts_unknown).tolist()
        self._reported_unknown = np.flatnonzero(counts_unknown & is_rare).tolist()

    def count(self, frame: Frame, outputs: Sequence[Array], into: Array) -> None:
        """Adds rows and their answers to `size` int64 counts."""
        if len(into) != self.size:
            raise ValueError("the counts are not this profile's")
        numbers = self._inputs.read_numbers(frame, self._counted_unknown)
        answers, labels = answer_columns(outputs, self._rules)
        bins = np.empty((len(frame.codes), len(self.expected)), np.uint8)
        self._kernels.count_rows(numbers, frame.codes, answers, labels, self._edges, self._common, bins, into)

    def findings(self, frame: Frame, seen: OutlierCounts | None = None) -> list[pb.Finding]:
        """Reports values far from those of training. Pass one `seen` to sum the parts of a stream."""
        found = self._outlier_findings(frame, seen)
        if self._categories.values:
            found = self._unseen_findings(frame, OutlierCounts() if seen is None else seen) + found
        if self._far_dates and (rows := self._far_dates.count(frame)):
            column = self._far_dates.column
            if seen is not None:
                seen[column, _FAR_DATE] += rows
                rows = seen[column, _FAR_DATE]
            found.append(far_date_finding(self._inputs.numbers[column].name, rows))
        return found

    def _unseen_findings(self, frame: Frame, seen: OutlierCounts) -> list[pb.Finding]:
        found = []
        for column in self._categories.values:
            unseen = frame.numbers[self._categories.is_unseen(frame.numbers, column), column]
            if len(unseen):
                seen[column, _UNSEEN] += len(unseen)
                name = self._inputs.numbers[column].name
                message = (
                    f"column {quoted(name)} has a category that training never saw in "
                    f"{counted(seen[column, _UNSEEN], 'row')}, such as {unseen[0]:.15g}"
                )
                found.append(finding("unseen_category", message, [name]))
        return found

    def _outlier_findings(self, frame: Frame, seen: OutlierCounts | None) -> list[pb.Finding]:
        numbers = self._inputs.read_numbers(frame, self._reported_unknown)
        if not self._kernels.may_have_outliers(numbers, frame.codes, self._limits):
            return []
        outliers = self._count_outliers(numbers, frame.codes)
        if seen is None:
            seen = OutlierCounts()
        for index, side in np.argwhere(outliers).tolist():
            seen[index, side] += int(outliers[index, side])
        blank = np.flatnonzero(outliers[:, BLANK])[:_MAX_FINDINGS].tolist()
        far = np.flatnonzero(outliers[:, BELOW] + outliers[:, ABOVE])[:_MAX_FINDINGS].tolist()
        return [
            *(self._blank(j, seen[j, BLANK]) for j in blank),
            *(self._far(j, seen[j, BELOW] + seen[j, ABOVE], numbers[:, j]) for j in far),
        ]

    def histograms(self) -> list[Histogram]:
        """One for each row of `expected`."""
        edges = iter(self._edges)
        common = iter(self._common.tolist())

        def of_codes(field: pb.Field, texts: Sequence[str]) -> Histogram:
            codes = next(common)
            levels = [texts[code] if code >= 0 else "" for code in codes if code != GROUP]
            return Histogram(field, levels=levels, groups=codes.count(GROUP))

        inputs = self._inputs
        found = [Histogram(f, next(edges), kind=word(pb.ColumnKind, f.kind)) for f in inputs.numbers]
        found += [Histogram(measure.field, next(edges), unit=measure.unit) for measure in inputs.measures]
        found += [of_codes(field, coded_texts(field)) for field in inputs.codes]
        if self._counts_labels:
            return found + [of_codes(field, field.levels) for field in self._targets]
        return found + [Histogram(field, next(edges)) for field in self._targets]

    def _check_tensors(self) -> None:
        edge_rows = self._numeric
        level_counts = [len(coded_texts(field)) for field in self._inputs.codes]
        if self._counts_labels:
            level_counts += [len(field.levels) for field in self._targets]
        else:
            edge_rows += len(self._targets)
        require(self._edges.shape == (edge_rows, EDGES), "profile.edges")
        require((self._edges[:, 1:] >= self._edges[:, :-1]).all(), "profile.edges")
        require(self._common.shape == (len(level_counts), EDGES), "profile.common")
        require(within(self._common, GROUP, np.inf), "profile.common")
        require((self._common < np.reshape(level_counts, (-1, 1))).all(), "profile.common")
        require(self._ranges.shape == (len(self._inputs.numbers), 2), "profile.ranges")
        _check_counts(self.expected, edge_rows + len(level_counts), "profile.counts")
        _check_counts(self.held_out, len(self._targets), "profile.held_out")

    def _outlier_limits(self, never_blank: Array) -> Array:
        """The `limits` of `counting.may_have_outliers`."""
        counts = self.expected[: len(never_blank)]
        limits = np.zeros((len(counts), 3))
        limits[: self._numeric, BELOW] = self._edges[: self._numeric, 0]
        limits[: self._numeric, ABOVE] = self._edges[: self._numeric, -1]
        blank_rates = (counts[:, 0] + 1) / (counts.sum(axis=1) + 2)  # with Laplace smoothing
        limits[:, BLANK] = np.where(never_blank, 0, math.log(_BLANKS_SIGNIFICANCE) / np.log(blank_rates))
        # A cell may hold a number or a remainder alone, so the absence of either is not a blank.
        limits[[bool(field.remainders) for field in self._inputs.fields], BLANK] = np.inf
        return limits

    def _count_outliers(self, numbers: Array, codes: Array) -> Array:
        """[input histograms, 3]: the unexpected blanks, and the values below and above the limits."""
        limits = self._limits
        rows, width = numbers.shape
        blanks = np.r_[np.isnan(numbers).sum(axis=0), (codes == MISSING).sum(axis=0)]
        is_unexpected = (limits[:, BLANK] == 0) | ((blanks == rows) & (blanks >= limits[:, BLANK]))
        outliers = np.zeros(limits.shape, np.int64)
        outliers[is_unexpected, BLANK] = blanks[is_unexpected]
        outliers[:width, BELOW] = (numbers < limits[:width, BELOW]).sum(axis=0)
        outliers[:width, ABOVE] = (numbers >= limits[:width, ABOVE]).sum(axis=0)
        return outliers

    def _blank(self, index: int, rows: int) -> pb.Finding:
        name = self._inputs.fields[index].name
        usual = "in no training row"
        if self._limits[index, BLANK]:
            share = self.expected[index, 0] / self.expected[index].sum()
            usual = f"in only {percent(share)} of the training rows"
        message = f"column {quoted(name)} is blank in {counted(rows, 'row')}, and was {usual}"
        return finding("unexpected_missing", message, [name])

    def _far(self, index: int, rows: int, values: Array) -> pb.Finding:
        field = self._inputs.fields[index]
        if index >= len(self._inputs.numbers):
            message = (
                f"column {quoted(field.name)} has few or no words that training saw in {counted(rows, 'row')}"
            )
            return finding("unknown_words", message, [field.name])
        limits = self._limits[index]
        outlier = values[np.argmax((values < limits[BELOW]) | (values >= limits[ABOVE]))]
        kind = word(pb.ColumnKind, field.kind)
        example, low, high = (value_text(float(x), kind) for x in (outlier, *self._ranges[index]))
        message = (
            f"column {quoted(field.name)} is far outside its training range in {counted(rows, 'row')}, "
            f"such as {example}: it ran from {low} to {high}"
        )
        return finding("outside_training", message, [field.name])


def answer_columns(outputs: Sequence[Array], rules: Sequence[Rule]) -> tuple[Array, Array]:
    """Answers as numbers and codes: values or positive probabilities, or else the predicted classes."""
    first = outputs[0]
    if first.ndim == 2 and rules[0].positive is None:
        return first[:, :0], first.argmax(axis=1, keepdims=True).astype(np.int32)
    if len(outputs) > 1:
        each = [answer_columns([output], [rule])[0] for output, rule in zip(outputs, rules, strict=True)]
        return np.hstack(each), _NO_LABELS
    if first.ndim == 1:
        return first[:, None], _NO_LABELS
    return first[:, rules[0].positive, None], _NO_LABELS


def _share_ranges(tensors: Tensors, counts: Array) -> tuple[Array, Array]:
    """Without periods, each bin has only its share of the whole table."""
    shares = counts / counts.sum(axis=1, keepdims=True)
    if "periods" not in tensors:
        return shares, shares
    ranges = array(tensors, "periods", np.float32, 3)
    require(ranges.shape == (2, *counts.shape) and ((ranges >= 0) & (ranges <= 1)).all(), "profile.periods")
    return np.minimum(ranges[0], shares), np.maximum(ranges[1], shares)


def _reliance(tensors: Tensors, fields: Sequence[pb.Field]) -> dict[str, float]:
    """Where it is not known, every column counts as much as any other."""
    reliance = array(tensors, "reliance", np.float32) if "reliance" in tensors else np.ones(len(fields))
    require(len(reliance) == len(fields) and ((reliance >= 0) & (reliance <= 1)).all(), "profile.reliance")
    return {field.name: share for field, share in zip(fields, reliance.tolist(), strict=True)}


def _check_counts(counts: Array, histograms: int, name: str) -> None:
    require(counts.shape == (histograms, BINS), name)
    require(within(counts, 0, _MAX_COUNTED) and counts.any(axis=1).all(), name)
