"""Evaluations, leaderboards and loss curves, formatted for a terminal."""

import math
import shutil
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from backprop.cli.output import dim, paragraphs, table
from backprop.scores import LABELS, headline, is_held_out, rows_scored, score_text, shown_metrics
from backprop.specs import trial_settings
from backprop.text import abridged, duration, number, percent, printable, shorten

if TYPE_CHECKING:
    from backprop.views import Evaluation, TargetEvaluation, Trial

_MAX_CLASSES = 12
_MARGIN = "± margin"  # two standard errors, as everywhere
_MAX_COLUMNS = 8


def scores(evaluation: "Evaluation | None") -> str:
    return paragraphs(score_tables(evaluation), score_details(evaluation))


def score_tables(evaluation: "Evaluation | None") -> str:
    """Each score beside its baseline, and how it was measured."""
    if not evaluation or not evaluation.metrics:
        return ""
    own = "\n".join(filter(None, [_metrics(evaluation), _method(evaluation)]))
    return paragraphs(own, *map(_metrics, evaluation.others))


def score_details(evaluation: "Evaluation | None") -> str:
    if not evaluation or not evaluation.metrics:
        return ""
    sections = []
    if len(evaluation.targets) == 1:
        target = evaluation.targets[0]
        sections = [_confusion(target), _thresholds(target)]
    return paragraphs(*sections, _importances(evaluation))


def headline_text(evaluation: "Evaluation | None", preferred: Sequence[str] = ()) -> str:
    """The headline score and the rows that it was measured on, for a cell of a list."""
    if not (score := headline(evaluation, preferred)):
        return ""
    rows = score.rows if score.is_held_out else f"{score.rows} (optimistic)"
    return f"{LABELS[score.metric]} {score_text(score.metric, score.value)} on {rows}"


def leaderboard(trials: Sequence["Trial"]) -> str:
    """A table of the trials, in the order given. Columns that are empty for every trial are left out."""
    if not trials:
        return ""
    name = next((trial.score_name for trial in trials if trial.score_name), "")
    columns = {
        "trial": [str(trial.number) for trial in trials],
        LABELS.get(name, "score"): [score_text(name, trial.score) for trial in trials],
        "low-fidelity": [score_text(name, trial.first_score) for trial in trials],
        "share": [percent(trial.weight) if trial.weight else "" for trial in trials],
        "time": [duration(trial.seconds) for trial in trials],
        "state": ["" if trial.state == "succeeded" else trial.state for trial in trials],
        "settings": [": ".join(filter(None, [trial_settings(trial), trial.error])) for trial in trials],
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    numeric = [place for place, title in enumerate(columns) if title not in ("state", "settings")]
    return table(list(columns), zip(*columns.values(), strict=True), right=numeric)


def _metrics(evaluation: "Evaluation") -> str:
    columns = [
        ("model", evaluation.metrics),
        (_MARGIN, evaluation.standard_error),
        ("spread", evaluation.spread),
        ("baseline", evaluation.baseline),
    ]
    if 1 < len(evaluation.targets) <= _MAX_COLUMNS:
        columns += [(shorten(target.name, 16), target.metrics) for target in evaluation.targets]
    columns = [(title, metrics) for title, metrics in columns if metrics]

    def cell(name: str, title: str, metrics: Any) -> str:
        value = getattr(metrics, name)
        return score_text(name, 2 * value if title == _MARGIN and value is not None else value)

    rows = [
        [LABELS[name], *(cell(name, title, metrics) for title, metrics in columns)]
        for name in shown_metrics(evaluation)
    ]
    header = [f"on {rows_scored(evaluation)}", *(title for title, _ in columns)]
    return table(header, rows, right=range(1, len(header)))


def _method(evaluation: "Evaluation") -> str:
    text = evaluation.method
    if not text and not is_held_out(evaluation):
        text = "The model was trained on these rows, so it will do worse on new ones."
    if evaluation.folds:
        name = shown_metrics(evaluation)[0]
        fold_scores = [score_text(name, getattr(fold, name)) for fold in evaluation.folds]
        text += f" By fold, {LABELS[name]}: {', '.join(fold_scores)}."
    return textwrap.fill(printable(text.strip()), 100)


def _confusion(target: "TargetEvaluation") -> str:
    classes = [shorten(name, 16) for name in target.classes]
    counts = target.confusion
    if not counts or len(classes) > _MAX_CLASSES:
        return ""
    width = len(classes)
    rows = [
        [name, *(f"{n:,}" for n in counts[i * width : (i + 1) * width])] for i, name in enumerate(classes)
    ]
    return table(["actual \\ predicted", *classes], rows, right=range(1, width + 1))


def _thresholds(target: "TargetEvaluation") -> str:
    """Precision and recall by threshold, then the calibration. Of a long list, every second row is shown."""
    points = target.thresholds
    if not points:
        return ""
    rows = []
    for position, point in enumerate(points):
        is_in_use = point.threshold == target.threshold
        if len(points) <= 10 or position % 2 or is_in_use:
            shares = map(percent, (point.flagged, point.precision, point.recall))
            rows.append([number(point.threshold, 3), *shares, "← in use" if is_in_use else ""])
    header = [f"threshold for {shorten(target.positive, 16)}", "flagged", "precision", "recall", ""]
    return paragraphs(table(header, rows, right=range(4)), _calibration(target))


def _calibration(target: "TargetEvaluation") -> str:
    bins = target.calibration
    if not bins:
        return ""
    rows = [
        ["predicted", *(percent(bin_.predicted) for bin_ in bins)],
        ["actual", *(percent(bin_.actual) for bin_ in bins)],
    ]
    return f"{dim('calibration')}\n{table([], rows, right=range(1, len(bins) + 1))}"


def _importances(evaluation: "Evaluation") -> str:
    top = [item for item in evaluation.importances[:_MAX_COLUMNS] if 0 < item.importance < math.inf]
    rows = [
        [
            abridged(item.column, 56),
            number(item.importance, 3),
            "━" * round(24 * item.importance / top[0].importance),
        ]
        for item in top
    ]
    return table(["column", "importance", ""], rows, right=[1]) if rows else ""


def loss_curve(epochs: Sequence[Any]) -> str:
    lines = {}
    for name, colour, losses in (
        ("training", "cyan", [(epoch.epoch, epoch.train_loss) for epoch in epochs]),
        ("validation", "magenta", [(epoch.epoch, epoch.validation_loss) for epoch in epochs]),
    ):
        points = [(epoch, loss) for epoch, loss in losses if loss is not None and math.isfinite(loss)]
        if len(points) > 1:
            lines[name, colour] = points
    if not lines:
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
