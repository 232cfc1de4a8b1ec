"""A model's answers, in the user's own labels."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from backprop import v1 as pb
from backprop.views import Finding, enum_names, plain
from backprop.wire import Array, Texts, decode_series, decode_tensor


class TargetPrediction:
    """The answers for one target column."""

    def __init__(self, parts: Sequence[pb.TargetPrediction]) -> None:
        self._parts = parts
        self.name = parts[0].name
        # The classes as training's file spelled them, such as "+1".
        self.class_names = parts[0].classes[:]
        # For each row, the predicted number, or the predicted class's index.
        self.codes = _join([part.values for part in parts])

    @property
    def classes(self) -> list[Any]:
        return list(typed_labels(self._parts[0].kind, *self.class_names).tolist())

    @property
    def values(self) -> Array:
        if not self.class_names:
            return self.codes
        return typed_labels(self._parts[0].kind, *self.class_names).take(self.codes)

    @cached_property
    def probabilities(self) -> Array | None:
        return _join([part.probabilities for part in self._parts]) if self.class_names else None


class Prediction:
    """The answers for some rows, in their order. Nothing is decoded until it is asked for."""

    def __init__(self, parts: Sequence[pb.Prediction]) -> None:
        self._parts = parts
        self._targets: list[TargetPrediction] = []

    @property
    def version(self) -> str:
        """The version that answered, such as "churn@3"."""
        return self._parts[0].version

    @property
    def task(self) -> str:
        return enum_names(pb.Task.DESCRIPTOR)[self._parts[0].task]

    @property
    def targets(self) -> list[TargetPrediction]:
        """Each target column alone."""
        if not self._targets:
            by_target = zip(*[part.targets[:] for part in self._parts], strict=True)
            self._targets = list(map(TargetPrediction, by_target))
        return self._targets

    @cached_property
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

    @cached_property
    def probabilities(self) -> Array | None:
        """[rows, classes], or with several targets [rows, targets] for each one's last class."""
        found = [target.probabilities for target in self.targets if target.probabilities is not None]
        if len(found) > 1:
            return np.stack([matrix[:, -1] for matrix in found], axis=1)
        return found[0] if found else None

    @property
    def findings(self) -> list[Finding]:
        """What the caller should know, such as categories that training never saw."""
        found = {(item.code, *item.columns): item for part in self._parts for item in part.findings}
        return [Finding(finding) for finding in found.values()]

    @cached_property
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

    def __len__(self) -> int:
        return len(self.targets[0].codes)

    def __repr__(self) -> str:
        return f"Prediction(version={self.version!r}, values={self.values!r})"

    def to_dict(self) -> dict[str, Any]:
        """The answers in types that JSON has."""
        names = ("version", "task", "values", "classes", "probabilities", "kept", "findings")
        return {name: plain(getattr(self, name)) for name in names}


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
    return np.array(names, object)
