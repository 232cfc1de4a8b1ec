"""A trained model: its columns, their encoding, its networks and its head."""

import threading
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import xxhash

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Array
from backpropd.model import file
from backpropd.model.architecture import layer_plan, network_for, starting_members, without_layers
from backpropd.model.heads import head_for
from backpropd.model.heads.head import Head
from backpropd.model.inputs.encoding import Encoding
from backpropd.model.lone_row import LoneRow
from backpropd.model.parts import Parts
from backpropd.model.stored import Tensors, as_array, prefixed, under
from backpropd.model.training_rows import TrainingRows
from backpropd.nn import backprop
from backpropd.nn.network import Inputs, Network, Workspace, new_workspace, parameter_count
from backpropd.tables.frame import Fields, Frame

_PREDICTION_ROWS = 96  # at a time: a whole number of tiles, whose outputs stay in the processor's cache
_CELLS_AT_ONCE = 2**17


@dataclass(frozen=True, eq=False)
class Model:
    """It never changes, and threads may share it."""

    signature: pb.Signature
    spec: pb.TrainingSpec
    encoding: Encoding
    head: Head
    network: Network
    members: Array  # [members, network.size]. The model's outputs are the mean of theirs.
    extras: Tensors = field(default_factory=dict)  # what training left for others than `predict` to read
    parts: "Parts[Model] | None" = None

    @classmethod
    def untrained(cls, rows: TrainingRows) -> "Model":
        """Raises InvalidArgument if the spec's layers do not fit the rows."""
        spec, (encoding, knot_values) = rows.spec, Encoding.learn(rows)
        head = head_for(spec).learn(rows)
        layers = layer_plan(spec, len(head.scale))
        if layers[-1][0] != len(head.scale):
            raise InvalidArgument("the last layer needs one neuron for each class that has weight", "layers")
        network = network_for(encoding, layers, spec)
        members = starting_members(spec, network, len(encoding.channels.codes), knot_values)
        return cls(rows.signature, without_layers(spec), encoding, head, network, members)

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> "Model":
        """Raises InvalidArgument unless they are a whole, consistent model."""
        signature = file.read_signature(tensors)
        spec, encoding = file.read_spec(tensors, signature), Encoding.load(signature.inputs, tensors)
        network, members = file.read_networks(tensors, spec, encoding)
        outputs = int(network.layers[-1].neurons)
        head = head_for(spec, outputs).load(signature, spec.output_activation, outputs, tensors)
        parts = Parts.load(tensors, signature, cls.from_tensors)
        return cls(signature, spec, encoding, head, network, members, under("extras.", tensors), parts)

    def tensors(self) -> Tensors:
        return {
            "signature": as_array(self.signature),
            "spec": as_array(self.spec),
            **self.encoding.tensors(),
            **self.head.tensors(),
            **file.network_tensors(self.network, self.members),
            **prefixed("extras.", self.extras),
            **(self.parts.tensors() if self.parts else {}),
        }

    def with_members(self, members: Array) -> "Model":
        spec = without_layers(self.spec)
        spec.members = len(members)
        return replace(self, spec=spec, members=members)

    def with_spec(self, spec: pb.TrainingSpec) -> "Model":
        """The start of further training, which outdates the extras and the parts."""
        return replace(self, spec=without_layers(spec), extras={}, parts=None)

    def with_extras(self, extras: Tensors) -> "Model":
        return replace(self, extras=self.extras | extras)

    @property
    def fields(self) -> Fields:
        """The signature's inputs."""
        return self.encoding.channels.fields

    @property
    def parameter_count(self) -> int:
        return parameter_count(self.network) * len(self.members) + sum(
            m.parameter_count for m in self._others
        )

    @property
    def nbytes(self) -> int:
        arrays = (self.members, self.head.prior, *self.encoding.tensors().values(), *self.extras.values())
        own = sum(array.nbytes for array in arrays) + 4 * self.signature.ByteSize()
        return own + sum(model.nbytes for model in self._others)

    def fingerprint(self) -> str:
        digest = xxhash.xxh3_128()
        for model in (self, *self._others):
            digest.update(model.members.data)
        return digest.hexdigest()

    def predict(self, frame: Frame) -> list[Array]:
        """For each target, its [rows, classes] probabilities or its [rows] values. All are finite."""
        if not self.parts:
            return self._own_answers(frame)
        return self.head.bounded(self.parts.answer(frame, self._own_answers))

    def encode(self, frame: Frame) -> Inputs:
        """The network's inputs for a frame of just the signature's inputs."""
        if frame.numbers.size > _CELLS_AT_ONCE:
            return self.encoding.encode([frame], self.members.dtype)
        return self.encoding.encode_at_once(frame, self.members.dtype)

    def outputs(self, inputs: Inputs, rows: Array | None = None, member: int | None = None) -> Array:
        """The output layer's values for these rows or all: the members' mean, or one member's."""
        rows = np.arange(len(inputs.dense), dtype=np.int32) if rows is None else rows
        members = self.members if member is None else self.members[member : member + 1]
        out, space = np.empty((len(rows), len(self.head.scale)), members.dtype), self._workspace(len(rows))
        if not backprop.predict[members.dtype](self.network, members, inputs, rows, space, out):
            # Numbers so wild that they overflowed get the trivial answer.
            out[~np.isfinite(out).all(axis=1)] = self.head.trivial_outputs()
        return out

    def _own_answers(self, frame: Frame) -> list[Array]:
        outputs = None
        if frame.numbers.size > _CELLS_AT_ONCE and not frame.texts:  # whose bags all rows share
            outputs = self._outputs_in_runs(frame)
        elif len(frame.numbers) == 1:
            if (lone := getattr(self._local, "lone_row", None)) is None:
                lone = LoneRow(self.encoding, self.network, self.members, self._workspace(1), frame)
                self._local.lone_row = lone
            outputs = lone.outputs(frame)
        return self.head.decode(self.outputs(self.encode(frame)) if outputs is None else outputs)

    def _outputs_in_runs(self, frame: Frame) -> Array:
        """So that the inputs of a wide table never leave the processor's cache."""
        step = (
            4 * _PREDICTION_ROWS * max(1, _CELLS_AT_ONCE // (4 * _PREDICTION_ROWS * frame.numbers.shape[1]))
        )
        starts = [0, *range(step, frame.row_count - 1, step)]  # a lone last row would be rounded otherwise
        runs = (frame.take(slice(*ends)) for ends in pairwise([*starts, frame.row_count]))
        return np.concatenate(
            [self.outputs(self.encoding.encode_at_once(r, self.members.dtype)) for r in runs]
        )

    @property
    def _others(self) -> list["Model"]:
        return self.parts.models if self.parts else []

    def _workspace(self, rows: int) -> Workspace:
        """This thread's room for a forward pass."""
        kept: dict[int, Workspace] = self._local.__dict__.setdefault("works", {})
        capacity = 1 if rows == 1 else _PREDICTION_ROWS if self.network.size < 2**19 else 4 * _PREDICTION_ROWS
        if capacity not in kept:
            dtype, bfloat16 = self.members.dtype, self.spec.dtype == pb.DTYPE_BFLOAT16
            kept[capacity] = new_workspace(self.network, dtype, capacity, learns=False, bfloat16=bfloat16)
        return kept[capacity]

    @cached_property
    def _local(self) -> threading.local:
        return threading.local()
