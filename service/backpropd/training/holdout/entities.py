"""Rows that may belong together, because they are one entity's: a customer's, a patient's or a machine's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backprop.wire import Array
from backpropd.evaluation.entity_keys import FEWEST_ENTITIES, entity_columns
from backpropd.evaluation.row_hashes import CellHasher, hashed_fields, row_hashes
from backpropd.model.heads.labels import known
from backpropd.model.training_data.chunks import gather, read_column
from backpropd.tables.frame import Frame
from backpropd.training.examples import Examples
from backpropd.training.holdout.order import Timeline
from backpropd.training.holdout.residuals import Residuals

_FEW_ROWS = 30  # for each entity, on average
_SAMPLE_CELLS = 2**21
_GLANCED_ROWS = 64


class Groups(NamedTuple):
    numbers: Array  # for each row of the training table: equal within a group
    rows: str  # that stay together, as a sentence's subject
    columns: Sequence[str] = ()  # that tell the entity
    copies: bool = False


class Entities(NamedTuple):
    groups: Groups
    correlation: float  # of the target within an entity, times the share of rows that have company
    has_few_rows: bool
    comes_back: bool  # whether the table shows that new rows will be of the same entities


def named_groups(examples: Examples, table: Frame, name: str) -> Groups:
    """`table` has every column. Raises InvalidArgument."""
    groups = _by_column(read_column(table, next(f for f in table.fields if f.name == name)), name)
    if np.ptp(groups.numbers[examples.usable]) == 0:
        raise InvalidArgument(f"every row has the same {quoted(name)}, so none can be held out", "group")
    return groups


def possible_entities(
    examples: Examples,
    table: Frame,
    spec: pb.TrainingSpec,
    timelines: Sequence[Timeline],
    residuals: Residuals,
) -> list[Entities]:
    """Columns of many values, on whose exact value the target depends. The likeliest come first."""
    telling = []
    for field in _code_like_fields(examples, table, spec):
        groups = _by_column(read_column(table, field), field.name)
        counts = _counts(groups.numbers[examples.usable])
        repeats = FEWEST_ENTITIES <= len(counts) <= 0.95 * len(examples.usable)
        # A value that fills much of the table is a default, such as 0, and names no one.
        if not repeats or counts.max() > counts.sum() / 8:
            continue
        if correlation := residuals.correlation_within(groups.numbers):
            telling.append((groups, counts, correlation))

    inputs = [field.name for field in examples.signature.inputs]
    found = []
    for groups, counts, correlation in telling:
        numbers = groups.numbers[examples.usable]
        lie_together = _lie_together(numbers, counts)
        if examples.rest and not lie_together:  # the sample has only some of each one's rows
            counts = _counts_in_table(examples, groups)
        has_few_rows = bool(counts.mean() <= _FEW_ROWS)
        if not lie_together and (not has_few_rows or _are_drawn_from_few(counts)):
            continue  # a fixed set, such as the states of a country
        others = [each.numbers[examples.usable] for each, _, _ in telling if each is not groups]
        comes_back = (
            not has_few_rows
            or list(groups.columns) == inputs  # a model of new ones would have nothing to go by
            or _has_favourites(counts)
            or any(_are_crossed(numbers, other) for other in others)
            or any(_return_later(groups.numbers, timeline) for timeline in timelines)
        )
        found.append(Entities(groups, correlation, has_few_rows, comes_back))
    return sorted(found, key=lambda entities: -entities.correlation)


def entities_without_id(
    examples: Examples, timelines: Sequence[Timeline], residuals: Residuals
) -> Entities | None:
    """Those that only their own attributes tell apart."""
    fields = hashed_fields(examples.signature.inputs)
    rows = examples.usable[: _SAMPLE_CELLS // len(fields)]  # rows of one entity often lie together
    cells = CellHasher(fields)(gather(examples.frames[0], fields, rows))
    keys = [fields[index] for index in entity_columns(np.random.default_rng(0).permutation(cells))]
    if not keys:
        return None
    numbers = np.unique(row_hashes(examples.frames[0], keys), return_inverse=True)[1]
    correlation = residuals.correlation_within(numbers)
    if not correlation:
        return None
    names = [field.name for field in keys]
    groups = Groups(numbers, f"Rows that share their {quoted(*names)}", names)
    returns_later = any(_return_later(numbers, timeline) for timeline in timelines)
    comes_back = returns_later or _has_favourites(_counts(numbers[examples.usable]))
    return Entities(groups, correlation, True, comes_back)


def _code_like_fields(examples: Examples, table: Frame, spec: pb.TrainingSpec) -> list[pb.Field]:
    """Categories, ids, texts and whole numbers, also those that are not inputs."""
    numbers = [field for field in table.fields if field.kind == pb.COLUMN_KIND_NUMBER]
    first_rows = gather(table, numbers, examples.usable[:_GLANCED_ROWS]).numbers
    whole = [field for field, values in zip(numbers, first_rows.T, strict=True) if not (values % 1 > 0).any()]
    worded = [f for f in table.fields if f.name in table.texts or len(f.levels) >= FEWEST_ENTITIES]
    candidates = [*worded, *hashed_fields(whole)] if whole else worded
    return [field for field in candidates if field.name not in (*spec.targets, spec.weight)]


def _by_column(values: Array, name: str) -> Groups:
    """Groups are numbered in the order of the values. A row without a value is a group of its own."""
    numbers = np.unique(values, return_inverse=True)[1]
    numbers = np.where(known(values), numbers, len(values) + np.arange(len(values)))
    return Groups(numbers, f"The rows of each {quoted(name)}", [name])


def _counts(numbers: Array) -> Array:
    counts = np.bincount(numbers)
    return counts[counts > 0]


def _counts_in_table(examples: Examples, groups: Groups) -> Array:
    """How many rows the whole table has of each entity that the sample has."""
    rest = examples.rest
    assert rest
    keys, counts = np.unique(rest.in_memory.keys(groups.columns)[examples.usable], return_counts=True)
    for number in range(rest.block_count):
        own = rest.read(number).keys(groups.columns)
        places = keys[:-1].searchsorted(own)
        counts += np.bincount(places[keys[places] == own], minlength=len(keys))
    return np.asarray(counts[known(keys)])


def _lie_together(numbers: Array, counts: Array) -> bool:
    """Whether an entity's rows mostly follow one another."""
    return bool(np.count_nonzero(np.diff(numbers) == 0) > (len(numbers) - len(counts)) / 2)


def _are_drawn_from_few(counts: Array) -> bool:
    """Rows that are drawn at random give counts that vary at least as Poisson's do."""
    return bool(counts.var() > counts.mean() / 2 and (len(counts) < 100 or counts.mean() > 12))


def _has_favourites(counts: Array) -> bool:
    """Whether a few values have many of the rows, as popular products do."""
    return bool(counts @ counts / counts.sum() > 3 * counts.mean())


def _are_crossed(numbers: Array, other: Array) -> bool:
    """Whether each meets many of the other's values, and seldom one twice, as users meet items."""
    pairs = len(np.unique(numbers * (other.max() + 1) + other))
    return bool(pairs > 0.8 * len(numbers) and pairs > 2 * max(len(_counts(numbers)), len(_counts(other))))


def _return_later(numbers: Array, timeline: Timeline) -> bool:
    earlier, latest = timeline.latest_quarter()
    return bool(np.isin(numbers[latest], numbers[earlier]).mean() > 0.8)
