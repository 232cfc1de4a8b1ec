"""Checks, at submission, the options that say how rows are held out."""

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backpropd.model.wording import word
from backpropd.tables import find_column
from backpropd.training.spec import presets
from backpropd.training.spec.searching import is_search

_FEWEST_ROWS = 1000  # below it, `auto` holds out as much as this does, or nothing
_GROUP_KINDS = {pb.COLUMN_KIND_ID, pb.COLUMN_KIND_TEXT}  # a dataset may lack their values


def resolve(spec: pb.TrainingSpec, dataset: pb.Dataset, *, validated: bool) -> None:
    """Gives `time` and `group` their columns' real names, and turns on what they and `folds` need."""
    columns = {column.name: column for column in dataset.columns}
    for option in ("time", "group"):
        if getattr(spec, option):
            _resolve_column(spec, option, columns)
    if spec.time:
        _check_time(columns[spec.time])
    if spec.group:
        _check_group(columns[spec.group])
    if spec.layers and (spec.time or spec.split == pb.SPLIT_TIME):
        raise InvalidArgument("a forecast takes other inputs than given layers do", "layers")
    for option in ("folds", "group"):
        if validated and getattr(spec, option):
            raise InvalidArgument(f"give a validation table or {option}, not both", option)
    _hold_out_by_default(spec, dataset, validated)


def _resolve_column(spec: pb.TrainingSpec, option: str, columns: dict[str, pb.Column]) -> None:
    names = list(columns)
    name = names[find_column(names, getattr(spec, option), option)]
    setattr(spec, option, name)
    if name in (*spec.targets, spec.weight) or columns[name].kind == pb.COLUMN_KIND_DROPPED:
        problem = f"{quoted(name)} is a target, the weight or dropped, so it cannot be the {option}"
        raise InvalidArgument(problem, option)
    if spec.split == pb.SPLIT_RANDOM or (option, spec.split) == ("time", pb.SPLIT_GROUP):
        raise InvalidArgument(
            f"a {word(pb.Split, spec.split)} split has no use for a {option} column", "split"
        )


def _check_time(column: pb.Column) -> None:
    if column.kind == pb.COLUMN_KIND_TEXT:
        remedy = pb.Remedy(option="kinds", column=column.name, values=["date"])
        raise InvalidArgument(f"{quoted(column.name)} holds neither dates nor numbers", "time", [remedy])


def _check_group(column: pb.Column) -> None:
    if column.kind in _GROUP_KINDS and not column.texts_kept:
        name = quoted(column.name)
        problem = f"the dataset has no values of {name}: none repeats, or an earlier release read it"
        remedy = pb.Remedy(
            condition="to keep them, upload it again", option="kinds", column=column.name, values=["category"]
        )
        raise InvalidArgument(problem, "group", [remedy])


def _hold_out_by_default(spec: pb.TrainingSpec, dataset: pb.Dataset, validated: bool) -> None:
    needs_held_out_rows = spec.group or spec.split or is_search(spec)
    if spec.folds:
        if spec.validation_fraction or (spec.HasField("refit") and not spec.refit):
            problem = "folds hold out every row once, and the model then learns from all of them"
            raise InvalidArgument(problem, "folds")
        presets.default(spec, validation_fraction=0, refit=True)
    elif needs_held_out_rows and not validated and not _preset_holds_out(spec, dataset):
        presets.default(spec, validation_fraction=0.2, refit=True)


def _preset_holds_out(spec: pb.TrainingSpec, dataset: pb.Dataset) -> bool:
    return spec.preset == pb.PRESET_AUTO and dataset.row_count >= _FEWEST_ROWS
