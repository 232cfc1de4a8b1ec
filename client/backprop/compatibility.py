"""What changes for the callers of the version that is served now, if a new one takes its place."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from backprop.text import number, percent, quoted

_USUAL_THRESHOLD = 0.5
_NOTICED_SHARE = 0.01  # of all rows: a smaller change in the rows flagged is not worth a line
_SERIOUS_RATIO = 1.25  # between the two shares of rows flagged
_PARSED_KINDS = ("number", "date", "time")  # these refuse a value of another kind


class Change(NamedTuple):
    message: str
    serious: bool
    breaking: bool = False  # calls that work today would fail, or be answered with another kind of thing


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
    if all(name.isdecimal() for name in old.inputs) and len(new.inputs) != len(old.inputs):
        return True  # the rows of an array have no names, so they must have its width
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


def goal_difference(served: Any, spec: Any) -> str:
    """Such as "churn@2 tunes its threshold for f1, and this does not". Empty if the goals are the same."""
    before = served.spec.optimize if served.spec else ""
    if not before or before == spec.optimize:
        return ""
    now = f"for {spec.optimize}" if spec.optimize else "does not"
    return f"{served.name} tunes its threshold for {before}, and this {now}"


def changes(served: Any, new: Any) -> list[Change]:
    """All that callers would notice, between views of two versions."""
    columns = of_version(new)
    found = []
    if text := differences(served, columns):
        is_breaking = breaks_callers(served, columns)
        found.append(Change(text, serious=is_breaking, breaking=is_breaking))
    if columns.targets == of_version(served).targets:
        found += [*_kind_changes(served, new), *_class_changes(served, new), *_decision_changes(served, new)]
    return found


def breaking_changes(served: Any, new: Any) -> list[str]:
    """Why a promotion must be forced. Empty if it need not."""
    return [change.message for change in changes(served, new) if change.breaking]


def _kind_changes(served: Any, new: Any) -> Iterator[Change]:
    old_fields = {field.name: field for field in served.signature.inputs}
    for field in new.signature.inputs:
        old = old_fields.get(field.name, field)
        if old.kind != field.kind:
            message = f"it reads {quoted(field.name)} as {field.kind}, and {served.name} as {old.kind}"
            is_breaking = field.kind in _PARSED_KINDS and not (field.kind == "number" and _has_numbers(old))
            yield Change(message, serious=is_breaking, breaking=is_breaking)


def _has_numbers(field: Any) -> bool:
    """Whether a field's categories are all numbers, such as postcodes."""
    try:
        return bool([float(level) for level in field.levels])
    except ValueError:
        return False


def _class_changes(served: Any, new: Any) -> Iterator[Change]:
    for before, after in zip(served.signature.targets, new.signature.targets, strict=True):
        old_classes = dict.fromkeys(before.levels)
        new_classes = dict.fromkeys(after.levels)
        found = []
        is_other_task = bool(old_classes) != bool(new_classes)
        if is_other_task:
            found.append("answers with a class" if new_classes else "answers with a number")
        else:
            if added := [label for label in new_classes if label not in old_classes]:
                found.append(f"can also answer {quoted(*added)}")
            if lost := [label for label in old_classes if label not in new_classes]:
                found.append(f"never answers {quoted(*lost)}")
        if found:
            message = f"unlike {served.name}, it {', and '.join(found)} for {quoted(after.name)}"
            yield Change(message, serious=True, breaking=is_other_task)


def _decision_changes(served: Any, new: Any) -> Iterator[Change]:
    if not (served.evaluation and new.evaluation):
        return
    for before, after in zip(served.evaluation.targets, new.evaluation.targets, strict=False):
        if not all(each.positive in each.classes for each in (before, after)):
            continue
        if before.positive != after.positive:
            message = f"its positive class is {quoted(after.positive)}, in place of {quoted(before.positive)}"
            yield Change(f"unlike {served.name}, {message}", serious=True)
        elif change := _threshold_change(served, new, before, after):
            yield change


def _threshold_change(served: Any, new: Any, before: Any, after: Any) -> Change | None:
    """Each share is of the rows that its own version was scored on."""
    old_threshold, old_share = _flagging(before)
    new_threshold, new_share = _flagging(after)
    gap = abs(new_share - old_share)
    if number(old_threshold, 3) == number(new_threshold, 3) and gap < _NOTICED_SHARE:
        return None
    message = (
        f"it flags {percent(new_share)} of rows as {quoted(after.positive)}, at a threshold of "
        f"{number(new_threshold, 3)}; {served.name} flags {percent(old_share)}, at {number(old_threshold, 3)}"
    )
    if goal := goal_difference(served, new.spec):
        message += f"; {goal}"
    is_large = max(old_share, new_share) > _SERIOUS_RATIO * min(old_share, new_share)
    return Change(message, serious=bool(goal) or (is_large and gap >= _NOTICED_SHARE))


def _flagging(target: Any) -> tuple[float, float]:
    """A binary target's threshold, and the share of rows that it predicts to be positive."""
    positive = target.classes.index(target.positive)
    threshold = _USUAL_THRESHOLD if target.threshold is None else target.threshold
    return threshold, sum(target.confusion[positive::2]) / max(sum(target.confusion), 1)
