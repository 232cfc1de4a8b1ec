"""A model's answers, in the user's own labels."""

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


class _kept(Generic[T]):
    """As `cached_property`, which on Python 3.11 takes one lock for all instances."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


class Explanation(NamedTuple):
    """A row's `base` and `contributions` add up to its answer.

    That is the predicted number, the probability of the positive class or, among more than two classes, that
    of the predicted one. With several targets, both arrays have one more axis, the last.
    """

    columns: list[str]
    contributions: Array  # [rows, columns]
    base: Array  # [rows]

    def to_dict(self) -> dict[str, Any]:
        return {name: plain(value) for name, value in self._asdict().items()}


class TargetPrediction:
    """The answers for one target column."""

    def __init__(self, parts: Sequence[pb.TargetPrediction]) -> None:
        self._parts = parts

    @property
    def name(self) -> str:
        return self._parts[0].name

    @_kept
    def class_names(self) -> list[str]:
        """The classes as training's file spelled them, such as "+1"."""
        return self._parts[0].classes[:]

    @_kept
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

    @_kept
    def probabilities(self) -> Array | None:
        return _join([part.probabilities for part in self._parts]) if self._parts[0].classes else None

    @property
    def expected(self) -> Array | None:
        """Set only among more than two classes that are numbers."""
        labels = typed_labels(self._parts[0].kind, *self.class_names)
        if self.probabilities is None or len(labels) <= 2 or labels.dtype.kind not in "if":
            return None
        return np.asarray(self.probabilities @ labels, self.probabilities.dtype)

    @property
    def positive(self) -> str:
        """Of two classes, the one that the threshold and the explanation are about."""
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

    @_kept
    def explanation(self) -> Explanation | None:
        if not self._parts[0].HasField("explanation"):
            return None
        parts = [part.explanation for part in self._parts]
        contributions = _join([part.contributions for part in parts])
        return Explanation(parts[0].columns[:], contributions, _join([part.base for part in parts]))

    def _optional(self, field: Any) -> Array | None:
        return (
            _join([getattr(part, field) for part in self._parts]) if self._parts[0].HasField(field) else None
        )


class Prediction:
    """The answers for some rows, in their order. Nothing is decoded until it is asked for."""

    def __init__(self, parts: Sequence[pb.Prediction]) -> None:
        self._parts = parts

    @property
    def version(self) -> str:
        """The version that answered, such as "churn@3"."""
        return self._parts[0].version

    @property
    def task(self) -> str:
        return enum_names(pb.Task.DESCRIPTOR)[self._parts[0].task]

    @_kept
    def targets(self) -> list[TargetPrediction]:
        """Each target column alone."""
        return list(map(TargetPrediction, zip(*[part.targets[:] for part in self._parts], strict=True)))

    @_kept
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

    @_kept
    def probabilities(self) -> Array | None:
        """[rows, classes], or with several targets [rows, targets] for each one's last class."""
        # Most calls, by the shortest way.
        if len(self._parts) == 1 and len(targets := self._parts[0].targets) == 1:
            return _join([target.probabilities]) if (target := targets[0]).classes else None
        found = [target.probabilities for target in self.targets if target.probabilities is not None]
        if len(found) > 1:
            return np.stack([matrix[:, -1] for matrix in found], axis=1)
        return found[0] if found else None

    @property
    def threshold(self) -> float | None:
        """The probability from which rows were called positive, if a threshold chose the labels."""
        return self.targets[0].threshold

    @_kept
    def expected(self) -> Array | None:
        """For classes that are numbers, such as stars: each row's mean, weighted by probability."""
        return _side_by_side([target.expected for target in self.targets])

    @_kept
    def lower(self) -> Array | None:
        """Shaped as `values`: the lower end of the interval that was asked for."""
        return _side_by_side([target.lower for target in self.targets])

    @_kept
    def upper(self) -> Array | None:
        return _side_by_side([target.upper for target in self.targets])

    @_kept
    def explanation(self) -> Explanation | None:
        if not (each := [target.explanation for target in self.targets if target.explanation]):
            return None
        if len(each) == 1:
            return each[0]
        contributions = np.stack([it.contributions for it in each], axis=-1)
        return Explanation(each[0].columns, contributions, np.stack([it.base for it in each], axis=-1))

    @property
    def findings(self) -> list[Finding]:
        """What the caller should know, such as categories that training never saw."""
        found = (Finding(finding) for part in self._parts for finding in part.findings)
        return list({finding.subject: finding for finding in found}.values())

    @_kept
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

    @_kept
    def cells(self) -> list[list[str]]:
        """For a file that was explained: the cells of each of the explanation's columns, as text."""
        by_column = zip(*(part.cells for part in self._parts), strict=True)
        return [[text for series in column for text in series.texts] for column in by_column]

    def __len__(self) -> int:
        return len(self.targets[0].codes)

    def __repr__(self) -> str:
        return f"Prediction(version={self.version!r}, values={self.values!r})"

    def to_dict(self) -> dict[str, Any]:
        """The answers in types that JSON has."""
        names = ("version", "task", "values", "classes", "probabilities", "kept", "findings")
        shown = {name: plain(getattr(self, name)) for name in names}
        for name in ("expected", "threshold", "lower", "upper"):
            if (value := getattr(self, name)) is not None:
                shown[name] = plain(value)
        return shown | ({"explanation": self.explanation.to_dict()} if self.explanation else {})


def _side_by_side(columns: Sequence[Array | None]) -> Array | None:
    found = [column for column in columns if column is not None]
    return np.stack(found, axis=1) if len(found) > 1 else found[0] if found else None


def _join(tensors: Sequence[pb.Tensor]) -> Array:
    """One array that the user may write to."""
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
    # Whole numbers too large for a float to tell apart are kept as texts.
    if all(re.fullmatch("-?[1-9][0-9]{0,18}|0", name) for name in names):
        whole = list(map(int, names))
        if 2**53 <= max(map(abs, whole), default=0) < 2**63:
            return np.array(whole, np.int64)
    return np.array(names, object)
