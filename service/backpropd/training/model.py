"""A trained model: its columns, their encoding and its networks."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xxhash

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.nn import backprop, features, loss
from backpropd.nn.descent import Targets
from backpropd.nn.features import Features
from backpropd.nn.network import Inputs, Network, Work, new_work, parameter_count
from backpropd.tables.encoding.chunks import chunks
from backpropd.tables.encoding.cycles import cycle_names, with_cycles
from backpropd.tables.encoding.targets import TargetEncoding
from backpropd.tables.frame import CODE_KINDS, NUMBER_KINDS, Frame
from backpropd.training import tensors as stored
from backpropd.training.tensors import Tensors

__all__ = ["Model", "Tensors"]

_PREDICTION_ROWS = 96  # at a time: a whole number of tiles, whose outputs stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Model:
    """It never changes, and threads may share it."""

    signature: pb.Signature
    spec: pb.TrainingSpec
    cycles: Array  # see `tables.encoding.cycles`
    features: Features
    targets: TargetEncoding
    network: Network
    members: Array  # [members, network.size]. The model's outputs are the mean of theirs.

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> "Model":
        """Raises InvalidArgument unless they are a whole, consistent model."""
        return cls(*stored.unpack(tensors))

    def tensors(self) -> Tensors:
        return stored.pack(
            self.signature, self.spec, self.cycles, self.features, self.targets, self.network, self.members
        )

    def with_members(self, members: Array) -> "Model":
        return replace(self, members=members)

    def with_spec(self, spec: pb.TrainingSpec) -> "Model":
        return replace(self, spec=stored.without_layers(spec))

    @property
    def parameter_count(self) -> int:
        return parameter_count(self.network) * len(self.members)

    @property
    def nbytes(self) -> int:
        arrays = (self.members, self.targets.prior, *self.features)
        return sum(array.nbytes for array in arrays) + 4 * self.signature.ByteSize()

    def fingerprint(self) -> str:
        return str(xxhash.xxh3_128_hexdigest(self.members.data))

    def predict(self, inputs: Frame) -> list[Array]:
        """For each target, its [rows, classes] probabilities or its [rows] values. All are finite."""
        if inputs.numbers.size > 2**17:
            return self.decode(self.outputs(self.encode(inputs)))
        return self.decode(self.outputs(self.encode_block(inputs.numbers, inputs.codes)))

    def new_inputs(self, rows: int) -> Inputs:
        dense, codes, curves = self._widths
        dtype = self.members.dtype
        return Inputs(
            np.empty((rows, dense), dtype), np.empty((rows, codes), np.int32), np.empty((rows, curves), dtype)
        )

    def encode(self, frame: Frame, out: Inputs | None = None) -> Inputs:
        """The network's inputs for a frame that has the signature's fields, and perhaps others."""
        encoded = self.new_inputs(frame.row_count) if out is None else out
        for rows, numbers, codes in chunks(frame, self.signature.inputs):
            self.encode_block(numbers, codes, Inputs(*(block[rows] for block in encoded)))
        return encoded

    def encode_block(self, numbers: Array, codes: Array, out: Inputs | None = None) -> Inputs:
        out = self.new_inputs(len(numbers)) if out is None else out
        if numbers.shape[1] != self._number_columns or codes.shape != out.codes.shape:
            raise ValueError("the frame does not have the model's columns")
        numbers, codes = with_cycles(numbers, self.cycles), codes.astype(np.int32, order="C")
        features.encode[out.dense.dtype](self.features, numbers, codes, out)
        return out

    def outputs(self, inputs: Inputs, rows: Array | None = None, member: int | None = None) -> Array:
        """The output layer's values for these rows or all: the members' mean, or one member's."""
        rows = np.arange(len(inputs.dense), dtype=np.int32) if rows is None else rows
        members = self.members if member is None else self.members[member : member + 1]
        out = np.empty((len(rows), len(self.targets.scale)), members.dtype)
        if not backprop.predict[members.dtype](
            self.network, members, inputs, rows, self._work(len(rows)), out
        ):
            lost = ~np.isfinite(out).all(
                axis=1
            )  # numbers so wild that they overflowed get the trivial answer
            out[lost] = self._trivial_outputs()
        return out

    def decode(self, outputs: Array) -> list[Array]:
        return self.targets.decode(outputs, self._output_activation)

    def engine_targets(self, targets: Sequence[Array], weights: Array | None = None) -> Targets:
        """What the network should answer, for labels or values in the user's units."""
        dtype, encoding = self.members.dtype, self.targets
        weights = np.zeros(0, dtype) if weights is None else weights.astype(dtype)
        if encoding.one_of_k:
            labels = targets[0].clip(0).astype(np.int32)
            return Targets(np.zeros((0, 0), dtype), labels, weights, loss.RIGHT_CLASS, encoding.scale)
        score = loss.SQUARED_DISTANCE if encoding.task == pb.TASK_REGRESSION else loss.RIGHT_SIDE
        values = (
            encoding.encode(targets).clip(-features.HARD_LIMIT, features.HARD_LIMIT).astype(dtype, order="C")
        )
        return Targets(values, np.zeros(0, np.int32), weights, score, encoding.scale)

    def output_names(self) -> list[str]:
        fields = self.signature.targets
        if self.targets.one_of_k:
            return [f"{fields[0].name}={label}" for label in fields[0].levels]
        return [f"{field.name}={field.levels[1]}" if field.levels else field.name for field in fields]

    def feature_names(self) -> list[str]:
        """What each of the first layer's inputs stands for."""
        numbers = [field.name for field in self.signature.inputs if field.kind in NUMBER_KINDS]
        numbers += cycle_names(numbers, self.cycles)
        categories = [field for field in self.signature.inputs if field.kind in CODE_KINDS]
        dense = [numbers[column] for column in self.features.scaled]
        dense += [f"{numbers[column]} is missing" for column in self.features.flagged]
        if self.network.embedded:
            embedded = [field.name for field in categories] + [
                numbers[column] for column in self.features.curved
            ]
            return dense + [f"{name}[{index}]" for name in embedded for index in range(self.network.width)]
        names = [f"{field.name}{end}" for field in categories for end in _level_endings(field)]
        by_row = dict(zip(self.features.lookup.tolist(), names, strict=True))
        return [by_row[row] for row in range(self.network.category_rows)] + dense

    def _trivial_outputs(self) -> Array:
        encoding = self.targets
        if encoding.task == pb.TASK_REGRESSION:
            return encoding.encode(list(encoding.prior[:, None]))
        return encoding.prior if encoding.one_of_k else encoding.prior[1::2]

    def _work(self, rows: int) -> Work:
        """This thread's room for a forward pass."""
        kept: dict[int, Work] = self._local.__dict__.setdefault("works", {})
        capacity = 1 if rows == 1 else _PREDICTION_ROWS if self.network.size < 2**19 else 4 * _PREDICTION_ROWS
        if capacity not in kept:
            kept[capacity] = new_work(self.network, self.members.dtype, capacity, learns=False)
        return kept[capacity]

    @cached_property
    def _local(self) -> threading.local:
        return threading.local()

    @cached_property
    def _widths(self) -> tuple[int, int, int]:
        own = self.features
        return len(own.scaled) + len(own.flagged), len(own.lookup_starts) - 1, len(own.curved)

    @cached_property
    def _number_columns(self) -> int:
        return sum(field.kind in NUMBER_KINDS for field in self.signature.inputs)

    @cached_property
    def _output_activation(self) -> int:
        return int(self.network.layers[-1].activation)


def _level_endings(field: pb.Field) -> list[str]:
    return [" is unseen", " is missing", *(f"={level}" for level in field.levels)]
