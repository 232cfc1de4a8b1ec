"""Settles, from a table's summary, which columns are targets and inputs, and what the task is."""

from collections.abc import Sequence

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, quoted
from backpropd.config.limits import Limits
from backpropd.model.wording import finding, word
from backpropd.tables import find_column
from backpropd.tables.frame import CODE_KINDS, NUMBER_KINDS
from backpropd.training.spec.targets import (
    MOST_INFERRED_CLASSES,
    fitting_loss,
    is_zero_or_one,
    look_like_labels,
)
from backpropd.training.spec.text import NOT_KEPT, reads_text, why_unread, with_spelling, worth_spelling

_DISTINCT_COUNTED = 1000
_LEARNT_KINDS = NUMBER_KINDS | CODE_KINDS | {pb.COLUMN_KIND_TEXT}
_SKIPPED = {pb.COLUMN_KIND_ID: "identifiers"}


def resolve_names(spec: pb.TrainingSpec, names: Sequence[str]) -> None:
    """Replaces the columns that `spec` names loosely or by position with their real names."""
    if not spec.targets:
        raise InvalidArgument("name the column to predict", "targets")
    for field, wanted in (("targets", spec.targets), ("drop", spec.drop)):
        wanted[:] = [names[find_column(names, name, field)] for name in wanted]
    if len(set(spec.targets)) < len(spec.targets):
        raise InvalidArgument(f"a target is named twice: {quoted(*spec.targets)}", "targets")
    if both := sorted(set(spec.targets) & set(spec.drop)):
        raise InvalidArgument(f"{quoted(*both)} cannot be both a target and dropped", "drop")
    if spec.weight:
        spec.weight = names[find_column(names, spec.weight, "weight")]
        if spec.weight in spec.targets:
            raise InvalidArgument(f"{quoted(spec.weight)} cannot be both a target and the weight", "weight")


def check_weight(column: pb.Column) -> None:
    name = f"the weight column {quoted(column.name)}"
    if column.kind != pb.COLUMN_KIND_NUMBER:
        raise InvalidArgument(
            f"{name} holds no numbers: its kind is {word(pb.ColumnKind, column.kind)}", "weight"
        )
    if column.missing:
        raise InvalidArgument(f"{name} is empty in {counted(column.missing, 'row')}", "weight")
    if column.minimum < 0 or column.maximum <= 0:
        problem = f"{name} runs from {column.minimum:g} to {column.maximum:g}"
        raise InvalidArgument(f"{problem}; weights must be 0 or more, and not all 0", "weight")


def rows_with_targets(targets: Sequence[pb.Column], rows: int, findings: list[pb.Finding]) -> int:
    """At most how many rows have every target."""
    for column in targets:
        if column.missing >= rows:
            raise InvalidArgument(f"the target {quoted(column.name)} has no values", "targets")
        if column.missing:
            message = f"Left out {column.missing:,} of {rows:,} rows for having no {quoted(column.name)}."
            findings.append(finding("missing_target", message, [column.name]))
    return rows - max(column.missing for column in targets)


def resolve_task(
    spec: pb.TrainingSpec, targets: Sequence[pb.Column], rows: int, limits: Limits, findings: list[pb.Finding]
) -> int:
    """Sets the exact task, and returns how many classes each target has, or 0."""
    names, asked = quoted(*spec.targets), spec.task
    for column in targets:
        if column.kind != pb.COLUMN_KIND_NUMBER and column.kind not in CODE_KINDS:
            kind = word(pb.ColumnKind, column.kind)
            problem = f"the target {quoted(column.name)} was read as {kind}, not as numbers or categories"
            remedy = pb.Remedy(
                condition="when you upload the table", option="kinds", column=column.name, values=["category"]
            )
            raise InvalidArgument(problem, "targets", [remedy])
    counts = [_class_count(column, rows) for column in targets]
    texts = [column.name for column in targets if column.kind in CODE_KINDS]

    if asked == pb.TASK_REGRESSION or (not asked and not texts and not look_like_labels(targets, rows)):
        if texts:
            raise InvalidArgument(
                f"a regression needs numbers, but {quoted(*texts)} holds categories", "task"
            )
        spec.task, classes, what = pb.TASK_REGRESSION, 0, "a regression"
        if spec.preset == pb.PRESET_AUTO and not (spec.loss or spec.output_activation or spec.layers):
            spec.loss = fitting_loss(targets)
    else:
        spec.task, classes = _classification(asked, targets, counts), max(counts)
        limits.check("classes", classes, f"classes in {names}")
        what = f"a {word(pb.Task, spec.task)} classification"
        what += f" into {classes:,} classes" if spec.task == pb.TASK_MULTICLASS else ""
    if not asked:
        other = (
            _task("classification", "if its numbers name classes")
            if spec.task == pb.TASK_REGRESSION
            else _task("regression", "if its numbers count or measure")
        )
        unsure = not texts and classes != 2 and len(targets) == 1 and targets[0].whole and counts[0] <= 100
        message = f"Predicting {names} is taken as {what}."
        findings.append(finding("inferred_task", message, spec.targets, *[other] if unsure else []))
    return classes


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
        if column.kind == pb.COLUMN_KIND_NUMBER and not column.whole and count > 5 * MOST_INFERRED_CLASSES:
            raise InvalidArgument(f"{name} holds measurements, not labels", "task", [_task("regression")])
    if len(targets) > 1:
        return pb.TASK_MULTILABEL
    if asked in (pb.TASK_MULTICLASS, pb.TASK_MULTILABEL):
        return asked
    return pb.TASK_BINARY if counts[0] == 2 else pb.TASK_MULTICLASS


def choose_inputs(spec: pb.TrainingSpec, dataset: pb.Dataset, findings: list[pb.Finding]) -> list[pb.Column]:
    """The columns to learn from. Sets `spec.unused` to those that have nothing to teach."""
    taken = {*spec.targets, *spec.drop, spec.weight or None}
    # A network that is meant to match one on paper keeps every input, even in a table of one row.
    as_written = spec.layers or spec.preset == pb.PRESET_TEXTBOOK
    inputs, reasons = [], dict[str, list[str]]()
    for column in dataset.columns:
        if column.name in taken or column.kind == pb.COLUMN_KIND_DROPPED:
            continue
        if column.kind == pb.COLUMN_KIND_TEXT and (unread := why_unread(spec, column)):
            reason = unread
        elif column.kind not in _LEARNT_KINDS:
            reason = _SKIPPED.get(column.kind, "unreadable")
        elif column.missing >= dataset.row_count:
            reason = "empty"
        elif column.distinct <= 1 and not column.missing and not as_written:
            reason = "constant"
        else:
            inputs.append(column)
            continue
        reasons.setdefault(reason, []).append(column.name)
    spec.unused[:] = reasons.get("empty", []) + reasons.get("constant", []) + reasons.get(NOT_KEPT, [])
    spec.spelled[:] = worth_spelling(inputs, dataset.row_count) if reads_text(spec) else []
    for reason, names in reasons.items():
        findings.append(finding("unused_column", f"Unused, as {reason}: {quoted(*names)}.", names))
    if not inputs:
        why = "; ".join(f"{reason}: {quoted(*names)}" for reason, names in reasons.items())
        raise InvalidArgument(f"no column is left to learn from{f' ({why})' if why else ''}", "dataset")
    return inputs


def input_fields(spec: pb.TrainingSpec, fields: Sequence[pb.Field]) -> list[pb.Field]:
    """The same choice, read back from a planned spec."""
    taken = {*spec.targets, *spec.drop, *spec.unused, spec.weight or None}
    kinds = _LEARNT_KINDS if spec.text_embedding else NUMBER_KINDS | CODE_KINDS
    return with_spelling(spec, [field for field in fields if field.name not in taken and field.kind in kinds])
