"""A model as named arrays. Files come from users and kernels check no bounds, so `unpack` checks everything.

signature, spec       uint8: the two messages
inputs.*              `nn.features.Features`, and the cycles of dates
targets.*             `tables.encoding.targets.TargetEncoding`
activations           int32 [layers]
categories, curves    [members, rows, width]: what inputs look up, see `nn.embedding`
rises                 the same: what the curves were drawn from. Only further training needs them.
layer0.weights, ...   [members, inputs, neurons]
layer0.biases, ...    [members, 0 or 1, neurons]
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np
from google.protobuf.message import DecodeError, Message
from numpy.typing import DTypeLike

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Array
from backpropd.nn.fast.jit import zeros
from backpropd.nn.features import Features
from backpropd.nn.network import Network, biases, category_table, curve_table, rise_table, weights
from backpropd.tables.encoding.targets import TargetEncoding
from backpropd.tables.frame import CODE_KINDS, NUMBER_KINDS
from backpropd.training.architecture import dtype_of, layer_plan, network_for
from backpropd.training.options import check_fields
from backpropd.training.presets import output_count

Tensors = dict[str, Array]
Parts = tuple[pb.Signature, pb.TrainingSpec, Array, Features, TargetEncoding, Network, Array]
M = TypeVar("M", bound=Message)

_TARGET_ARRAYS = ("offset", "scale", "prior")


def pack(
    signature: pb.Signature,
    spec: pb.TrainingSpec,
    cycles: Array,
    features: Features,
    targets: TargetEncoding,
    network: Network,
    members: Array,
) -> Tensors:
    return {
        "signature": np.frombuffer(signature.SerializeToString(deterministic=True), np.uint8),
        "spec": np.frombuffer(spec.SerializeToString(deterministic=True), np.uint8),
        "inputs.cycles": cycles,
        **{f"inputs.{name}": array for name, array in features._asdict().items()},
        **{f"targets.{name}": getattr(targets, name) for name in _TARGET_ARRAYS},
        "activations": network.layers["activation"].astype(np.int32),
        **{name: np.stack([part(member) for member in members]) for name, part in _parts(network)},
    }


def unpack(tensors: Tensors) -> Parts:
    signature, spec = _message(tensors, "signature", pb.Signature), _message(tensors, "spec", pb.TrainingSpec)
    _check_signature(signature)
    try:
        check_fields(spec)
    except InvalidArgument as error:
        raise InvalidArgument(f"this is not a usable model: its {error}", "model") from None
    _require(not spec.layers and spec.loss and spec.learning_rate and spec.task == signature.task, "spec")
    _require(spec.dtype in (pb.DTYPE_FLOAT32, pb.DTYPE_FLOAT64) and spec.members, "spec")
    cycles, features = _inputs(tensors, signature)
    _require(spec.embedding or not len(features.curved), "inputs.curved")

    dtype, layers = dtype_of(spec), []
    for index, activation in enumerate(_array(tensors, "activations", np.int32, 1).tolist()):
        _, count, neurons = _array(tensors, f"layer{index}.biases", dtype, 3).shape
        weight_shape = _array(tensors, f"layer{index}.weights", dtype, 3).shape
        _require(activation and activation in pb.Activation.values(), "activations")
        _require(count <= 1 and 0 < neurons < 2**31 and weight_shape[2] == neurons, f"layer{index}.biases")
        layers.append((neurons, activation, count == 1))
    _require(layers and layers[-1][1] == spec.output_activation, "activations")
    _require([layer[0] for layer in layers[:-1]] == spec.hidden, "spec")
    network = network_for(features, layers, spec.embedding)
    # Shapes come first, so that a small file cannot ask for a large buffer.
    sizes = sum(_array(tensors, name, dtype, 3).size for name, _ in _parts(network))
    _require(0 < network.size * spec.members <= sizes + 16 * (len(layers) + 1) * spec.members, "layers")
    members = zeros((spec.members, network.size), dtype)
    for name, part in _parts(network):
        _require(tensors[name].shape == (spec.members, *part(members[0]).shape), name)
        for member, values in zip(members, tensors[name], strict=True):
            part(member)[:] = values
    return (
        signature,
        spec,
        cycles,
        features,
        _targets(tensors, signature, spec, layers[-1][0]),
        network,
        members,
    )


def without_layers(spec: pb.TrainingSpec) -> pb.TrainingSpec:
    """The spec that a model keeps: any starting layers give way to their shape."""
    kept = pb.TrainingSpec()
    kept.CopyFrom(spec)
    if spec.layers:
        layers = layer_plan(spec, 0)
        del kept.layers[:]
        kept.hidden[:], kept.no_hidden = [layer[0] for layer in layers[:-1]], len(layers) == 1
        kept.activation, kept.output_activation = spec.layers[0].activation, spec.layers[-1].activation
        kept.biases = layers[0][2]
    return kept


def _parts(network: Network) -> Iterator[tuple[str, Callable[[Array], Array]]]:
    yield "categories", partial(category_table, network)
    yield "rises", partial(rise_table, network)
    yield "curves", partial(curve_table, network)
    for index, layer in enumerate(network.layers):
        yield f"layer{index}.weights", partial(weights, layer)
        yield f"layer{index}.biases", partial(biases, layer)


def _require(condition: object, name: str) -> None:
    if not condition:
        raise InvalidArgument(f"this is not a usable model: {name!r} is missing or does not fit", "model")


def _array(tensors: Tensors, name: str, dtype: DTypeLike, dimensions: int) -> Array:
    _require(name in tensors and (tensors[name].dtype, tensors[name].ndim) == (dtype, dimensions), name)
    _require(tensors[name].dtype.kind != "f" or np.isfinite(tensors[name]).all(), name)
    return tensors[name]


def _message(tensors: Tensors, name: str, kind: type[M]) -> M:
    try:
        return kind.FromString(_array(tensors, name, np.uint8, 1).tobytes())
    except DecodeError:
        raise InvalidArgument(f"this is not a usable model: {name!r} is damaged", "model") from None


def _check_signature(signature: pb.Signature) -> None:
    task, targets, valued = signature.task, signature.targets, NUMBER_KINDS | CODE_KINDS
    fields = [*signature.inputs, *targets, *signature.unused]
    _require(
        signature.inputs and targets and len({field.name for field in fields}) == len(fields), "signature"
    )
    _require(all(field.kind in valued for field in (*signature.inputs, *targets)), "signature")
    _require(all(field.kind in pb.ColumnKind.values() for field in fields), "signature")
    _require(sorted(field.position for field in fields) == list(range(len(fields))), "signature")
    counts = [len(field.levels) for field in targets]
    fits = {
        pb.TASK_REGRESSION: not any(counts) and all(field.kind in NUMBER_KINDS for field in targets),
        pb.TASK_BINARY: counts == [2],
        pb.TASK_MULTICLASS: len(counts) == 1 and counts[0] >= 2,
        pb.TASK_MULTILABEL: set(counts) == {2},
    }
    _require(fits.get(task), "signature")


def _inputs(tensors: Tensors, signature: pb.Signature) -> tuple[Array, Features]:
    kinds = dict.fromkeys(("fill", "center", "scale", "knots"), "f8") | {"soft": "?"}
    own = Features(*(_array(tensors, f"inputs.{n}", kinds.get(n, "i4"), 1).copy() for n in Features._fields))
    cycles = _array(tensors, "inputs.cycles", np.int64, 2).copy()
    numbers = sum(field.kind in NUMBER_KINDS for field in signature.inputs)
    _require(
        cycles.shape[1] == 2 and _within(cycles[:, 0], 0, numbers) and _within(cycles[:, 1], 1, 2**53),
        "inputs.cycles",
    )
    numbers += 2 * len(cycles)
    _require(own.soft.shape == (1,), "inputs.soft")
    _require(len(own.scaled) == len(own.fill) == len(own.center) == len(own.scale), "inputs.scaled")
    _require(np.array_equal(np.sort(np.r_[own.scaled, own.curved]), np.arange(numbers)), "inputs.scaled")
    _require((np.diff(own.scaled) > 0).all() and _within(own.flagged, 0, numbers), "inputs.flagged")

    starts = own.knot_starts.astype(np.int64)
    _require(
        len(starts) == len(own.curved) + 1 and (starts[0], starts[-1]) == (0, len(own.knots)), "inputs.knots"
    )
    _require(_within(np.diff(starts), 2, 2**16) and _within(own.knots, -1e300, 1e300), "inputs.knots")
    _require(np.delete(np.diff(own.knots) > 0, starts[1:-1] - 1).all(), "inputs.knots")
    sizes = [len(field.levels) + 2 for field in signature.inputs if field.kind in CODE_KINDS]
    _require(np.array_equal(own.lookup_starts, np.cumsum([0, *sizes])), "inputs.lookup_starts")
    rows = np.unique(own.lookup[own.lookup != -1])
    _require(len(own.lookup) == sum(sizes) and np.array_equal(rows, np.arange(len(rows))), "inputs.lookup")
    return cycles, own


def _targets(
    tensors: Tensors, signature: pb.Signature, spec: pb.TrainingSpec, outputs: int
) -> TargetEncoding:
    offset, scale, prior = (
        _array(tensors, f"targets.{name}", np.float64, 1).copy() for name in _TARGET_ARRAYS
    )
    fields = signature.targets
    needed = output_count(spec, len(fields), len(fields[0].levels))
    _require(outputs == needed or (outputs, signature.task) == (2, pb.TASK_BINARY), "signature")
    _require(len(offset) == len(scale) == outputs and (scale > 0).all(), "targets.scale")
    _require(len(prior) == sum(len(field.levels) or 1 for field in fields), "targets.prior")
    if signature.task != pb.TASK_REGRESSION:
        _require(_within(prior, 0, 1.001) and (scale == 1).all() and not offset.any(), "targets.prior")
    return TargetEncoding(signature.task, offset, scale, prior)


def _within(values: Array, low: float, end: float) -> bool:
    return bool(((low <= values) & (values < end)).all())
