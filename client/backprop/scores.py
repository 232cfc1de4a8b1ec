"""The labels and formatting of scores, shared by the command and the dashboard."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from backprop.text import decimals_below, number

# In display order. `shown_metrics` moves some to the front when classes are imbalanced.
LABELS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "log_loss": "log loss",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}
POSITIVE_CLASS_METRICS = ("precision", "recall", "f1", "average_precision")
_IN_TARGET_UNITS = ("rmse", "mae")
# Classes are imbalanced, and accuracy says little, when the largest one has more than this share of the rows.
IMBALANCED_SHARE = 0.8


class Headline(NamedTuple):
    """The score that summarises a version. Always show it with `rows`, which says what it was measured on."""

    metric: str
    value: float
    rows: str
    is_held_out: bool


def shown_metrics(evaluation: Any) -> list[str]:
    """The names of an evaluation's metrics, the most informative first."""
    metrics = evaluation and evaluation.metrics
    names = [name for name in LABELS if getattr(metrics, name, None) is not None]
    baseline = evaluation and evaluation.baseline
    if (getattr(baseline, "accuracy", None) or 0) > IMBALANCED_SHARE:
        # Average precision is as misleading as accuracy when the positive class is the common one.
        is_rare = (baseline.average_precision or 1) <= 0.5
        first = ("average_precision", "roc_auc", "precision", "recall") if is_rare else ("balanced_accuracy",)
        names = [name for name in dict.fromkeys([*first, *names]) if name in names]
    return names


def have_same_positives(evaluations: Sequence[Any]) -> bool:
    return len({tuple(target.positive for target in each.targets) for each in evaluations}) == 1


def compared_metrics(evaluations: Sequence[Any]) -> list[str]:
    """The metrics that can be compared fairly. Empty if a version was trained on the scored rows."""
    if any(each.trained_row_count for each in evaluations):
        return []
    excluded = () if have_same_positives(evaluations) else POSITIVE_CLASS_METRICS
    return [name for name in shown_metrics(evaluations[0]) if name not in excluded]


def headline(evaluation: Any, preferred: Sequence[str] = ()) -> Headline | None:
    """Versions that are shown together take the same `preferred` metrics, which they all have."""
    if not (names := preferred or shown_metrics(evaluation)):
        return None
    return Headline(names[0], getattr(evaluation.metrics, names[0]), evaluation.rows, is_held_out(evaluation))


def rows_scored(evaluation: Any) -> str:
    """Such as "400 validation rows", or "400 rows of the latest period"."""
    count = f"{evaluation.row_count:,}"
    if evaluation.scored_on in ("later_rows", "validation_table"):
        return f"{count} rows of {evaluation.rows}"
    if evaluation.scored_on == "training_rows":
        return f"{count} training rows"
    return f"{count} {evaluation.rows}"


def is_held_out(evaluation: Any) -> bool:
    return bool(evaluation.scored_on != "training_rows")


def score_text(metric: str, value: float | None) -> str:
    if value is None:
        return ""
    if abs(value) >= 1000:
        return number(value, 3)
    if abs(value) >= 10 or (metric in _IN_TARGET_UNITS and 0 < abs(value) < 1e-3):
        return number(value, 5)
    return decimals_below(value, 1, 4)


def difference_text(metric: str, value: float) -> str:
    return f"{'-' if value < 0 else '+'}{score_text(metric, abs(value))}"
