"""Target encoding: the count and the mean target of each category, and of combinations of categories.

An embedding needs many rows to learn a category, and a network many more to learn a combination. These
statistics need no training. A training row gets them out of fold, or they would leak its own target. A value
of too few rows is treated as unseen: see `training_data.disclosure`.
"""

import math
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.encoders.categories import Categories
from backpropd.model.encoders.encoder import Channel, Encoder
from backpropd.model.encoders.estimates import EncoderMemory, TableSize
from backpropd.model.encoders.identifiers import Identifiers
from backpropd.model.encoders.out_of_fold import MAX_ROWS, LeastSquares, OutOfFoldSample, statistics
from backpropd.model.stored import Tensors, array, require, within
from backpropd.model.training_data.disclosure import FEWEST_ROWS, hides_a_row, without_differences
from backpropd.model.training_data.encoded_target import MAX_ENCODED_COLUMNS
from backpropd.model.training_data.rows import TrainingRows
from backpropd.tables.frame import UNSEEN, Frame, has_codes, has_numbers

if TYPE_CHECKING:
    from backpropd.model.onnx.columns import Columns
    from backpropd.model.onnx.graph import Value


_PREFIX = "inputs.tallies."  # a stored name, which cannot change
_FEWEST_LEVELS = 16
_MAX_COLUMNS = 4
_MAX_CHANNELS = 24
_SIGNIFICANT = 15  # a χ² for each statistic
_MAX_KEYS = 2**56
_SAMPLE_BYTES = 250  # for each sampled row and statistic: all combinations are held while some are chosen


class TargetEncoding(Encoder):
    """A combination's key is its codes as the digits of one number, times the combinations, plus its place.

    members   bool [combinations, code channels]
    sizes     int64 [code channels]: the levels that each had, with UNSEEN and MISSING
    keys      int64, ascending
    values    float32 [keys, statistics]
    """

    def __init__(self, fields: Sequence[pb.Field], tensors: Tensors) -> None:
        self._tensors: Tensors = {}
        if _PREFIX + "keys" not in tensors:
            return
        self._sources = _Sources(fields, tensors)
        kinds = {"members": ("?", 2), "sizes": ("i8", 1), "keys": ("i8", 1), "values": ("f4", 2)}
        self._tensors = {_PREFIX + n: array(tensors, _PREFIX + n, *kind).copy() for n, kind in kinds.items()}
        members, self._sizes, keys, values = self._tensors.values()
        require(len(members) and members.shape[1] == len(self._sizes) == len(self._sources.names), _PREFIX)
        require(within(self._sizes, 2, 2**31) and len(members) * values.shape[1] <= _MAX_CHANNELS, _PREFIX)
        require(all(math.prod(self._sizes[own].tolist()) < _MAX_KEYS for own in members), _PREFIX)
        require(values.size and len(keys) == len(values) and (keys[1:] > keys[:-1]).all(), _PREFIX)
        self._strides = _strides(members, self._sizes)
        self._table = _KeyedValues(keys, values)
        joined = [", ".join(np.array(self._sources.names)[own]) for own in members]
        words = ["count", *(f"mean{index or ''}" for index in range(values.shape[1] - 1))]
        self.number_channels = [Channel(f"{word}({names})") for names in joined for word in words]

    @classmethod
    def memory(cls, spec: pb.TrainingSpec, table: TableSize) -> EncoderMemory:
        if not (spec.bins and spec.embedding):
            return EncoderMemory()
        categories = sum(bool(each.levels) and each.distinct + 2 >= _FEWEST_LEVELS for each in table.columns)
        sources = categories + Identifiers.candidate_count(spec, table.columns)
        if not sources:
            return EncoderMemory()
        width = 1 + min(table.encoded_targets, MAX_ENCODED_COLUMNS)
        return EncoderMemory(
            numbers=min(_MAX_CHANNELS, (2**sources - 1) * width),
            job_bytes=_SAMPLE_BYTES * width * min(table.labelled_rows, MAX_ROWS),
        )

    @classmethod
    def learn(cls, rows: TrainingRows) -> Tensors:
        if not (rows.options.target_encoding and rows.spec.bins and rows.spec.embedding):
            return {}
        sources = _Sources(rows.signature.inputs, dict(rows.learnt))
        if sources.sizes.max(initial=0) < _FEWEST_LEVELS:
            return {}
        sample = OutOfFoldSample(rows, sources.fields)
        digits = sources.codes(sample.frame).astype(np.int64) - UNSEEN
        members = _choose(sample, digits, sources.sizes)
        if not len(members):
            return {}
        keys = digits @ _strides(members, sources.sizes) + np.arange(len(members))
        table = _summed(sample, keys, members)
        if not len(table.keys):
            return {}
        values = statistics(table.values).astype(np.float32)
        learnt = {"members": members, "sizes": sources.sizes, "keys": table.keys, "values": values}
        return {_PREFIX + name: own for name, own in learnt.items()}

    def tensors(self) -> Tensors:
        return self._tensors

    def numbers(self, frame: Frame) -> Array:
        return self._table.look_up(self._keys(frame)).reshape(frame.row_count, len(self.number_channels))

    def numbers_in_training(self, rows: TrainingRows) -> Callable[[slice, Frame], Array]:
        if rows.is_rest:
            return super().numbers_in_training(rows)
        sample = OutOfFoldSample(rows, self._sources.fields)
        width = self._table.values.shape[1]
        keys = self._keys(sample.frame)
        # A warm start may have more classes, or fewer, than the statistics were made for.
        sample.encoded_targets = np.pad(sample.encoded_targets, ((0, 0), (0, width)))[:, : width - 1]
        out_of_fold = np.empty((*keys.shape, width), np.float32)
        for index, own in enumerate(keys.T):
            out_of_fold[:, index] = _out_of_fold(sample, own) * np.isin(own, self._table.keys)[:, None]

        def read(run: slice, frame: Frame) -> Array:
            numbers = np.empty((frame.row_count, len(self.number_channels)), np.float32)
            first, end = sample.rows.searchsorted([run.start, run.stop])
            is_sampled = np.zeros(frame.row_count, np.bool_)
            is_sampled[sample.rows[first:end] - run.start] = True
            numbers[is_sampled] = out_of_fold[first:end].reshape(-1, numbers.shape[1])
            numbers[~is_sampled] = self.numbers(frame.take(~is_sampled))
            return numbers

        return read

    def onnx_numbers(self, columns: "Columns") -> "Value":
        graph = columns.graph
        table = self._table
        digits = (
            graph.side_by_side([source.onnx_codes(columns) for source in self._sources.encoders]) - UNSEEN
        )
        digits *= graph.Less(digits, self._sizes, dtype=bool).cast(np.int64)
        places = graph.LabelEncoder(
            graph.MatMul(digits, self._strides) + np.arange(self._strides.shape[1]),
            domain="ai.onnx.ml",
            keys_int64s=table.keys.tolist(),
            values_int64s=range(len(table.keys)),
            default_int64=-1,
        )
        return graph.Flatten(graph.Gather(np.pad(table.values, ((0, 1), (0, 0))), places)).cast(np.float64)

    def _keys(self, frame: Frame) -> Array:
        digits = self._sources.codes(frame) - UNSEEN
        digits *= digits < self._sizes  # a level that a warm start added is unseen
        keys: Array = digits @ self._strides + np.arange(self._strides.shape[1])
        return keys


class _Sources:
    """The code channels of categories and identifiers."""

    def __init__(self, fields: Sequence[pb.Field], tensors: Tensors) -> None:
        self.fields = [field for field in fields if has_numbers(field) or has_codes(field)]
        both = Categories(fields, tensors), Identifiers(fields, tensors)
        self.encoders = [encoder for encoder in both if encoder.code_channels]
        channels = [channel for encoder in self.encoders for channel in encoder.code_channels]
        self.names = [channel.name for channel in channels]
        self.sizes = np.array([len(channel.levels) - UNSEEN for channel in channels], np.int64)

    def codes(self, frame: Frame) -> Array:
        return np.hstack([encoder.codes(frame) for encoder in self.encoders])


class _KeyedValues:
    def __init__(self, keys: Array, values: Array) -> None:
        self.keys = keys
        self.values = values

    def look_up(self, keys: Array) -> Array:
        """Zeros for a key that it lacks."""
        places = self.keys[:-1].searchsorted(keys)
        found: Array = self.values[places] * (self.keys[places] == keys)[..., None]
        return found


def _strides(members: Array, sizes: Array) -> Array:
    """[code channels, combinations]: what one more in a code adds to a key."""
    radixes = np.where(members, sizes, 1)
    steps: Array = (radixes.cumprod(axis=1) // radixes * members * len(members)).T.copy()
    return steps


def without_rare_values(tensors: Tensors) -> Tensors:
    """A model's tensors, without the statistics of too few rows that release 0.2.0 stored."""
    if _PREFIX + "keys" not in tensors:
        return tensors
    keys = tensors[_PREFIX + "keys"]
    values = tensors[_PREFIX + "values"]
    kept = values[:, 0] > np.log1p(FEWEST_ROWS - 0.5)
    if not kept.any():  # the network still has these inputs, and a table needs a key
        return tensors | {_PREFIX + "keys": np.zeros(1, np.int64), _PREFIX + "values": 0 * values[:1]}
    return tensors | {_PREFIX + "keys": keys[kept], _PREFIX + "values": values[kept]}


def _out_of_fold(sample: OutOfFoldSample, keys: Array) -> Array:
    """The statistics that each row would get if it were new."""
    sums = sample.sums_of_other_folds(keys, np.column_stack([sample.encoded_targets, sample.weights]))
    return np.asarray(statistics(sums[:, :-1]) * hides_a_row(sums[:, 0], sums[:, -1])[:, None])


def _summed(sample: OutOfFoldSample, keys: Array, members: Array) -> _KeyedValues:
    """The sums of the keys that have enough rows to disclose none. `keys` is [rows, combinations]."""
    distinct, cells = zip(*(np.unique(own, return_inverse=True) for own in keys.T), strict=True)
    whole_table = np.zeros(len(keys), np.int64)
    kept_keys = []
    sums = []
    for own_keys, own_cells, columns in zip(distinct, cells, members, strict=True):
        kept = hides_a_row(*sample.sums(own_cells, sample.weights[:, None]).T)
        coarser = [each for each, other in zip(cells, members, strict=True) if (other <= columns).all()]
        for parents in (*coarser, whole_table):
            kept = without_differences(kept, own_cells, parents, sample.weights)
        kept_keys.append(own_keys[kept])
        sums.append(sample.sums(own_cells, sample.encoded_targets)[kept])
    order = np.argsort(np.concatenate(kept_keys))
    return _KeyedValues(np.concatenate(kept_keys)[order], np.concatenate(sums)[order])


def _choose(sample: OutOfFoldSample, digits: Array, sizes: Array) -> Array:
    """Greedy forward selection among combinations of the most predictive high-cardinality columns."""

    def encoded(columns: Sequence[int]) -> LeastSquares:
        keys = np.ravel_multi_index(tuple(digits.T[list(columns)]), sizes[list(columns)].tolist())
        return LeastSquares(_out_of_fold(sample, keys).astype(np.float32), sample.weights)

    large = [c for c, own in enumerate(digits.T) if np.count_nonzero(np.bincount(own)) >= _FEWEST_LEVELS]
    large = sorted(large, key=lambda column: -encoded([column]).gain(sample.encoded_targets))[:_MAX_COLUMNS]
    candidates = {
        columns: encoded(columns)
        for count in range(1, len(large) + 1)
        for columns in combinations(large, count)
        if math.prod(sizes[list(columns)].tolist()) < _MAX_KEYS
    }
    width = 1 + sample.encoded_targets.shape[1]
    residuals = sample.encoded_targets
    chosen = list[tuple[int, ...]]()
    taken = np.zeros((len(digits), 0))
    while candidates and (len(chosen) + 1) * width <= _MAX_CHANNELS:
        best = max(candidates, key=lambda columns: candidates[columns].gain(residuals))
        taken = np.hstack([taken, candidates.pop(best).values])
        before = sample.sum_of_squares(residuals)
        residuals = sample.encoded_targets - LeastSquares(taken, sample.weights).explained(
            sample.encoded_targets
        )
        if (before - sample.sum_of_squares(residuals)) * len(residuals) <= _SIGNIFICANT * width * before:
            break
        chosen.append(best)
    return np.array([np.isin(range(len(sizes)), columns) for columns in chosen], np.bool_)
