"""A ridge regression beside a network, which learns only what that leaves.

Piecewise-linear embeddings are flat beyond the training range. With this path, a target that follows an input
goes on following it there.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.stored import Tensors, array, require
from backpropd.model.training_data.chunks import chunks, gather
from backpropd.model.training_data.rows import TrainingRows
from backpropd.tables.frame import Fields, Frame

if TYPE_CHECKING:
    from backpropd.model.onnx.columns import Columns
    from backpropd.model.onnx.graph import Value

_POSITIONS = "linear.positions"  # int64: those of its columns in the table
_RANGES = "linear.ranges"  # float64 [3, columns]: each one's mean, and its least and greatest value
_WEIGHTS = "linear.weights"  # float64 [columns, targets]
MAX_COLUMNS = 256
_MAX_ROWS = 20_000
_REACH = 10  # times a column's range. Values beyond that are taken for mistakes, and clipped.
_PENALTIES = 10.0 ** np.arange(-9, 0)
_HUGE = 1e100


class LinearPath:
    """Its mean over the training rows is 0."""

    def __init__(self, fields: Sequence[pb.Field], tensors: Tensors) -> None:
        """It reads frames of these fields. Raises InvalidArgument."""
        fields = Fields.of(fields)
        slots = {field.position: fields.number_slots.get(field.name) for field in fields}
        positions = array(tensors, _POSITIONS, np.int64).copy()
        ranges = array(tensors, _RANGES, np.float64, 2).copy()
        self._weights = array(tensors, _WEIGHTS, np.float64, 2).copy()
        require(len(positions) and None not in map(slots.get, positions.tolist()), _POSITIONS)
        require(ranges.shape == (3, len(positions)) and (abs(ranges) < _HUGE**2).all(), _RANGES)
        require(len(self._weights) == len(positions) and (abs(self._weights) < _HUGE).all(), _WEIGHTS)
        self._slots = np.array([slots[position] for position in positions.tolist()])
        self._means, self._lows, self._highs = ranges
        self.tensors = {_POSITIONS: positions, _RANGES: ranges, _WEIGHTS: self._weights}

    @classmethod
    def load(cls, fields: Sequence[pb.Field], targets: int, tensors: Tensors) -> "LinearPath | None":
        if _POSITIONS not in tensors:
            return None
        path = cls(fields, tensors)
        require(path._weights.shape[1] == targets, _WEIGHTS)
        return path

    @classmethod
    def learn(cls, rows: TrainingRows) -> "LinearPath | None":
        """None if no number column varies and is never blank."""
        fields = [
            field
            for field in rows.signature.inputs
            if field.kind == pb.COLUMN_KIND_NUMBER and field.name not in rows.options.stand_ins.values()
        ]
        if not 0 < len(fields) <= MAX_COLUMNS:
            return None
        used = np.flatnonzero(rows.weights > 0)
        used = used[:: -(-len(used) // _MAX_ROWS)]
        x = gather(rows.frame, fields, used).numbers.astype(np.float64).clip(-_HUGE, _HUGE)
        y = np.column_stack([values[used] for values in rows.targets]).clip(-_HUGE, _HUGE)
        is_usable = np.ptp(x, axis=0) > 0
        if not is_usable.any():
            return None
        x = x[:, is_usable]
        shares = rows.weights[used] / rows.weights[used].sum(dtype=np.float64)
        means = shares @ x
        spans = np.ptp(x, axis=0)
        weights = _ridge((x - means) / spans, y - shares @ y, shares) / spans[:, None]
        tensors = {
            _POSITIONS: np.array([field.position for field in fields], np.int64)[is_usable],
            _RANGES: np.array([means, x.min(axis=0) - _REACH * spans, x.max(axis=0) + _REACH * spans]),
            _WEIGHTS: weights.clip(-_HUGE / 2, _HUGE / 2),
        }
        return cls(rows.signature.inputs, tensors)

    def of(self, frame: Frame) -> Array:
        """[rows, targets]. A blank counts as its column's mean."""
        x = frame.numbers[:, self._slots].astype(np.float64).clip(self._lows, self._highs) - self._means
        return np.asarray(np.einsum("ij,jk->ik", np.where(np.isnan(x), 0, x), self._weights))

    def onnx(self, columns: "Columns") -> "Value":
        graph = columns.graph
        x = columns.numbers.columns(self._slots)
        x = graph.Where(graph.IsNaN(x, dtype=bool), self._means, x, dtype=x.dtype)
        return graph.MatMul(x.apply("Max", self._lows).apply("Min", self._highs) - self._means, self._weights)

    def residuals(self, frames: Sequence[Frame], fields: Fields, targets: Sequence[Array]) -> list[Array]:
        """What it leaves of the targets of these frames' rows. `fields` are those that it reads."""
        parts = [self.of(chunk) for frame in frames for _, chunk in chunks(frame, fields)]
        return [values - own for values, own in zip(targets, np.concatenate(parts).T, strict=True)]


def _ridge(x: Array, y: Array, shares: Array) -> Array:
    """Of centred columns, with the penalty that generalised cross-validation chooses."""
    deviations = np.sqrt(shares @ x**2).clip(1e-12)
    roots = np.sqrt(shares)[:, None]
    x = x * roots / deviations
    y = y * roots
    eigenvalues, eigenvectors = np.linalg.eigh(x.T @ x)
    projected = eigenvectors.T @ (x.T @ y)
    fits = []
    for penalty in _PENALTIES:
        weights = eigenvectors @ (projected / (eigenvalues + penalty)[:, None])
        freedom = 1 + (eigenvalues / (eigenvalues + penalty)).sum()
        error = np.square(y - x @ weights).sum() / max(1 - freedom / len(x), 1e-6) ** 2
        fits.append((error, weights))
    return np.asarray(min(fits, key=lambda fit: fit[0])[1] / deviations[:, None])
