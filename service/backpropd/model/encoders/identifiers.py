"""Integer columns whose exact value matters more than its size, such as a user id, become categories too."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.encoders.encoder import Channel, Encoder
from backpropd.model.encoders.estimates import EncoderMemory, TableSize
from backpropd.model.encoders.numbered_categories import category_tensors, category_values
from backpropd.model.encoders.out_of_fold import OutOfFoldSample
from backpropd.model.stored import Tensors, array, require, within
from backpropd.model.training_data.chunks import gather
from backpropd.model.training_data.disclosure import FEWEST_ROWS
from backpropd.model.training_data.rows import TrainingRows
from backpropd.tables.frame import MISSING, UNSEEN, Frame, has_numbers

if TYPE_CHECKING:
    from backpropd.model.onnx.columns import Columns
    from backpropd.model.onnx.graph import Value

_COLUMNS = "inputs.identifiers.columns"  # int64 [identifiers, 2]: a number column, and how many values it has
_VALUES = "inputs.identifiers.values"  # int64: each one's ascending values in turn
_EXACT = 2**53
_MAX_IDENTIFIERS = 8
_FIRST_ROWS = 32
_SIGNIFICANT = 12  # a χ² that noise does not reach


class Identifiers(Encoder):
    def __init__(self, fields: Sequence[pb.Field], tensors: Tensors) -> None:
        self._tensors: Tensors = {}
        self.names: list[str] = []  # of the columns that are identifiers
        if _COLUMNS not in tensors:
            return
        names = [field.name for field in fields if has_numbers(field)]
        columns = array(tensors, _COLUMNS, np.int64, 2).copy()
        values = array(tensors, _VALUES, np.int64).copy()
        require(len(columns) and columns.shape[1] == 2 and within(columns[:, 0], 0, len(names)), _COLUMNS)
        require(within(columns[:, 1], 1, 2**31) and columns[:, 1].sum() == len(values), _COLUMNS)
        self._tensors = {_COLUMNS: columns, _VALUES: values}
        self._columns = columns[:, 0].tolist()
        self._values = np.split(values.astype(np.float64), columns[:-1, 1].cumsum())
        require(within(values, 1 - _EXACT, _EXACT), _VALUES)
        require(all((np.diff(own) > 0).all() for own in self._values), _VALUES)
        self.names = [names[column] for column in self._columns]
        self.code_channels = [
            Channel(f"id({names[column]})", list(map(str, own.astype(np.int64).tolist())))
            for column, own in zip(self._columns, self._values, strict=True)
        ]

    @classmethod
    def candidate_count(cls, spec: pb.TrainingSpec, columns: Sequence[pb.Column]) -> int:
        """At most so many of the columns can turn out to be identifiers."""
        if not (spec.bins and spec.embedding):
            return 0
        return sum(column.whole and column.distinct > spec.bins for column in columns)

    @classmethod
    def memory(cls, spec: pb.TrainingSpec, table: TableSize) -> EncoderMemory:
        return EncoderMemory(codes=min(cls.candidate_count(spec, table.columns), _MAX_IDENTIFIERS))

    @classmethod
    def learn(cls, rows: TrainingRows) -> Tensors:
        fields = list(filter(has_numbers, rows.signature.inputs))
        bins = rows.spec.bins
        if not (fields and bins and rows.spec.embedding):
            return {}
        if not _may_be_whole(rows, fields):
            return {}
        sample = OutOfFoldSample(rows, fields)
        found = []
        categories = {}
        least = rows.options.least_identifier_gain
        for column, field in enumerate(fields):
            if field.kind != pb.COLUMN_KIND_NUMBER or field.name in rows.options.stand_ins.values():
                continue
            values = sample.frame.numbers[:, column].astype(np.float64)
            if (known := category_values(sample, values)) is not None:
                categories[column] = known
            common = _common_integers(values, bins)
            if len(common) and (chi_square := _chi_square(sample, values, bins, least)) > _SIGNIFICANT:
                found.append((-chi_square, column, common))
        if not (chosen := sorted(found)[:_MAX_IDENTIFIERS]):
            return category_tensors(categories)
        return category_tensors(categories) | {
            _COLUMNS: np.array([(column, len(distinct)) for _, column, distinct in chosen], np.int64),
            _VALUES: np.concatenate([distinct for *_, distinct in chosen]).astype(np.int64),
        }

    def tensors(self) -> Tensors:
        return self._tensors

    def codes(self, frame: Frame) -> Array:
        codes = np.empty((frame.row_count, len(self._columns)), np.int32)
        for index, (column, known) in enumerate(zip(self._columns, self._values, strict=True)):
            values = frame.numbers[:, column]
            places = known[:-1].searchsorted(values)
            codes[:, index] = np.where(known[places] == values, places, UNSEEN)
        codes[np.isnan(frame.numbers[:, self._columns])] = MISSING
        return codes

    def onnx_codes(self, columns: "Columns") -> "Value":
        graph = columns.graph
        codes = []
        for column, known in zip(self._columns, self._values, strict=True):
            x = columns.numbers.columns([column])
            whole = graph.Equal(graph.Floor(x).apply("Clip", -_EXACT, _EXACT), x, dtype=bool)
            keys = graph.Where(whole, x, np.float64(_EXACT), dtype=x.dtype).cast(np.int64)
            places = graph.LabelEncoder(
                keys,
                domain="ai.onnx.ml",
                keys_int64s=known.astype(np.int64).tolist(),
                values_int64s=range(len(known)),
                default_int64=UNSEEN,
            )
            codes.append(graph.Where(graph.IsNaN(x, dtype=bool), np.int64(MISSING), places, dtype=np.int64))
        return graph.side_by_side(codes)


def _may_be_whole(rows: TrainingRows, fields: Sequence[pb.Field]) -> bool:
    """Whether some column has no fraction in its first rows. If none, no sample needs to be drawn."""
    first = gather(rows.frame, fields, np.flatnonzero(rows.weights[:_FIRST_ROWS] > 0)).numbers
    return not (first % 1 > 0).any(axis=0).all()


def _common_integers(values: Array, bins: int) -> Array:
    """The values that would get a code. Empty unless the column has many integers, and they repeat."""
    given = values[~np.isnan(values)]
    if (given % 1).any() or not within(given, 1 - _EXACT, _EXACT):
        return given[:0]
    distinct, counts = np.unique(given, return_counts=True)
    # With fewer values, the piecewise-linear embedding has a knot at each.
    if not bins < len(distinct) <= len(given) / 2:
        return given[:0]
    return np.asarray(distinct[counts >= FEWEST_ROWS])  # listing a rare id would disclose it


def _chi_square(sample: OutOfFoldSample, values: Array, bins: int, least: float) -> float:
    """How well each value's out-of-fold mean predicts the residuals of a piecewise-linear fit."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = ((counts.cumsum() - counts / 2) / len(values))[places]
    pieces = np.unique((ranks * bins).astype(np.int64), return_inverse=True)[1]
    sums = sample.sums(pieces, np.column_stack([ranks, sample.encoded_targets]))
    middles, *heights = (sums[:, 1:] / sums[:, :1]).T
    residuals = sample.encoded_targets - np.column_stack([np.interp(ranks, middles, own) for own in heights])
    means = sample.from_other_folds(places, residuals)[:, 1:]
    products = np.einsum("i,ij,ij->i", sample.weights, means, residuals)
    if products.sum() < least * np.einsum("i,ij,ij->", sample.weights, residuals, residuals):
        return 0
    # The variance is clustered by value, so that a few common values cannot decide the test alone.
    return float(max(products.sum(), 0) ** 2 / (np.square(np.bincount(places, products)).sum() or 1))
