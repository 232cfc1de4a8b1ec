"""The results of `predict`, decoded into the user's own labels."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from backprop import v1 as pb
from backprop.enums import enum_names
from backprop.views import Finding, plain
from backprop.wire import Array, Texts, decode_series, decode_tensor

T = TypeVar("T")


class _cached(Generic[T]):
    """Like `functools.cached_property`, without the lock that all instances share on Python 3.11."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


class Explanation(NamedTuple):
    """Shapley values. A row's `base` and `contributions` add up to its prediction.

    That is the predicted number, the probability of the positive class or, among more than two classes, that
    of the predicted one. With several targets, both arrays have one more axis, the last.
    """

    columns: list[str]
    contributions: Array  # [rows, columns]
    base: Array  # [rows]

    def to_dict(self) -> dict[str, Any]:
        return {name: plain(value) for name, value in self._asdict().items()}


class TargetPrediction:
    """The predictions for one target column."""

    def __init__(self, parts: Sequence[pb.TargetPrediction]) -> None:
        self._parts = parts

    @property
    def name(self) -> str:
        return self._parts[0].name

    @_cached
    def class_names(self) -> list[str]:
        """The classes as they were written in the training file, such as "+1"."""
        return self._parts[0].classes[:]

    @_cached
    def codes(self) -> Array:
        """For each row, the predicted number, or the predicted class's index."""
        return _join([part.values for part in self._parts])

    @property
    def classes(self) -> list[Any]:
        return list(typed_labels(self._parts[0].kind, *self.class_names).tolist())

    @property
    def values(self) -> Array:
        if not self.class_names:
            return self.codes
        return typed_labels(self._parts[0].kind, *self.class_names).take(self.codes)

    @_cached
    def probabilities(self) -> Array | None:
        return _join([part.probabilities for part in self._parts]) if self._parts[0].classes else None

    @property
    def expected(self) -> Array | None:
        """The probability-weighted mean of the labels. None unless there are three or more numeric ones."""
        labels = typed_labels(self._parts[0].kind, *self.class_names)
        if self.probabilities is None or len(labels) <= 2 or labels.dtype.kind not in "if":
            return None
        return np.asarray(self.probabilities @ labels, self.probabilities.dtype)

    @property
    def positive(self) -> str:
        """The positive class of a binary target, which the threshold and the explanation refer to."""
        return self._parts[0].positive

    @property
    def threshold(self) -> float | None:
        return self._parts[0].threshold if self._parts[0].HasField("threshold") else None

    @property
    def lower(self) -> Array | None:
        return self._optional("lower")

    @property
    def upper(self) -> Array | None:
        return self._optional("upper")

    @_cached
    def explanation(self) -> Explanation | None:
        if not self._parts[0].HasField("explanation"):
            return None
        parts = [part.explanation for part in self._parts]
        contributions = _join([part.contributions for part in parts])
        return Explanation(parts[0].columns[:], contributions, _join([part.base for part in parts]))

    def _optional(self, field: Any) -> Array | None:
        if not self._parts[0].HasField(field):
            return None
        return _join([getattr(part, field) for part in self._parts])


class Place(NamedTuple):
    """Where some answers lie in their table, and what is known of it so far."""

    row_numbers: Array
    rejected_count: int = 0
    max_row_count: int | None = None
    kept_types: Sequence[str] = ()


class Prediction:
    """The predictions for some rows, in input order. Fields are decoded on first use."""

    def __init__(self, parts: Sequence[pb.Prediction], place: Place | None = None) -> None:
        self._parts = parts
        self._place = place

    @classmethod
    def joined(cls, streamed: Sequence["Prediction"]) -> "Prediction":
        numbers = np.concatenate([each.row_numbers for each in streamed])
        parts = [part for each in streamed for part in each._parts]
        return cls(parts, streamed[-1].place._replace(row_numbers=numbers))

    @property
    def place(self) -> Place:
        return self._place or Place(np.arange(1, len(self) + 1))

    @property
    def row_numbers(self) -> Array:
        """Which of the table's rows these answers are for, from 1. Rejected rows leave gaps."""
        return self.place.row_numbers

    @property
    def version(self) -> str:
        """The version that answered, such as "churn@3"."""
        return self._parts[0].version

    @property
    def task(self) -> str:
        return enum_names(pb.Task.DESCRIPTOR)[self._parts[0].task]

    @_cached
    def targets(self) -> list[TargetPrediction]:
        """The predictions of each target column."""
        return list(map(TargetPrediction, zip(*[part.targets[:] for part in self._parts], strict=True)))

    @_cached
    def values(self) -> Array:
        """A label or number for each row; [rows, targets] if there are several targets."""
        if len(targets := self.targets) == 1:
            return targets[0].values
        columns = [target.values for target in targets]
        is_mixed = len({column.dtype for column in columns}) > 1
        return np.stack(columns, axis=1, dtype=object if is_mixed else None)

    @property
    def classes(self) -> list[Any]:
        """The labels, in the order of `probabilities`. With several targets, a list for each."""
        if len(targets := self.targets) == 1:
            return targets[0].classes
        return [target.classes for target in targets if target.classes]

    @_cached
    def probabilities(self) -> Array | None:
        """[rows, classes], or with several targets [rows, targets] for each one's last class."""
        # The usual case, one message with one target, needs no TargetPrediction objects.
        if len(self._parts) == 1 and len(targets := self._parts[0].targets) == 1:
            target = targets[0]
            return _join([target.probabilities]) if target.classes else None
        found = [target.probabilities for target in self.targets if target.probabilities is not None]
        if len(found) > 1:
            return np.stack([matrix[:, -1] for matrix in found], axis=1)
        return found[0] if found else None

    @property
    def threshold(self) -> float | None:
        """The probability at or above which a row is positive, if a threshold chose the labels."""
        return self.targets[0].threshold

    @_cached
    def expected(self) -> Array | None:
        """For classes that are numbers, such as stars: each row's mean, weighted by probability."""
        return _stack_targets([target.expected for target in self.targets])

    @_cached
    def lower(self) -> Array | None:
        """Shaped as `values`: the lower end of the interval that was asked for."""
        return _stack_targets([target.lower for target in self.targets])

    @_cached
    def upper(self) -> Array | None:
        return _stack_targets([target.upper for target in self.targets])

    @_cached
    def explanation(self) -> Explanation | None:
        by_target = [target.explanation for target in self.targets if target.explanation]
        if not by_target:
            return None
        if len(by_target) == 1:
            return by_target[0]
        contributions = np.stack([explanation.contributions for explanation in by_target], axis=-1)
        base = np.stack([explanation.base for explanation in by_target], axis=-1)
        return Explanation(by_target[0].columns, contributions, base)

    @property
    def findings(self) -> list[Finding]:
        """What the caller should know, such as categories that training never saw."""
        found = (Finding(finding) for part in self._parts for finding in part.findings)
        return list({finding.subject: finding for finding in found}.values())

    @_cached
    def kept(self) -> dict[str, list[str]]:
        """The columns of a file that `keep` named, as text."""
        kept: dict[str, list[str]] = {}
        for part in self._parts:
            for series in part.kept:
                column = decode_series(series)
                if isinstance(column, Texts):
                    cells = np.array([*column.levels, ""], object)[column.codes].tolist()
                else:  # With no texts at all, every cell is missing.
                    cells = [""] * len(column)
                kept.setdefault(series.name, []).extend(cells)
        return kept

    @_cached
    def cells(self) -> list[list[str]]:
        """For a file that was explained: the cells of each of the explanation's columns, as text."""
        by_column = zip(*(part.cells for part in self._parts), strict=True)
        return [[text for series in column for text in series.texts] for column in by_column]

    def __len__(self) -> int:
        return len(self.targets[0].codes)

    def __repr__(self) -> str:
        return f"Prediction(version={self.version!r}, values={self.values!r})"

    def to_dict(self) -> dict[str, Any]:
        """The predictions as JSON-compatible values."""
        names = ("version", "task", "values", "classes", "probabilities", "kept", "findings")
        shown = {name: plain(getattr(self, name)) for name in names}
        for name in ("expected", "threshold", "lower", "upper"):
            if (value := getattr(self, name)) is not None:
                shown[name] = plain(value)
        if self._place and self._place.rejected_count:
            shown["row_numbers"] = plain(self.row_numbers)
        if self.explanation:
            shown["explanation"] = self.explanation.to_dict()
        return shown


def _stack_targets(columns: Sequence[Array | None]) -> Array | None:
    found = [column for column in columns if column is not None]
    if len(found) > 1:
        return np.stack(found, axis=1)
    return found[0] if found else None


def _join(tensors: Sequence[pb.Tensor]) -> Array:
    """Concatenate the tensors into one writable array."""
    if len(tensors) == 1:
        return decode_tensor(tensors[0]).copy()
    return np.concatenate([decode_tensor(tensor) for tensor in tensors])


@lru_cache(64)
def typed_labels(kind: pb.ColumnKind, *names: str) -> Array:
    """The classes as numbers or booleans, if that is what they were in training."""
    if kind == pb.COLUMN_KIND_BOOLEAN and {name.lower() for name in names} <= {"true", "false"}:
        return np.array([name.lower() == "true" for name in names])
    if kind == pb.COLUMN_KIND_NUMBER:
        for number in (int, float):
            with suppress(ValueError):
                return np.array([number(name) for name in names])
    # The server stores integers as text when a float could not tell them apart. Convert them back.
    if all(re.fullmatch("-?[1-9][0-9]{0,18}|0", name) for name in names):
        whole = list(map(int, names))
        if 2**53 <= max(map(abs, whole), default=0) < 2**63:
            return np.array(whole, np.int64)
    return np.array(names, object)
