"""Decides how a job's rows are held out, and says so in words."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backprop.wire import Array
from backpropd.model import Model
from backpropd.model.wording import finding
from backpropd.tables.frame import Frame
from backpropd.training.examples import Examples
from backpropd.training.holdout import splits
from backpropd.training.holdout.ancestry import Ancestry
from backpropd.training.holdout.dates import Timeline, find_timeline
from backpropd.training.holdout.entities import Groups, find_groups
from backpropd.training.holdout.splits import Split

_FEWEST_NEW_ROWS = 20


@dataclass(frozen=True)
class HoldOut:
    spec: pb.TrainingSpec
    examples: Examples  # with their groups
    ancestry: Ancestry
    groups: Groups | None
    timeline: Timeline | None
    new_rows: Array | None  # of a retrain: those whose groups no ancestor learnt from

    @classmethod
    def choose(
        cls, spec: pb.TrainingSpec, examples: Examples, table: Frame, source: Model | None
    ) -> "HoldOut":
        """Raises InvalidArgument."""
        groups = timeline = new_rows = None
        splitting = spec.validation_fraction or spec.folds
        if spec.HasField("refit") and (
            splitting or spec.time or spec.split or examples.validation is not None
        ):
            timeline = find_timeline(examples, spec)
        if timeline:
            examples = replace(
                examples,
                usable=np.setdiff1d(examples.usable, timeline.mistyped, assume_unique=True),
                findings=[*examples.findings, *timeline.findings()],
            )
        if spec.HasField("refit") and splitting:
            groups = find_groups(examples, table, spec, entities=not (timeline and timeline.certain))
        if spec.split == pb.SPLIT_GROUP and not groups:
            problem = "found no entities or copies to keep together"
            raise InvalidArgument(problem, "group", [pb.Remedy(condition="to name them", option="group")])
        if groups:
            examples = replace(examples, groups=groups.numbers)
            examples = _with_copies_as_weights(examples, groups) if groups.copies else examples
            names = [field.name for field in examples.signature.inputs]
            spare = len(names) > 1 and not (
                source or spec.layers or (timeline and timeline.field.name == groups.column)
            )
            if groups.column in names and spare:
                message = f"{quoted(groups.column)} names an entity: it is no input, and new ones are scored."
                remedy = pb.Remedy(
                    condition="if new rows will be of the same ones", option="split", values=["random"]
                )
                found = finding("entity_column", message, [groups.column], *[remedy] * (not spec.group))
                examples = replace(examples.without([groups.column]), findings=[*examples.findings, found])
        ancestry = Ancestry(examples, source)
        if source and groups and not groups.copies and ancestry.ambiguous:
            # Such inputs cannot tell entities apart, and whole groups of new rows would be a biased pick.
            groups, examples = None, replace(examples, groups=None)
        if source:
            rows, keys = examples.usable, np.arange(len(ancestry.seen)) if groups is None else groups.numbers
            new_rows = rows[~np.isin(keys[rows], keys[ancestry.seen])]
        return cls(spec, examples, ancestry, groups, timeline, new_rows)

    @property
    def stale(self) -> bool:
        """Whether a retrain has nothing to be scored on but rows that an ancestor may have learnt from."""
        return (
            self.new_rows is not None
            and len(self.new_rows) < _FEWEST_NEW_ROWS
            and self.examples.validation is None
        )

    @cached_property
    def splits(self) -> list[Split]:
        spec, examples = self.spec, self.examples
        rows = examples.usable if self.new_rows is None or self.stale else self.new_rows
        if examples.validation is not None:
            return []
        if spec.folds:
            return splits.in_folds(examples, spec, rows)
        if not spec.HasField("refit"):  # planned by 0.1.0, whose members each held out rows of their own
            return splits.in_turns(examples, spec, examples.usable, spec.members)
        return splits.in_turns(
            examples, spec, rows, splits.turns_needed(examples, spec, rows) if spec.refit else 1
        )

    @property
    def rows(self) -> str:
        """What the held-out rows are called."""
        if self.examples.validation is not None:
            return "validation table"
        return self.groups.rows if self.groups else "validation rows"

    @property
    def method(self) -> str:
        spec, turns = self.spec, len(self.splits)
        if self.examples.validation is not None:
            return "Scored on the validation table, which also chose the epoch."
        which = "rows" if self.new_rows is None else "rows that no earlier version learnt from,"
        how = f"in {turns} folds" if spec.folds else f"in {turns} turns" if turns > 1 else "once"
        sentences = [f"Scored on {which} held out at random {how}."]
        if self.groups:
            sentences.append(f"{self.groups.words} stay together{', as its weight' * self.groups.copies}.")
        if spec.refit:
            fewer = (
                ""
                if spec.folds or spec.members == 1
                else " It has more networks than those that were scored."
            )
            sentences.append(f"The published model learnt from all rows.{fewer}")
        return " ".join(sentences)


def _with_copies_as_weights(examples: Examples, groups: Groups) -> Examples:
    """One step on a heavy row memorises it less than a step on each of its copies."""
    rows = examples.usable
    keys = np.column_stack([groups.numbers[rows], *examples.truths_of(rows)])
    _, firsts, kinds = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    weights = examples.weights.copy()
    weights[rows[firsts]] = np.bincount(kinds.ravel(), weights[rows])
    return replace(examples, weights=weights, usable=np.sort(rows[firsts]))
