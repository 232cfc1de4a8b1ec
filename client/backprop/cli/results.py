"""How good a model is, in words and pictures."""

import math
import shutil
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from backprop.cli.output import dim, paragraphs, table
from backprop.text import number, shorten

if TYPE_CHECKING:
    from backprop.views import Evaluation, TargetEvaluation

METRIC_LABELS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "log_loss": "log loss",
    "roc_auc": "ROC AUC",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}
_MOST_CLASSES, _MOST_COLUMNS = 12, 8


def scores(evaluation: "Evaluation | None") -> str:
    if not evaluation or not evaluation.metrics:
        return ""
    several = evaluation.targets if 1 < len(evaluation.targets) <= _MOST_COLUMNS else []
    sides = [evaluation.metrics, evaluation.baseline, *(target.metrics for target in several)]
    header = [f"on {evaluation.row_count:,} {evaluation.rows}", "model", "baseline"]
    header += [shorten(target.name, 16) for target in several]
    rows = [
        [label, *(score_text(getattr(side, name, None)) for side in sides)]
        for name, label in METRIC_LABELS.items()
        if getattr(evaluation.metrics, name) is not None
    ]
    confusion = _confusion(evaluation.targets[0]) if len(evaluation.targets) == 1 else ""
    return paragraphs(table(header, rows, right=range(1, len(header))), confusion, _importances(evaluation))


def headline(evaluation: "Evaluation | None") -> str:
    for name in ("accuracy", "rmse"):
        if evaluation and (score := getattr(evaluation.metrics, name, None)) is not None:
            return f"{METRIC_LABELS[name]} {score_text(score)}"
    return ""


def score_text(value: float | None) -> str:
    return (
        f"{value:.4f}" if value is not None and (not value or 1e-3 <= abs(value) < 10) else number(value, 5)
    )


def _confusion(target: "TargetEvaluation") -> str:
    classes, counts = [shorten(name, 16) for name in target.classes], target.confusion
    if not counts or len(classes) > _MOST_CLASSES:
        return ""
    width = len(classes)
    rows = [
        [name, *(f"{n:,}" for n in counts[i * width : (i + 1) * width])] for i, name in enumerate(classes)
    ]
    return table(["actual \\ predicted", *classes], rows, right=range(1, width + 1))


def _importances(evaluation: "Evaluation") -> str:
    top = [item for item in evaluation.importances[:_MOST_COLUMNS] if 0 < item.importance < math.inf]
    rows = [
        [
            shorten(item.column, 32),
            score_text(item.importance),
            "━" * round(24 * item.importance / top[0].importance),
        ]
        for item in top
    ]
    return table(["column", "importance", ""], rows, right=[1]) if rows else ""


def loss_curve(epochs: Sequence[Any]) -> str:
    lines = {
        ("training", "cyan"): [(epoch.epoch, epoch.train_loss) for epoch in epochs],
        ("validation", "magenta"): [(epoch.epoch, epoch.validation_loss) for epoch in epochs],
    }
    lines = {
        key: [(x, y) for x, y in line if y is not None and math.isfinite(y)] for key, line in lines.items()
    }
    if not (lines := {key: line for key, line in lines.items() if len(line) > 1}):
        return ""
    import plotext

    plotext.theme("clear")
    plotext.limit_size(False, False)
    plotext.plot_size(min(shutil.get_terminal_size().columns, 80), 14)
    for (_, colour), line in lines.items():
        plotext.plot(*zip(*line, strict=True), color=colour, marker="braille")
    first, last = epochs[0].epoch, epochs[-1].epoch
    ticks = sorted({round(first + (last - first) * step / 4) for step in range(5)})
    plotext.xticks(ticks, [f"{tick:,}" for tick in ticks])
    legend = "  ".join(click.style(f"━ {name}", fg=colour) for name, colour in lines)
    return f"{dim('loss by epoch')}  {legend}\n{plotext.build().rstrip()}"
