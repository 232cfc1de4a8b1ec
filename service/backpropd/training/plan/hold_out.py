"""Chooses how rows are held out: by what the user named, or else by what small fits measure."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backpropd.model.wording import finding
from backpropd.tables.frame import Frame
from backpropd.training.examples import Examples
from backpropd.training.holdout import order
from backpropd.training.holdout.copies import exact_copies, near_copies
from backpropd.training.holdout.entities import (
    Entities,
    Groups,
    entities_without_id,
    named_groups,
    possible_entities,
)
from backpropd.training.holdout.order import Timeline
from backpropd.training.holdout.residuals import Residuals
from backpropd.training.plan.probes import Gap, gap_between_groups, gap_between_periods
from backpropd.training.series.detection import FEWEST_PERIODS, Series, find_series

_LARGE_GAP = 1.25  # times the error
_BEYOND_DOUBT = 4  # standard errors
_MAX_PROBED_DATES = 3


@dataclass
class HoldOut:
    examples: Examples  # with their groups, and without the rows and inputs that were left out
    groups: Groups | None = None
    timeline: Timeline | None = None
    may_have_series: bool = False
    series: Series | None = None
    findings: list[pb.Finding] = field(default_factory=list)
    others: list[pb.Evaluation] = field(default_factory=list)  # small fits' scores by what does not lead


def choose_hold_out(
    spec: pb.TrainingSpec, examples: Examples, table: Frame, *, fixed_inputs: bool
) -> HoldOut:
    """`table` has every column. Raises InvalidArgument."""
    return _Choice(spec, examples, table, fixed_inputs).make()


class _Choice:
    def __init__(self, spec: pb.TrainingSpec, examples: Examples, table: Frame, fixed_inputs: bool) -> None:
        self._spec = spec
        self._table = table
        self._fixed_inputs = fixed_inputs
        self._holds_out_rows = bool(spec.validation_fraction or spec.folds)
        self._result = HoldOut(examples)

    def make(self) -> HoldOut:
        spec = self._spec
        result = self._result
        if spec.split == pb.SPLIT_RANDOM:
            return result
        if (
            not self._holds_out_rows
            and not spec.time
            and not spec.split
            and self._examples.validation is None
        ):
            return result
        timelines = [] if spec.time else order.possible_timelines(self._examples)
        if timeline := self._evident_timeline(timelines):
            self._use_timeline(timeline)
        if self._holds_out_rows:
            self._choose_groups(timelines)
        if not timeline and not spec.split and not spec.layers:
            self._measure_timelines(timelines)
        if spec.split == pb.SPLIT_GROUP and not result.groups:
            problem = "found no entities or copies to keep together"
            raise InvalidArgument(problem, "group", [pb.Remedy(condition="to name them", option="group")])
        return result

    @property
    def _examples(self) -> Examples:
        return self._result.examples

    def _evident_timeline(self, timelines: Sequence[Timeline]) -> Timeline | None:
        """One that the user asked for, or a date in whose order the table is."""
        spec = self._spec
        if spec.time:
            return order.named_timeline(self._examples, spec.time)
        in_order = [each for each in timelines if order.is_dated_in_order(each)]
        if spec.split == pb.SPLIT_TIME:
            if not timelines:
                problem = "no input is a date or a sorted number, so no period can be held out"
                raise InvalidArgument(problem, "time", [pb.Remedy(option="time")])
            return min(in_order or timelines, key=order.is_named_attribute)
        in_order = [each for each in in_order if not order.is_named_attribute(each)]
        if spec.split or spec.layers or not in_order or len(self._examples.usable) < order.FEWEST_ROWS:
            return None
        finest = max(in_order, key=lambda each: len(np.unique(each.times[each.rows])))
        if order.has_one_class(finest, self._examples):
            self._result.findings.append(_one_class(finest))
            return None
        return finest

    def _measure_timelines(self, timelines: Sequence[Timeline]) -> None:
        """Shuffled dates, and numbers in whose order the table is."""
        examples = self._examples
        if len(examples.usable) < order.FEWEST_ROWS:
            return
        inputs = {field.name for field in examples.signature.inputs}
        able = [
            each
            for each in timelines
            if (each.field.name in inputs or each.field.order)
            and not order.says_never(each)
            and not order.has_one_class(each, examples)
        ]
        gaps = [(each, gap_between_periods(self._spec, examples, each)) for each in able[:_MAX_PROBED_DATES]]
        clear = sorted(((each, gap) for each, gap in gaps if gap), key=lambda pair: -pair[1].ratio)
        for timeline, gap in clear:
            if not order.is_named_attribute(timeline):
                self._use_timeline(timeline)
                if not timeline.can_forecast:
                    self._result.others.append(
                        gap.evaluation(pb.SCORED_ON_VALIDATION_ROWS, "validation rows")
                    )
                    self._result.findings.append(_in_order(timeline, gap))
                    self._drop_harmful_inputs(gap)
                return
            self._result.others.append(gap.evaluation(pb.SCORED_ON_LATER_ROWS, "the latest period"))
            self._result.findings.append(_attribute_date(timeline, gap))

    def _use_timeline(self, timeline: Timeline) -> None:
        usable = np.setdiff1d(self._examples.usable, timeline.mistyped, assume_unique=True)
        self._result.examples = replace(self._examples, usable=usable)
        # Copies that have become one row's weight are no longer among the usable rows.
        self._result.timeline = timeline._replace(
            rows=np.intersect1d(timeline.rows, usable, assume_unique=True)
        )
        self._result.findings += timeline.findings()
        if not timeline.can_forecast and not self._fixed_inputs:
            self._drop_time_inputs(timeline)
        self._find_series(self._result.timeline)

    def _find_series(self, timeline: Timeline) -> None:
        spec = self._spec
        examples = self._examples
        if timeline.can_forecast and not examples.has_classes and not spec.group:
            self._result.may_have_series = True
            if examples.rest and examples.history is None:  # a sample cannot tell
                return
            # A key that never changes is no input, and names only one series.
            inputs = {field.name for field in examples.signature.inputs}
            keys = [name for name in spec.series if name in inputs] if spec.series else None
            history = order.history_of(examples, timeline)
            self._result.series = find_series(examples, history, keys) if len(history.rows) else None
        if spec.series and not self._result.series:
            problem = (
                f"the rows of each {quoted(*spec.series)} are no regular series, which has one row for most "
                f"of {FEWEST_PERIODS} or more periods of {quoted(timeline.field.name)}"
            )
            if examples.history is not None:
                problem += f", within the latest {len(examples.history):,} rows that fit in the job's memory"
            raise InvalidArgument(f"{problem}. Is a column of the key missing?", "series")

    def _drop_time_inputs(self, timeline: Timeline) -> None:
        """Later rows bring values of these that no network has met."""
        inputs = [field.name for field in self._examples.signature.inputs]
        times = {timeline.field.name, *order.time_proxies(self._examples, timeline)}
        names = [name for name in inputs if name in times]
        if 0 < len(names) < len(inputs):
            self._result.examples = self._examples.without(names)
            message = f"Unused, as they only tell the time: {quoted(*names)}."
            self._result.findings.append(finding("unused_column", message, names))

    def _drop_harmful_inputs(self, gap: Gap) -> None:
        inputs = [field.name for field in self._examples.signature.inputs]
        names = [] if self._fixed_inputs else [name for name in gap.harmful_inputs() if name in inputs]
        if 0 < len(names) < len(inputs):
            self._result.examples = self._examples.without(names)
            message = f"Unused, as what earlier rows say of them misleads on later rows: {quoted(*names)}."
            self._result.findings.append(finding("unused_column", message, names))

    def _choose_groups(self, timelines: Sequence[Timeline]) -> None:
        if self._spec.group:
            groups = named_groups(self._examples, self._table, self._spec.group)
            self._use_groups(groups)
            if self._can_drop(groups):
                self._result.examples = self._examples.without(groups.columns)
                message = f"{quoted(*groups.columns)} names an entity, so it is not an input."
                self._result.findings.append(finding("entity_column", message, groups.columns))
            return
        if not self._spec.time and self._spec.split != pb.SPLIT_TIME:
            self._measure_entities(timelines)
        if not self._result.groups and not self._result.series and (copies := exact_copies(self._examples)):
            self._use_groups(copies)
            self._result.examples = _with_copies_as_weights(self._examples, copies)

    def _measure_entities(self, timelines: Sequence[Timeline]) -> None:
        """The likeliest of those that come back, and of those that may not, each get their small fits."""
        examples = self._examples
        residuals = Residuals(examples)
        found = possible_entities(examples, self._table, self._spec, timelines, residuals)
        if self._result.timeline:  # a backtest already has new entities, as often as the table brings them
            found = [each for each in found if each.comes_back and each.has_few_rows]
        elif not found and (without_id := entities_without_id(examples, timelines, residuals)):
            found.append(without_id)
        if self._spec.split == pb.SPLIT_GROUP and found:
            self._lead_with(found[0].groups, None)
            return

        new = [each.groups for each in found if not each.comes_back][:2]
        for groups in new:
            if gap := gap_between_groups(self._spec, examples, groups.numbers):
                self._lead_with(groups, gap)
                return
        for entities in [each for each in found if each.comes_back][:1]:
            if gap := gap_between_groups(self._spec, examples, entities.groups.numbers):
                self._result.others.append(gap.evaluation(pb.SCORED_ON_NEW_ENTITIES, "rows of new entities"))
                self._result.findings.append(_returning(entities, gap))
                return
        if not self._result.timeline and (copies := near_copies(examples)):
            gap = gap_between_groups(self._spec, examples, copies.numbers)
            # Wherever there is little noise, the nearest row helps somewhat, and new rows have one too.
            if gap and gap.ratio >= _LARGE_GAP and gap.standard_errors >= _BEYOND_DOUBT:
                self._lead_with(copies, gap)

    def _lead_with(self, groups: Groups, gap: Gap | None) -> None:
        self._use_groups(groups)
        message = f"{groups.rows} stay together, so the score is on new ones."
        remedy = pb.Remedy(
            condition="if new rows will be of the same ones", option="split", values=["random"]
        )
        if gap:
            self._result.others.append(gap.evaluation(pb.SCORED_ON_VALIDATION_ROWS, "validation rows"))
            message += f" With small fits, their error was {_times(gap)} that of rows held out at random."
        if self._can_drop(groups) and not (gap and gap.is_helped_by(groups.columns[0])):
            self._result.examples = self._examples.without(groups.columns)
            message += f" {quoted(*groups.columns)} is not an input, since it does not help with new ones."
        code = "entity_column" if groups.columns else "near_copies"
        self._result.findings.append(finding(code, message, groups.columns, remedy))

    def _use_groups(self, groups: Groups) -> None:
        self._result.groups = groups
        self._result.examples = replace(self._examples, groups=groups.numbers)

    def _can_drop(self, groups: Groups) -> bool:
        if self._fixed_inputs or len(groups.columns) != 1:
            return False
        names = [field.name for field in self._examples.signature.inputs]
        timeline = self._result.timeline
        is_the_time = timeline is not None and timeline.field.name in groups.columns
        return groups.columns[0] in names and len(names) > 1 and not is_the_time


def _times(gap: Gap) -> str:
    return f"{gap.ratio:.3g} times" if gap.ratio < 100 else "over 100 times"


def _returning(entities: Entities, gap: Gap) -> pb.Finding:
    columns = entities.groups.columns
    message = (
        f"The score is for values of {quoted(*columns)} that training has met, since the table suggests that "
        f"they come back. With small fits, the error on new ones was {_times(gap)} as large."
    )
    remedies = [pb.Remedy(condition="if new rows will be of new ones", option="group", values=columns[:1])]
    return finding("returning_entities", message, columns, *remedies, serious=gap.ratio >= _LARGE_GAP)


def _attribute_date(timeline: Timeline, gap: Gap) -> pb.Finding:
    """It is serious, since a name alone made the hopeful score lead."""
    name = timeline.field.name
    message = (
        f"By its name, {quoted(name)} does not say when each row happened. But with small fits, the error on "
        f"its latest dates was {_times(gap)} as large if they were held out together."
    )
    remedies = [
        pb.Remedy(condition="if new rows will be later ones", option="time", values=[name]),
        pb.Remedy(condition="if not", option="split", values=["random"]),
    ]
    return finding("attribute_date", message, [name], *remedies, serious=True)


def _in_order(timeline: Timeline, gap: Gap) -> pb.Finding:
    name = timeline.field.name
    message = (
        f"The table is in the order of {quoted(name)}, and the score is on its latest rows. With small fits, "
        f"their error was {_times(gap)} as large if they were held out together."
    )
    remedy = pb.Remedy(condition="if new rows will not be later ones", option="split", values=["random"])
    return finding("ordered_rows", message, [name], remedy)


def _one_class(timeline: Timeline) -> pb.Finding:
    name = timeline.field.name
    message = (
        f"The table is in the order of {quoted(name)}, but its latest period, or all before it, has only one "
        "class. So there is no backtest, and later rows may score worse."
    )
    return finding("no_backtest", message, [name], serious=True)


def _with_copies_as_weights(examples: Examples, groups: Groups) -> Examples:
    """One step on a heavy row memorises it less than a step on each of its copies."""
    rows = examples.usable
    keys = np.column_stack([groups.numbers[rows], *examples.targets_of(rows)])
    _, firsts, originals = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    weights = examples.weights.copy()
    weights[rows[firsts]] = np.bincount(originals.ravel(), weights[rows])
    return replace(examples, weights=weights, usable=np.sort(rows[firsts]))
