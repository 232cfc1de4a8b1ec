"""What a spec takes over from the model that its job starts from."""

from collections.abc import Mapping, Sequence

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backpropd.model import Model
from backpropd.model.checks import set_options
from backpropd.model.encoders.estimates import InputCounts
from backpropd.model.heads import head_for
from backpropd.model.networks.architecture import (
    dtype_of,
)
from backpropd.model.wording import word
from backpropd.training.spec import presets
from backpropd.training.spec.options import SHAPE_OPTIONS
from backpropd.training.spec.presets import Shape
from backpropd.training.spec.roles import find_columns

_INHERITED = (
    *SHAPE_OPTIONS,
    "layers",
    "dtype",
    "scaling",
    "members",
    "embedding",
    "bins",
    "text_embedding",
    "linear_path",
)


def resolve_warm_start(spec: pb.TrainingSpec, columns: Mapping[str, pb.Column], source: Model) -> Shape:
    """`inherit` for a job, after checking that its table has the model's columns."""
    _check_columns(spec, list(columns), source)
    wider = source.head.options_for_more_classes(source.spec)
    is_task_open = spec.task in (pb.TASK_UNSPECIFIED, source.head.general_task)
    if wider and is_task_open and columns[spec.targets[0]].distinct > len(source.signature.targets[0].levels):
        spec.task = wider["task"]
    shape = inherit(spec, source)
    if head_for(spec).takes_threshold:
        presets.default(spec, positive=source.spec.positive, optimize=source.spec.optimize)
    return shape


def inherit(spec: pb.TrainingSpec, source: Model) -> Shape:
    """Gives `spec` the task and network of the model that it starts from, and returns that model's shape."""
    given = set_options(spec)
    fixed = set_options(source.spec)
    if given.get("linear_path") is False:
        fixed.setdefault("linear_path", False)
    if spec.dtype and dtype_of(spec) == dtype_of(source.spec):  # bfloat16 and float32 have the same weights
        fixed["dtype"] = spec.dtype
    for name in _INHERITED:
        if name in given and given[name] != fixed.get(name):
            raise InvalidArgument(f"{name} cannot change when training starts from another model", name)
    wider = source.head.options_for_more_classes(source.spec)
    if spec.task == wider.get("task"):
        fixed |= wider
    if spec.task not in (pb.TASK_UNSPECIFIED, source.head.general_task, fixed["task"]):
        raise InvalidArgument(f"the starting model's task is {word(pb.Task, fixed['task'])}", "task")
    spec.task = fixed["task"]
    spec.preset = spec.preset or source.spec.preset or pb.PRESET_AUTO
    presets.default(spec, **{name: fixed[name] for name in (*_INHERITED, "loss") if name in fixed})
    return _shape_of(source)


def _shape_of(model: Model) -> Shape:
    encoding = model.main.encoding
    inputs = InputCounts(
        numbers=len(encoding.channels.numbers),
        flags=len(encoding.features.flagged),
        categories=len(encoding.channels.codes),
        levels=model.main.network.category_rows,
        texts=len(encoding.channels.text.fields),
    )
    targets = model.signature.targets
    return Shape(rows=1, inputs=inputs, targets=len(targets), classes=len(targets[0].levels))


def _check_columns(spec: pb.TrainingSpec, names: Sequence[str], source: Model) -> None:
    targets = [field.name for field in source.signature.targets]
    if find_columns(names, targets, "targets") != spec.targets:
        raise InvalidArgument(f"the starting model predicts {quoted(*targets)}", "targets")
    inputs = find_columns(names, [field.name for field in source.signature.inputs], "dataset")
    if dropped := sorted(set(inputs) & set(spec.drop)):
        raise InvalidArgument(f"the starting model needs {quoted(*dropped)}", "drop")
