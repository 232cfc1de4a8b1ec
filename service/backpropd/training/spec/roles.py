"""Settles, from a table's summary, which columns are targets and inputs."""

from collections.abc import Sequence

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, quoted
from backpropd.model.encoders import ENCODERS, encoders_of
from backpropd.model.encoders.text_columns import (
    NOT_KEPT,
    categories_as_text,
    mark_categories_as_text,
    reads_text,
)
from backpropd.model.wording import finding, word
from backpropd.tables import find_column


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


def find_columns(names: Sequence[str], wanted: Sequence[str], field: str) -> list[str]:
    exact = set(names)
    return [name if name in exact else names[find_column(names, name, field)] for name in wanted]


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


def choose_inputs(spec: pb.TrainingSpec, dataset: pb.Dataset, findings: list[pb.Finding]) -> list[pb.Column]:
    """The columns to learn from. Sets `spec.unused` to those that carry no information."""
    taken = {*spec.targets, *spec.drop, spec.weight or None}
    inputs = []
    unused: dict[str, list[str]] = {}  # by reason
    for column in dataset.columns:
        if column.name in taken or column.kind == pb.COLUMN_KIND_DROPPED:
            continue
        if reason := _why_unused(spec, column, dataset.row_count):
            unused.setdefault(reason, []).append(column.name)
        else:
            inputs.append(column)
    spec.unused[:] = unused.get("empty", []) + unused.get("constant", []) + unused.get(NOT_KEPT, [])
    spec.spelled[:] = categories_as_text(inputs, dataset.row_count) if reads_text(spec) else []
    for reason, names in unused.items():
        findings.append(finding("unused_column", f"Unused, as {reason}: {quoted(*names)}.", names))
    if not inputs:
        why = "; ".join(f"{reason}: {quoted(*names)}" for reason, names in unused.items())
        raise InvalidArgument(f"no column is left to learn from{f' ({why})' if why else ''}", "dataset")
    return inputs


def input_fields(spec: pb.TrainingSpec, fields: Sequence[pb.Field]) -> list[pb.Field]:
    """The same choice, read back from a complete spec."""
    taken = {*spec.targets, *spec.drop, *spec.unused, spec.weight or None}
    kinds = {kind for encoder in ENCODERS if encoder.is_enabled(spec) for kind in encoder.kinds}
    inputs = [field for field in fields if field.name not in taken and field.kind in kinds]
    return mark_categories_as_text(spec, inputs)


def _why_unused(spec: pb.TrainingSpec, column: pb.Column, rows: int) -> str:
    encoders = encoders_of(column.kind)
    if not encoders:
        return "identifiers" if column.kind == pb.COLUMN_KIND_ID else "unreadable"
    for encoder in encoders:
        if reason := encoder.why_unused(spec, column):
            return reason
    if column.missing >= rows:
        return "empty"
    # A network that is meant to match one on paper keeps every input, even in a table of one row.
    as_written = spec.layers or spec.preset == pb.PRESET_TEXTBOOK
    if column.distinct <= 1 and not column.missing and not as_written:
        return "constant"
    return ""
