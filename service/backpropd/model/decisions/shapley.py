"""Why a row got its answer: each column's Shapley value, by sampling permutations.

A walk starts at a background row and takes on the row's own values one column at a time. Each column is
credited with the change that it made to the answer, so the credits of a walk add up to the answer less the
start's, and so does their mean over all walks. Only `predict` is used, so any model and any column will do.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from backprop.errors import InvalidArgument
from backprop.wire import Array, Texts
from backpropd.config.cancellation import check_cancelled
from backpropd.model import Model, Tensors
from backpropd.model.heads.rule import Rule
from backpropd.model.stored import array, require, within
from backpropd.tables.frame import MISSING, UNSEEN, Frame, coded_texts

MAX_COLUMNS = 4096  # a row's work grows with their square
_FEWEST_STARTS = 4
_MAX_STARTS = 32
_PASSES = 8192  # predictions for one row. Wide tables get fewer walks.
_NEIGHBOURS = 8
_CANDIDATE_CELLS = 2**15
_CELLS_AT_ONCE = 2**17


def learn_background(sample: Frame, answers: Array) -> Tensors:
    """Synthetic rows that stand for a shuffled sample of training rows, given one answer for each of those.

    Each column holds evenly spaced quantiles of its own values, in an order that lets the columns vary
    together as they do in the sample. No text is kept.
    """
    width = len(sample.fields)
    split = sample.numbers.shape[1]
    if width > MAX_COLUMNS:
        return {}
    count = min(max(_PASSES // (2 * width), _FEWEST_STARTS), _MAX_STARTS)
    cells = np.column_stack([sample.numbers, sample.codes]).astype(np.float64)
    random = np.random.default_rng(0)
    evenly = (2 * np.arange(count) + 1) * len(cells) // (2 * count)
    quantiles = np.sort(cells, axis=0)[evenly]

    some = cells[: max(_CANDIDATE_CELLS // max(1, cells.shape[1]), 4 * count)]
    seeds = np.argsort(answers[: len(some)], kind="stable")[evenly * len(some) // len(cells)]
    nearest = _nearest(some.T.copy(), quantiles, seeds, split)
    # Each cell is ranked by a different neighbour of its seed, so that no training row is reproduced.
    donors = np.take_along_axis(nearest, random.integers(nearest.shape[1], size=quantiles.shape), axis=1)
    pattern = np.take_along_axis(some, donors, axis=0)
    order = np.lexsort([random.random(pattern.shape), pattern], axis=0)
    background = np.empty_like(quantiles)
    np.put_along_axis(background, order, quantiles, axis=0)
    numbers = background[:, :split]
    codes = background[:, split:]
    return {"numbers": np.nan_to_num(numbers), "gaps": np.isnan(numbers), "codes": codes.astype(np.int32)}


def _nearest(columns: Array, quantiles: Array, seeds: Array, split: int) -> Array:
    """For each seed, the rows most like it: by their numbers' places among the quantiles, and equal codes."""
    count = len(quantiles)
    rows = columns.shape[1]
    places = (columns > quantiles[..., None]).sum(axis=0, dtype=np.int8) + np.int8(count) * np.isnan(columns)
    apart = abs(places.T[seeds, :, None] - places)
    distances = 2 * apart[:, :split].sum(axis=1, dtype=np.int32)
    distances += count * (apart[:, split:] > 0).sum(axis=1, dtype=np.int32)
    ranked: Array = np.sort(distances * rows + np.arange(rows, dtype=np.int32))[:, :_NEIGHBOURS] % rows
    return ranked


class ShapleyValues:
    def __init__(self, model: Model, rules: Sequence[Rule], tensors: Tensors) -> None:
        """Raises InvalidArgument unless the tensors suit the model."""
        self._model = model
        self._rules = rules
        self._fields = fields = model.fields
        # The column that each number, code and text of a frame belongs to.
        self._owners = [
            np.flatnonzero([field.name in names for field in fields])
            for names in (fields.number_slots, fields.code_slots, set(fields.worded))
        ]
        self._background = _stored_background(model, tensors)
        count = self._background.row_count
        # Antithetic sampling: each order is also walked backwards, which is exact for pairwise interactions.
        forwards = np.random.default_rng(0).permuted(np.tile(np.arange(len(fields)), (count, 1)), axis=1)
        self._orders = np.concatenate([forwards, forwards[:, ::-1]])
        self._steps = self._orders.argsort(axis=1).astype(np.int16)  # [walks, columns]: each column's step
        self._starts = np.tile(np.arange(count), 2)
        self.passes = self._orders.size

    def explain(self, frame: Frame, outputs: Sequence[Array]) -> list[tuple[Array, Array]]:
        """For each target, [rows] bases and [rows, columns] contributions."""
        labels = [_explained_class(*each) for each in zip(outputs, self._rules, strict=True)]
        count = frame.row_count
        step = max(1, _CELLS_AT_ONCE // (self.passes * len(outputs)))
        each = [None if label is None else np.broadcast_to(label, count) for label in labels]
        bases = np.empty((len(outputs), count))
        shares = np.empty((len(outputs), count, len(self._fields)))
        for start in range(0, count, step):
            rows = slice(start, start + step)
            bases[:, rows], shares[:, rows] = self._walk(
                frame.take(rows), _of(each, rows), _of(outputs, rows)
            )
        return list(zip(bases, shares, strict=True))

    @cached_property
    def _start_outputs(self) -> list[Array]:
        return self._model.predict(self._background)

    def _walk(
        self, frame: Frame, labels: Sequence[Array | None], outputs: Sequence[Array]
    ) -> tuple[Array, Array]:
        """[targets, rows] bases and [targets, rows, columns] contributions, from all walks of these rows."""
        count = frame.row_count
        walks, width = self._orders.shape
        background = self._background
        names = list(background.texts)
        joined = [_joined(frame.texts[name], background.texts[name]) for name in names]
        words = np.array([own.codes for own in joined], np.int32).reshape(-1, count + background.row_count).T
        blocks = (
            (frame.numbers, background.numbers),
            (frame.codes, background.codes),
            (words[:count], words[count:]),
        )
        # A step to the value that is there already changes nothing, and needs no pass.
        differs = np.zeros((count, background.row_count, width), np.bool_)
        for owners, (own, other) in zip(self._owners, blocks, strict=True):
            differs[..., owners] |= (own[:, None] != other) & ~(np.isnan(own[:, None]) & np.isnan(other))
        row, walk, step = np.nonzero(differs[:, self._starts[:, None], self._orders])
        is_first = np.diff(row * walks + walk, prepend=-1) > 0
        is_last = np.roll(is_first, -1)

        # The answer after each step. A walk's last step reaches the row itself, whose answer is known.
        after = np.empty((len(outputs), len(row)))
        after[:, is_last] = _picked(outputs, row[is_last], _of(labels, row[is_last]))
        needed = np.flatnonzero(~is_last)
        at_once = max(1, _CELLS_AT_ONCE // (width + sum(output[0].size for output in outputs)))
        for passes in (needed[first : first + at_once] for first in range(0, len(needed), at_once)):
            check_cancelled()
            rows = row[passes]
            starts = self._starts[walk[passes]]
            taken = self._steps[walk[passes]] <= step[passes, None]
            numbers, codes, texts = (
                np.where(taken.take(owners, axis=1), own[rows], other[starts])
                for owners, (own, other) in zip(self._owners, blocks, strict=True)
            )
            worded = {
                n: Texts(c, own.levels) for n, c, own in zip(names, texts.T.copy(), joined, strict=True)
            }
            answers = self._model.predict(Frame(self._fields, numbers, codes, worded))
            after[:, passes] = _picked(answers, np.arange(len(rows)), _of(labels, rows))

        # Each step is credited with the change from the step before it, or from the walk's start.
        all_rows = np.arange(count)[:, None]
        origins = np.array(
            _picked(self._start_outputs, self._starts[None], _of(labels, all_rows)), np.float64
        )
        origins = np.broadcast_to(origins, (len(outputs), count, walks))
        changes = after - np.where(is_first, origins[:, row, walk], np.roll(after, 1, axis=1))
        cells = row * width + self._orders[walk, step]
        contributions = np.array([np.bincount(cells, change, count * width) for change in changes])
        return origins.mean(axis=2), contributions.reshape(-1, count, width) / walks


def check_width(model: Model) -> None:
    if (width := len(model.signature.inputs)) > MAX_COLUMNS:
        raise InvalidArgument(f"reasons are for at most {MAX_COLUMNS:,} columns, not {width:,}", "explain")


def _explained_class(output: Array, rule: Rule) -> Array | int | None:
    """The positive class, or else each row's predicted one. A regression has none."""
    if output.ndim == 1:
        return None
    return output.argmax(axis=1) if rule.positive is None else rule.positive


def _stored_background(model: Model, tensors: Tensors) -> Frame:
    fields = model.fields
    numbers = array(tensors, "numbers", np.float64, 2)
    gaps = array(tensors, "gaps", np.bool_, 2)
    codes = array(tensors, "codes", np.int32, 2).copy()
    count = len(numbers)
    levels = [len(coded_texts(field)) for field in fields if field.name in fields.code_slots]
    require(numbers.shape == gaps.shape == (count, len(fields.number_slots)), "reasons.numbers")
    require(0 < count <= _MAX_STARTS and len(fields) <= MAX_COLUMNS, "reasons.numbers")
    require(codes.shape == (count, len(levels)) and within(codes - UNSEEN, 0, np.inf), "reasons.codes")
    require((codes < levels).all(), "reasons.codes")
    frame = Frame(fields, np.where(gaps, np.nan, numbers), codes)
    texts = {}
    for field in fields:
        if field.name in fields.worded:  # a category's text follows from its code, and free text is not kept
            own = frame.values(field.name) if field.spelled else np.full(count, MISSING, np.int32)
            texts[field.name] = Texts(own, field.levels)
    return Frame(fields, frame.numbers, codes, texts)


def _joined(*columns: Texts) -> Texts:
    """Concatenates the columns, and keeps only the levels that they use."""
    levels: dict[str, int] = {}
    codes = [
        MISSING if code < 0 else levels.setdefault(column.levels[code], len(levels))
        for column in columns
        for code in column.codes.tolist()
    ]
    return Texts(np.array(codes, np.int32), list(levels))


def _of(arrays: Sequence[Array | None], rows: slice | Array) -> list[Any]:
    return [None if values is None else values[rows] for values in arrays]


def _picked(outputs: Sequence[Array], rows: Array, labels: Sequence[Array | None]) -> list[Array]:
    """Each target's number in these rows, or its probability of these labels."""
    return [
        out[rows] if label is None else out[rows, label] for out, label in zip(outputs, labels, strict=True)
    ]
