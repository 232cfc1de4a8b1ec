"""Settles the task, from what the user asked for and the summaries of the targets."""

from collections.abc import Sequence

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backpropd.config.limits import Limits
from backpropd.model.wording import finding, word
from backpropd.tables.frame import CODE_KINDS
from backpropd.training.spec.presets import default
from backpropd.training.spec.targets import (
    MAX_INFERRED_CLASSES,
    fitting_loss,
    is_zero_or_one,
    look_like_labels,
)

_DISTINCT_COUNTED = 1000  # a column's summary counts its distinct values only so far


def resolve_task(
    spec: pb.TrainingSpec, targets: Sequence[pb.Column], rows: int, limits: Limits, findings: list[pb.Finding]
) -> int:
    """Sets the exact task, and returns how many classes each target has, or 0."""
    for column in targets:
        _check_kind(column)
    asked = spec.task
    counts = [_class_count(column, rows) for column in targets]
    categories = [column.name for column in targets if column.kind in CODE_KINDS]
    if asked == pb.TASK_REGRESSION or not (asked or categories or look_like_labels(targets, rows)):
        if categories:
            problem = f"a regression needs numbers, but {quoted(*categories)} holds categories"
            raise InvalidArgument(problem, "task")
        spec.task = pb.TASK_REGRESSION
        classes = 0
        if spec.preset == pb.PRESET_AUTO and not (spec.loss or spec.output_activation or spec.layers):
            spec.loss = fitting_loss(targets)
            default(spec, linear_path=True)
        elif spec.linear_path and (
            spec.layers
            or spec.loss not in (0, pb.LOSS_SQUARED_ERROR)
            or spec.output_activation not in (0, pb.ACTIVATION_LINEAR)
            or spec.preset == pb.PRESET_TEXTBOOK
        ):
            raise InvalidArgument(
                "a linear path needs squared error, and a linear output of its own", "linear_path"
            )
    else:
        spec.task = _classification(asked, targets, counts)
        classes = max(counts)
        limits.check("classes", classes, f"classes in {quoted(*spec.targets)}")
    if not asked:
        is_few_integers = not categories and len(targets) == 1 and targets[0].whole and counts[0] <= 100
        findings.append(_inferred(spec, classes, is_unsure=is_few_integers and classes != 2))
    return classes


def _check_kind(column: pb.Column) -> None:
    if column.kind != pb.COLUMN_KIND_NUMBER and column.kind not in CODE_KINDS:
        kind = word(pb.ColumnKind, column.kind)
        problem = f"the target {quoted(column.name)} was read as {kind}, not as numbers or categories"
        remedy = pb.Remedy(
            condition="when you upload the table", option="kinds", column=column.name, values=["category"]
        )
        raise InvalidArgument(problem, "targets", [remedy])


def _inferred(spec: pb.TrainingSpec, classes: int, *, is_unsure: bool) -> pb.Finding:
    if classes:
        what = f"a {word(pb.Task, spec.task)} classification"
        other = _task("regression", "if its numbers count or measure")
    else:
        what = "a regression"
        other = _task("classification", "if its numbers name classes")
    if classes > 2:
        what += f" into {classes:,} classes"
    remedies = [other] if is_unsure else []
    return finding(
        "inferred_task", f"Predicting {quoted(*spec.targets)} is taken as {what}.", spec.targets, *remedies
    )


def _task(name: str, condition: str = "") -> pb.Remedy:
    return pb.Remedy(condition=condition, option="task", values=[name])


def _class_count(column: pb.Column, rows: int) -> int:
    if column.kind == pb.COLUMN_KIND_NUMBER and column.distinct > _DISTINCT_COUNTED:
        return int(min(rows, column.maximum - column.minimum + 1)) if column.whole else rows
    return 2 if is_zero_or_one(column) else column.distinct


def _classification(asked: pb.Task, targets: Sequence[pb.Column], counts: Sequence[int]) -> pb.Task:
    if len(targets) > 1 and asked in (pb.TASK_BINARY, pb.TASK_MULTICLASS):
        raise InvalidArgument(f"a {word(pb.Task, asked)} task has one target, not {len(targets)}", "task")
    for column, count in zip(targets, counts, strict=True):
        name = f"the target {quoted(column.name)}"
        if count < 2:
            raise InvalidArgument(f"{name} has only one value, so there is nothing to tell apart", "targets")
        if count > 2 and len(targets) > 1:
            problem = (
                f"{name} has {count:,} values, but several targets must all be numbers or all two-valued"
            )
            raise InvalidArgument(f"{problem}; train a model for each", "targets")
        if count > 2 and asked in (pb.TASK_BINARY, pb.TASK_MULTILABEL):
            raise InvalidArgument(f"{name} has {count:,} values, and that task needs 2", "task")
        if column.kind == pb.COLUMN_KIND_NUMBER and not column.whole and count > 5 * MAX_INFERRED_CLASSES:
            raise InvalidArgument(f"{name} holds measurements, not labels", "task", [_task("regression")])
    if len(targets) > 1:
        return pb.TASK_MULTILABEL
    if asked in (pb.TASK_MULTICLASS, pb.TASK_MULTILABEL):
        return asked
    return pb.TASK_BINARY if counts[0] == 2 else pb.TASK_MULTICLASS
