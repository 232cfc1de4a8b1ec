"""How good a model is, in words and pictures."""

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

_MOST_CLASSES, _MOST_COLUMNS = 12, 8


def scores(evaluation: "Evaluation | None") -> str:
    if not evaluation or not evaluation.metrics:
        return ""
    return paragraphs(
        "\n".join(filter(None, [_metrics(evaluation), _method(evaluation)])),
        *map(_metrics, evaluation.others),
        *(show(evaluation.targets[0]) for show in (_confusion, _thresholds) if len(evaluation.targets) == 1),
        _importances(evaluation),
    )


def in_brief(evaluation: "Evaluation | None") -> str:
    """One score, for a list."""
    if not (score := headline(evaluation)):
        return ""
    rows = score.rows if score.is_held_out else f"{score.rows} (flattering)"
    return f"{LABELS[score.metric]} {score_text(score.metric, score.value)} on {rows}"


def leaderboard(trials: Sequence["Trial"]) -> str:
    """In the order given. A column that no trial has is left out."""
    if not trials:
        return ""
    name = next((trial.score_name for trial in trials if trial.score_name), "")
    columns = {
        "trial": [str(it.number) for it in trials],
        LABELS.get(name, "score"): [score_text(name, it.score) for it in trials],
        "first look": [score_text(name, it.first_score) for it in trials],
        "share": [percent(it.weight) if it.weight else "" for it in trials],
        "time": [duration(it.seconds) for it in trials],
        "state": ["" if it.state == "succeeded" else it.state for it in trials],
        "settings": [": ".join(filter(None, [trial_settings(it), it.error])) for it in trials],
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    numeric = [place for place, title in enumerate(columns) if title not in ("state", "settings")]
    return table(list(columns), zip(*columns.values(), strict=True), right=numeric)


def _metrics(evaluation: "Evaluation") -> str:
    several = evaluation.targets if 1 < len(evaluation.targets) <= _MOST_COLUMNS else []
    sides = [
        ("model", evaluation.metrics),
        ("± error", evaluation.standard_error),
        ("spread", evaluation.spread),
        ("baseline", evaluation.baseline),
        *((shorten(target.name, 16), target.metrics) for target in several),
    ]
    sides = [(title, side) for title, side in sides if side]
    rows = [
        [LABELS[name], *(score_text(name, getattr(side, name)) for _, side in sides)]
        for name in shown_metrics(evaluation)
    ]
    header = [f"on {rows_scored(evaluation)}", *(title for title, _ in sides)]
    return table(header, rows, right=range(1, len(header)))


def _method(evaluation: "Evaluation") -> str:
    flattery = "The model learnt from these rows, so it will do worse on new ones."
    words = evaluation.method or ("" if is_held_out(evaluation) else flattery)
    if folds := evaluation.folds:
        name = shown_metrics(evaluation)[0]
        words += (
            f" By fold, {LABELS[name]}: {', '.join(score_text(name, getattr(it, name)) for it in folds)}."
        )
    return textwrap.fill(printable(words.strip()), 100)


def _confusion(target: "TargetEvaluation") -> str:
    classes, counts = [shorten(name, 16) for name in target.classes], target.confusion
    if not counts or len(classes) > _MOST_CLASSES:
        return ""
    width = len(classes)
    rows = [
        [name, *(f"{n:,}" for n in counts[i * width : (i + 1) * width])] for i, name in enumerate(classes)
    ]
    return table(["actual \\ predicted", *classes], rows, right=range(1, width + 1))


def _thresholds(target: "TargetEvaluation") -> str:
    """Every other threshold, and beside them how often each probability came true."""
    if not (found := target.thresholds):
        return ""
    shown = [
        it
        for place, it in enumerate(found)
        if len(found) <= 10 or place % 2 or it.threshold == target.threshold
    ]
    rows = [
        [
            number(it.threshold, 3),
            *map(percent, (it.flagged, it.precision, it.recall)),
            "← its own" if it.threshold == target.threshold else "",
        ]
        for it in shown
    ]
    header = [f"{shorten(target.positive, 16)} from", "flagged", "precision", "recall", ""]
    bins = target.calibration
    shares = [[label, *(percent(getattr(it, label)) for it in bins)] for label in ("predicted", "actual")]
    calibration = f"{dim('calibration')}\n{table([], shares, right=range(1, len(bins) + 1))}" if bins else ""
    return paragraphs(table(header, rows, right=range(4)), calibration)


def _importances(evaluation: "Evaluation") -> str:
    top = [item for item in evaluation.importances[:_MOST_COLUMNS] if 0 < item.importance < math.inf]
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
