"""Checks, at submission, the options that say how rows are held out."""

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backpropd.model.wording import word
from backpropd.tables import find_column
from backpropd.tables.frame import CODE_KINDS
from backpropd.training.spec import presets
from backpropd.training.spec.horizon import read_horizon
from backpropd.training.spec.roles import find_columns
from backpropd.training.spec.searching import is_search

_FEWEST_ROWS = 1000  # below it, `auto` holds out as much as this does, or nothing
_GROUP_KINDS = {pb.COLUMN_KIND_ID, pb.COLUMN_KIND_TEXT}  # a dataset may lack their values


def resolve(spec: pb.TrainingSpec, dataset: pb.Dataset, *, validated: bool) -> None:
    """Gives `time`, `group` and `series` their columns' real names, and turns on what the options need."""
    columns = {column.name: column for column in dataset.columns}
    for option in ("time", "group"):
        if getattr(spec, option):
            _resolve_column(spec, option, columns)
    if spec.time:
        _check_time(columns[spec.time])
    if spec.group:
        _check_group(columns[spec.group])
    if spec.series or spec.horizon:
        _resolve_forecast(spec, columns)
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


def _resolve_forecast(spec: pb.TrainingSpec, columns: dict[str, pb.Column]) -> None:
    option = "series" if spec.series else "horizon"
    if spec.horizon:
        read_horizon(spec.horizon)
    if spec.split not in (pb.SPLIT_UNSPECIFIED, pb.SPLIT_TIME):
        raise InvalidArgument(f"a {word(pb.Split, spec.split)} split has no use for {option}", "split")
    spec.split = pb.SPLIT_TIME
    if spec.series and spec.group:
        raise InvalidArgument("give series for series that go on, or group for new ones, not both", "series")
    if spec.series and spec.task != pb.TASK_REGRESSION:
        problem = "only numbers are forecast from their history; for classes, the series' columns are inputs"
        raise InvalidArgument(problem, "series", [pb.Remedy(option="task", values=["regression"])])
    spec.series[:] = dict.fromkeys(find_columns(list(columns), spec.series, "series"))
    for name in spec.series:
        _check_key(spec, columns[name])


def _check_key(spec: pb.TrainingSpec, column: pb.Column) -> None:
    name = quoted(column.name)
    if (
        column.name in (*spec.targets, *spec.drop, spec.weight, spec.time)
        or column.kind == pb.COLUMN_KIND_DROPPED
    ):
        raise InvalidArgument(
            f"{name} is a target, the weight, the time or dropped, so it names no series", "series"
        )
    if column.kind not in CODE_KINDS and not (column.kind == pb.COLUMN_KIND_NUMBER and column.whole):
        remedy = pb.Remedy(
            condition="when you upload it", option="kinds", column=column.name, values=["category"]
        )
        raise InvalidArgument(f"{name} holds neither categories nor whole numbers", "series", [remedy])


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
