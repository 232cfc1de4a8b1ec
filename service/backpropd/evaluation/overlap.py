"""Whether some labelled rows are among those that a version was trained on.

A new row can match the version's record too: by a false positive of its filters, or because the table has so
few different rows that new ones equal old ones. Only matches well beyond both count.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.text import counted
from backprop.wire import Array
from backpropd.evaluation.row_record import RowKeys, RowRecord, joined
from backpropd.model import Model
from backpropd.model.heads.labels import labelled
from backpropd.model.wording import finding
from backpropd.tables import Batch

_MAX_SAMPLED = 2**17  # hashes of rows and of their targets
_FEWEST_SAMPLED = 1000
_SIGNIFICANCE = 1e-3
_UNOBSERVED = 4  # repeats that a sample may lack by luck
_RARE = 0.02  # leaving out so small a share of chance matches hardly biases a score
_COMMON_TARGETS = 16
_WHOLE = 0.98  # of a table's rows. A record of fewer lacks some copies of each.


class _MatchRate(NamedTuple):
    """The probability that a new row matches the record, and an upper bound on it."""

    estimate: float
    bound: float


class Overlap:
    """Takes all the rows through `add`, in bounded memory, before anything is asked of it."""

    def __init__(self, model: Model) -> None:
        self._record = RowRecord(model.extras)
        self._keys = RowKeys(model.signature)
        self._rows = 0
        self._matches = 0
        self._has_repeats = False
        # Each distinct row's key, its count and its targets' hashes. The lowest keys are a fair sample.
        width = 2 + len(model.signature.targets)
        self._most = max(_MAX_SAMPLED // width, _FEWEST_SAMPLED)
        self._parts = [np.empty((0, width), np.uint64)]
        self._held = 0

    @property
    def is_known(self) -> bool:
        return self._record.is_whole

    def add(self, batch: Batch) -> None:
        if self._record.filters:
            self.add_hashed(self._keys.of_inputs(batch.inputs), batch.targets)

    def add_hashed(self, inputs: Array, y_true: Sequence[Array]) -> None:
        """`inputs` are from `RowKeys.of_inputs`."""
        targets = list(self._keys.of_targets(y_true))
        keys = joined(inputs, iter(targets))
        rows = labelled(y_true)
        self._rows += int(rows.sum())
        self._matches += int(self._record.holds(keys[rows]).sum())
        self._parts.append(np.column_stack([keys, np.ones_like(keys), *targets])[rows])
        self._held += len(self._parts[-1])
        if self._held > 2 * self._most:
            self._sample()

    @cached_property
    def row_count(self) -> int:
        """About how many of the rows were trained on: 0, unless chance cannot explain their matches."""
        if not self._matches:
            return 0
        keys, counts = self._sample()[:, :2].T
        matches = self._record.holds(keys)
        rate = self._match_rate
        # Counting each distinct row once keeps a few common ones from drowning the rest.
        is_beyond_chance = _exceeds(matches.sum(), len(keys), rate.bound)
        if self._record.repeats:  # these give a match rate for rows, not only for distinct ones
            weights = counts.astype(np.float64)
            effective_rows = weights.sum() ** 2 / (weights @ weights)  # Kish's
            hits = effective_rows * np.average(matches, weights=weights)
            is_beyond_chance |= _exceeds(hits, effective_rows, rate.bound)
        excess = self._excess_by_repeats() if self._record.repeats else self._excess_of_singles()
        if not (is_beyond_chance or excess):
            return 0
        if self._matches == self._rows or rate.estimate >= 1:
            return self._matches
        overall = (self._matches - rate.estimate * self._rows) / (1 - rate.estimate)
        return max(1, round(max(overall, excess)))

    def suspects(self, batch: Batch) -> Array:
        """Which rows to leave out, so that the rest were not trained on and are a fair pick."""
        inputs = self._keys.of_inputs(batch.inputs)
        found = self._record.holds(joined(inputs, self._keys.of_targets(batch.targets)))
        # Dropping only exact matches would keep just the rows whose target contradicts a learnt row's. So a
        # row is dropped if its inputs were learnt with any common target.
        for targets in self._common_targets:
            found |= self._record.holds(joined(inputs, iter(targets[:, None])))
        return found

    def report(self, evaluation: pb.Evaluation) -> None:
        """For an evaluation of all the rows."""
        if self.row_count:
            evaluation.trained_row_count = self.row_count
            share = "all" if self.row_count >= self._rows else f"about {self.row_count:,}"
            message = (
                f"The version was trained on {share} of these {counted(self._rows, 'row')}, "
                "so its scores flatter it. Score it on rows that it has not met."
            )
            evaluation.findings.append(finding("rows_trained_on", message, serious=True))
        else:
            self.report_none(evaluation)

    def report_none(self, evaluation: pb.Evaluation) -> None:
        """For an evaluation of rows that the record does not have."""
        if self.is_known:
            evaluation.trained_row_count = 0
        else:
            evaluation.findings.extend(self._unknown_findings())

    def _unknown_findings(self) -> Iterator[pb.Finding]:
        whose = "A version that this one started from" if self._record.filters else "The version"
        message = (
            f"{whose} has no record of its training rows, as it was imported, learnt live or made by release "
            "0.1.0. Whether it was trained on these rows is unknown; if it was, the scores flatter it."
        )
        yield finding("training_rows_unknown", message)

    def _sample(self) -> Array:
        rows = np.concatenate(self._parts)
        _, firsts, places = np.unique(rows[:, 0], return_index=True, return_inverse=True)
        self._has_repeats |= len(firsts) < len(rows)
        distinct = rows[firsts]
        distinct[:, 1] = np.bincount(places, rows[:, 1].astype(np.float64))
        self._parts = [distinct[: self._most]]
        self._held = len(self._parts[0])
        return self._parts[0]

    def _excess_by_repeats(self) -> float:
        """Rows beyond chance among those that were learnt just once, just twice and so on.

        By Good-Turing, a new row equals one that was learnt n times as often as a training row occurred n + 1
        times. This finds learnt rows where common or oversampled ones make up most matches.
        """
        record = self._record
        sample = self._sample()
        if not record.repeats or record.row_count < _WHOLE * sum(record.repeats):
            return 0
        keys = sample[:, 0]
        rows = int(sample[:, 1].sum())
        excess = 0.0
        keys = keys[record.holds(keys)]
        for times, repeats in enumerate(record.repeats[1:-1], 1):
            again = record.holds(keys + np.uint64(times))
            rate = self._match_rate_from(repeats, sum(record.repeats), self._ancestors_scale)
            hits = int(np.count_nonzero(~again))
            if _exceeds(hits, rows, rate.bound):
                excess += (hits / rows - rate.estimate) * self._rows
            keys = keys[again]
        return excess

    def _excess_of_singles(self) -> float:
        """The same for a record without repeats, by Chao's bound on the rows that were learnt just once."""
        keys = self._sample()[:, 0]
        matched = keys[self._record.holds(keys)]
        second, third = (self._record.holds(matched + np.uint64(copy)) for copy in (1, 2))
        singles = int(np.count_nonzero(~second))
        doubles = np.count_nonzero(second & ~third) - singles * self._false_positives
        unmatched = min(1, (len(keys) - len(matched) + _UNOBSERVED) / len(keys))
        scale = 2 * unmatched * len(self._record.filters)  # P1² ≤ 2 · P0 · P2, in any mixture of Poissons
        rate = self._match_rate_from(max(0, doubles), max(1, singles), scale)
        if not _exceeds(singles, len(keys), rate.bound):
            return 0
        return singles - rate.estimate * len(keys)

    @property
    def _ancestors_scale(self) -> float:
        """Ancestors may have had more rows than the table whose repeats were counted."""
        return max(1, self._record.row_count / sum(self._record.repeats or [1]))

    @cached_property
    def _match_rate(self) -> _MatchRate:
        """Of any match."""
        record = self._record
        keys = self._sample()[:, 0]
        if record.repeats:
            # Good-Turing: a new row equals a training row as often as one of those equals another.
            return self._match_rate_from(sum(record.repeats[1:]), sum(record.repeats), self._ancestors_scale)
        # Chao's bound: the rate is at most twice the share of matches that were learnt twice.
        matched = keys[record.holds(keys)]
        twice = record.holds(matched + np.uint64(1)).sum() - len(matched) * self._false_positives
        return self._match_rate_from(max(0, twice), max(1, len(matched)), 2 * len(record.filters))

    def _match_rate_from(self, repeats: float, sample_size: int, scale: float) -> _MatchRate:
        """`scale` times the share of repeats among the witnesses, and the filters' false positives."""
        estimate = scale * repeats / sample_size + self._false_positives
        margin = scale * 3 * math.sqrt(2 * repeats) / sample_size
        # Repeats come in pairs, so a sample lacks them by chance more easily.
        unobserved = scale * (3 * _UNOBSERVED if self._record.repeats else _UNOBSERVED) / sample_size
        if not self._has_repeats:  # then these rows also bound how often two rows are equal
            unobserved = min(unobserved, _UNOBSERVED * self._record.row_count / self._held**2)
        return _MatchRate(estimate, estimate + margin + unobserved)

    @cached_property
    def _false_positives(self) -> float:
        return self._record.false_positive_rate()

    @cached_property
    def _common_targets(self) -> Array:
        """[values, targets]: the hashes of those that new rows may match by chance."""
        sample = self._sample()
        values, counts = np.unique(sample[self._record.holds(sample[:, 0]), 2:], axis=0, return_counts=True)
        wanted = _COMMON_TARGETS if self._match_rate.estimate > _RARE else 0
        return np.asarray(values[np.argsort(-counts, kind="stable")[:wanted]])


def _exceeds(hits: float, trials: float, rate: float) -> bool:
    """A one-sided binomial test."""
    from scipy.special import betainc  # slow to import

    return bool(hits > trials * rate and betainc(hits, trials - hits + 1, rate) < _SIGNIFICANCE)
