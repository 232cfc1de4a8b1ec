"""Applies the changes of a retrain to the options that a version was trained with."""

from collections.abc import Collection, Mapping
from typing import TypeVar

from backprop import v1 as pb
from backprop.keywords import NetworkOptions
from backprop.options import check_names

Options = TypeVar("Options", pb.TrainingSpec, pb.ReadOptions)

# Each of these says the same thing in another way, so giving one replaces the others.
_ALTERNATIVES = ({"epochs", "steps"}, {"hidden", "no_hidden", "layers"})
_ADDED_TO = ("drop", "missing")


class _Resettable(NetworkOptions, total=False):
    drop: object
    weight: object


def changed_spec(spec: pb.TrainingSpec, changes: pb.TrainingSpec, reset: Collection[str]) -> pb.TrainingSpec:
    """Raises InvalidArgument if `reset` names what is no training option."""
    check_names(reset, _Resettable)
    cleared = set(reset)
    touched = cleared | {field.name for field, _ in changes.ListFields()}
    for names in _ALTERNATIVES:
        if names & touched:
            cleared |= names
    return _changed(spec, changes, cleared)


def changed_reading(
    reading: pb.ReadOptions, changes: pb.ReadOptions, reset: Collection[str]
) -> pb.ReadOptions:
    """`reset` has the SDK's keywords, among which dropped columns are apart from kinds."""
    kept = pb.ReadOptions()
    kept.CopyFrom(reading)
    for column, kind in reading.kinds.items():
        if ("drop" if kind == pb.COLUMN_KIND_DROPPED else "kinds") in reset:
            del kept.kinds[column]
    cleared = {name for name in reset if name in reading.DESCRIPTOR.fields_by_name} - {"kinds"}
    if "missing" in reset:
        cleared.add("missing_in")
    return _changed(kept, changes, cleared)


def _changed(options: Options, changes: Options, cleared: Collection[str]) -> Options:
    """A change replaces its option, except that it adds to those that hold something for each column."""
    result = type(options)()
    result.CopyFrom(options)
    replaced: list[str] = [
        field.name
        for field, value in changes.ListFields()
        if field.name not in _ADDED_TO and not isinstance(value, Mapping)
    ]
    for name in [*cleared, *replaced]:
        result.ClearField(name)
    result.MergeFrom(changes)
    return result
