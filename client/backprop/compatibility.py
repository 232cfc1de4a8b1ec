"""Checks whether a new version is compatible with the callers of the version that is served now."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from backprop.text import quoted


class ColumnNames(NamedTuple):
    targets: Sequence[str]
    inputs: Sequence[str]


def of_version(version: Any) -> ColumnNames:
    signature = version.signature
    return ColumnNames(
        [field.name for field in signature.targets], [field.name for field in signature.inputs]
    )


def of_job(dataset: Any, spec: Any, served: Any) -> ColumnNames:
    """The columns that a job's version will have, as far as they are known before training."""
    left_out = {*spec.targets, *spec.drop, *spec.unused, spec.weight}
    # Assume that columns which the last job left out by itself will be left out again.
    unused = {field.name for field in served.signature.unused if field.kind not in ("text", "dropped")}
    left_out |= unused - set(served.spec.drop if served.spec else ())
    inputs = [column.name for column in dataset.columns if column.is_used and column.name not in left_out]
    return ColumnNames(spec.targets, inputs)


def breaks_callers(served: Any, new: ColumnNames) -> bool:
    """Whether the targets change or a new input is needed. Fewer inputs are fine: extra ones are ignored."""
    old = of_version(served)
    return list(new.targets) != old.targets or not set(new.inputs) <= set(old.inputs)


def differences(served: Any, new: ColumnNames) -> str:
    """Such as "unlike churn@2, it needs 'age'". Empty if callers would notice none."""
    old = of_version(served)
    if list(new.targets) != old.targets:
        return f"unlike {served.name}, it predicts {quoted(*new.targets)} in place of {quoted(*old.targets)}"
    before = set(old.inputs)
    after = set(new.inputs)
    found = []
    if added := [name for name in new.inputs if name not in before]:
        found.append(f"needs {quoted(*added)}")
    if lost := [name for name in old.inputs if name not in after]:
        found.append(f"does not use {quoted(*lost)}")
    return f"unlike {served.name}, it {', and '.join(found)}" if found else ""
