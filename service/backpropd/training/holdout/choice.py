"""Decides which rows may not be separated, and which are later than others."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backpropd.model.wording import finding
from backpropd.tables.frame import Frame
from backpropd.training.examples import Examples
from backpropd.training.holdout.dates import Timeline, find_timeline
from backpropd.training.holdout.entities import Groups, find_groups


class HoldOut(NamedTuple):
    examples: Examples  # with their groups, and without the rows and inputs that were left out
    groups: Groups | None
    timeline: Timeline | None
    findings: list[pb.Finding]


def choose_hold_out(
    spec: pb.TrainingSpec, examples: Examples, table: Frame, *, fixed_inputs: bool
) -> HoldOut:
    """`table` has every column. Raises InvalidArgument."""
    holds_out_rows = bool(spec.validation_fraction or spec.folds)
    findings = []

    timeline = None
    if holds_out_rows or spec.time or spec.split or examples.validation is not None:
        timeline = find_timeline(examples, spec)
    if timeline:
        usable = np.setdiff1d(examples.usable, timeline.mistyped, assume_unique=True)
        examples = replace(examples, usable=usable)
        findings += timeline.findings()

    groups = None
    if holds_out_rows:
        # In a table that is surely dated, later rows bring the same entities back.
        groups = find_groups(examples, table, spec, entities=not (timeline and timeline.certain))
    if not groups:
        if spec.split == pb.SPLIT_GROUP:
            problem = "found no entities or copies to keep together"
            raise InvalidArgument(problem, "group", [pb.Remedy(condition="to name them", option="group")])
        return HoldOut(examples, None, timeline, findings)

    examples = replace(examples, groups=groups.numbers)
    if groups.copies:
        examples = _with_copies_as_weights(examples, groups)
    if not fixed_inputs and _can_drop(groups.column, examples, timeline):
        examples = examples.without([groups.column])
        findings.append(_entity_finding(groups.column, spec))
    return HoldOut(examples, groups, timeline, findings)


def _can_drop(column: str, examples: Examples, timeline: Timeline | None) -> bool:
    names = [field.name for field in examples.signature.inputs]
    is_the_time = timeline is not None and timeline.field.name == column
    return column in names and len(names) > 1 and not is_the_time


def _entity_finding(column: str, spec: pb.TrainingSpec) -> pb.Finding:
    message = f"{quoted(column)} names an entity, so it is not an input, and the score is on new entities."
    if spec.group:
        return finding("entity_column", message, [column])
    remedy = pb.Remedy(condition="if new rows will be of the same ones", option="split", values=["random"])
    return finding("entity_column", message, [column], remedy)


def _with_copies_as_weights(examples: Examples, groups: Groups) -> Examples:
    """One step on a heavy row memorises it less than a step on each of its copies."""
    rows = examples.usable
    keys = np.column_stack([groups.numbers[rows], *examples.targets_of(rows)])
    _, firsts, originals = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    weights = examples.weights.copy()
    weights[rows[firsts]] = np.bincount(originals.ravel(), weights[rows])
    return replace(examples, weights=weights, usable=np.sort(rows[firsts]))
