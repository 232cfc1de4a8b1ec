"""What a model's callers would notice if another version took over."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from backprop.text import quoted


class Columns(NamedTuple):
    targets: Sequence[str]
    inputs: Sequence[str]


def of_version(version: Any) -> Columns:
    signature = version.signature
    return Columns([field.name for field in signature.targets], [field.name for field in signature.inputs])


def of_job(dataset: Any, spec: Any, served: Any) -> Columns:
    """As far as they are known before training."""
    left_out = {*spec.targets, *spec.drop, *spec.unused, spec.weight}
    # What the served version's job found no use for, this one will not either.
    idle = {field.name for field in served.signature.unused if field.kind not in ("text", "dropped")}
    left_out |= idle - set(served.spec.drop if served.spec else ())
    return Columns(
        spec.targets, [it.name for it in dataset.columns if it.is_used and it.name not in left_out]
    )


def breaks_callers(served: Any, new: Columns) -> bool:
    """Columns that are no longer used break nothing, since extra ones are ignored."""
    old = of_version(served)
    return list(new.targets) != old.targets or not set(new.inputs) <= set(old.inputs)


def differences(served: Any, new: Columns) -> str:
    """Such as "unlike churn@2, it needs 'age'". Empty if callers would notice none."""
    old, found = of_version(served), []
    if list(new.targets) != old.targets:
        return f"unlike {served.name}, it predicts {quoted(*new.targets)} in place of {quoted(*old.targets)}"
    before, after = set(old.inputs), set(new.inputs)
    if added := [name for name in new.inputs if name not in before]:
        found.append(f"needs {quoted(*added)}")
    if lost := [name for name in old.inputs if name not in after]:
        found.append(f"does not use {quoted(*lost)}")
    return f"unlike {served.name}, it {', and '.join(found)}" if found else ""
