"""An ensemble of networks, with the encoding before it and the head after it."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Array
from backpropd.model.heads import head_for
from backpropd.model.heads.head import Head
from backpropd.model.inputs import onnx_features
from backpropd.model.inputs.encoding import Encoding
from backpropd.model.linear_path import LinearPath
from backpropd.model.networks import file, onnx_layers
from backpropd.model.networks.architecture import layer_plan, network_for, starting_members, without_layers
from backpropd.model.predictors.single_row import SingleRowPass
from backpropd.model.stored import Tensors, as_array, require
from backpropd.model.training_data.rows import TrainingRows
from backpropd.nn import backprop
from backpropd.nn.network import Inputs, Network, Workspace, new_workspace, parameter_count
from backpropd.tables.frame import Fields, Frame

if TYPE_CHECKING:
    from backpropd.model.onnx.columns import Columns
    from backpropd.model.onnx.graph import Value

# Rows in one pass: whole numbers of tiles, whose outputs stay in the processor's cache.
_PASS_ROWS = 96
_LARGE_PASS_ROWS = 4 * _PASS_ROWS
_LARGE_NETWORK = 2**19  # parameters
_CELLS_AT_ONCE = 2**17


@dataclass(frozen=True, eq=False)
class NetworkPredictor:
    signature: pb.Signature
    spec: pb.TrainingSpec
    encoding: Encoding
    head: Head
    network: Network  # the shape that all members share
    members: Array  # [members, network.size]. The ensemble's outputs are the mean of theirs.
    path: LinearPath | None = None

    @classmethod
    def untrained(cls, rows: TrainingRows) -> "NetworkPredictor":
        """Raises InvalidArgument if the spec's layers do not fit the rows."""
        spec = rows.spec
        head = head_for(spec).learn(rows)
        path = LinearPath.learn(rows) if spec.linear_path else None
        if path:
            rows = replace(
                rows, targets=path.residuals([rows.frame], Fields(rows.signature.inputs), rows.targets)
            )
            head = replace(head, scale=head.learn(rows).scale)
        encoding, knot_values = Encoding.learn(rows)
        layers = layer_plan(spec, len(head.scale))
        if layers[-1][0] != len(head.scale):
            raise InvalidArgument("the last layer needs one neuron for each class that has weight", "layers")
        network = network_for(encoding, layers, spec)
        members = starting_members(spec, network, len(encoding.channels.codes), knot_values)
        return cls(rows.signature, without_layers(spec), encoding, head, network, members, path)

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> "NetworkPredictor":
        """Raises InvalidArgument unless they are whole and consistent."""
        signature = file.read_signature(tensors)
        spec = file.read_spec(tensors, signature)
        encoding = Encoding.load(signature.inputs, tensors)
        network, members = file.read_networks(tensors, spec, encoding)
        outputs = int(network.layers[-1].neurons)
        head = head_for(spec, outputs).load(signature, spec.output_activation, outputs, tensors)
        path = LinearPath.load(signature.inputs, outputs, tensors)
        require(not path or head.is_regression, "linear.weights")
        return cls(signature, spec, encoding, head, network, members, path)

    def tensors(self) -> Tensors:
        return {
            "signature": as_array(self.signature),
            "spec": as_array(self.spec),
            **self.encoding.tensors(),
            **self.head.tensors(),
            **file.network_tensors(self.network, self.members),
            **(self.path.tensors if self.path else {}),
        }

    def with_members(self, members: Array) -> "NetworkPredictor":
        spec = without_layers(self.spec)
        spec.members = len(members)
        return replace(self, spec=spec, members=members)

    def with_spec(self, spec: pb.TrainingSpec) -> "NetworkPredictor":
        return replace(self, spec=without_layers(spec))

    def with_head(self, head: Head) -> "NetworkPredictor":
        return replace(self, head=head)

    @property
    def networks(self) -> Sequence["NetworkPredictor"]:
        return (self,)

    @property
    def time_columns(self) -> set[str]:
        return set()

    @property
    def fields(self) -> Fields:
        """The signature's inputs."""
        return self.encoding.channels.fields

    @property
    def parameter_count(self) -> int:
        return parameter_count(self.network) * len(self.members)

    @property
    def nbytes(self) -> int:
        arrays = (self.members, self.head.prior, *self.encoding.tensors().values())
        return sum(array.nbytes for array in arrays) + 4 * self.signature.ByteSize()

    def predict(self, frame: Frame) -> list[Array]:
        outputs = self._outputs_for(frame)
        if self.path:
            outputs = outputs + self.path.of(frame) / self.head.scale
        return self.head.decode(outputs)

    def network_targets(self, frames: Sequence[Frame], targets: Sequence[Array]) -> list[Array]:
        """What the linear path leaves for the networks to learn, in the rows of these frames."""
        return self.path.residuals(frames, self.fields, targets) if self.path else list(targets)

    def onnx(self, columns: "Columns") -> list["Value"]:
        graph = columns.graph
        tensors = file.network_tensors(self.network, self.members)
        inputs = onnx_features.encode(columns, self.encoding, self.members.dtype)
        outputs = [
            onnx_layers.forward(graph, inputs, tensors, member, self.network.embedded)
            for member in range(len(self.members))
        ]
        mean = graph.Sum(*outputs) / len(outputs)
        if self.path:
            mean = mean.cast(np.float64) + self.path.onnx(columns) / self.head.scale
        return self.head.onnx(mean)

    def encode(self, frame: Frame) -> Inputs:
        """The network's inputs for a frame of just the signature's inputs."""
        if frame.numbers.size > _CELLS_AT_ONCE:
            return self.encoding.encode([frame], self.members.dtype)
        return self.encoding.encode_at_once(frame, self.members.dtype)

    def outputs(self, inputs: Inputs, rows: Array | None = None, member: int | None = None) -> Array:
        """The output layer's values for these rows or all: the members' mean, or one member's."""
        if rows is None:
            rows = np.arange(len(inputs.dense), dtype=np.int32)
        members = self.members if member is None else self.members[member : member + 1]
        outputs = np.empty((len(rows), len(self.head.scale)), members.dtype)
        workspace = self._workspace(len(rows))
        if not backprop.predict[members.dtype](self.network, members, inputs, rows, workspace, outputs):
            # Rows whose numbers overflowed get the baseline's answer.
            outputs[~np.isfinite(outputs).all(axis=1)] = self.head.trivial_outputs()
        return outputs

    def _outputs_for(self, frame: Frame) -> Array:
        if len(frame.numbers) == 1 and (outputs := self._single_row_pass(frame).outputs(frame)) is not None:
            return outputs
        # Rows share their texts' bags, so a frame with texts is not cut up.
        if frame.numbers.size > _CELLS_AT_ONCE and not frame.texts:
            return self._outputs_in_chunks(frame)
        return self.outputs(self.encode(frame))

    def _outputs_in_chunks(self, frame: Frame) -> Array:
        """So that the inputs of a wide table never leave the processor's cache."""
        passes = max(1, _CELLS_AT_ONCE // (_LARGE_PASS_ROWS * frame.numbers.shape[1]))
        step = passes * _LARGE_PASS_ROWS
        # A last row on its own would take the one-row kernels, which round differently.
        starts = [0, *range(step, frame.row_count - 1, step)]
        outputs = []
        for start, end in pairwise([*starts, frame.row_count]):
            inputs = self.encoding.encode_at_once(frame.take(slice(start, end)), self.members.dtype)
            outputs.append(self.outputs(inputs))
        return np.concatenate(outputs)

    def _single_row_pass(self, frame: Frame) -> SingleRowPass:
        kept: SingleRowPass | None = getattr(self._thread_local, "single_row_pass", None)
        if kept is None:
            kept = SingleRowPass(self.encoding, self.network, self.members, self._workspace(1), frame)
            self._thread_local.single_row_pass = kept
        return kept

    def _workspace(self, rows: int) -> Workspace:
        """This thread's memory for a forward pass."""
        capacity = _PASS_ROWS if self.network.size < _LARGE_NETWORK else _LARGE_PASS_ROWS
        if rows == 1:
            capacity = 1
        workspaces: dict[int, Workspace] = vars(self._thread_local).setdefault("workspaces", {})
        if capacity not in workspaces:
            bfloat16 = self.spec.dtype == pb.DTYPE_BFLOAT16
            workspaces[capacity] = new_workspace(
                self.network, self.members.dtype, capacity, learns=False, bfloat16=bfloat16
            )
        return workspaces[capacity]

    @cached_property
    def _thread_local(self) -> threading.local:
        return threading.local()
