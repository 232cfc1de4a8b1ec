"""What the script draws. Plotly reads markup in its labels, so no user's text is ever put in a chart."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.scores import LABELS
from backprop.views import TargetEvaluation
from backprop.wire import Array
from backpropd.model.inspection.series_charts import LINES, SeriesCharts

Chart = dict[str, Any]

# The columns of a job's history.
_EPOCH, _TRAINING, _VALIDATION, _METRIC = range(4)
_SPANS = 400
_MAX_RESUMES = 20
_LOGARITHMIC_RANGE = 20
_COLOURS = 8
_LIVE_METRICS: tuple[Literal["roc_auc", "rmse", "accuracy"], ...] = ("roc_auc", "rmse", "accuracy")


class BestScores(NamedTuple):
    training_loss: float | None
    validation_loss: float | None
    metric: float | None
    is_best: bool


def job_charts(job: pb.Job, history: Array) -> dict[str, Chart]:
    """A job's losses and its metric, by epoch. Either is left out while it has no point."""
    best = job.progress.best_epoch
    marks = [{"x": epoch, "label": "resumed"} for epoch in job.resumed_epochs[-_MAX_RESUMES:]]
    if best:
        marks.append({"x": best, "label": "best"})
    losses = [
        _line("training", 0, history, _TRAINING, best),
        _line("validation", 1, history, _VALIDATION, best),
    ]
    is_validated = job.progress.HasField("validation_loss")
    metric = _line("validation" if is_validated else "training", int(is_validated), history, _METRIC, best)
    return _without_empty(loss=_curves(losses, marks), metric=_curves([metric], marks) | {"scale": "linear"})


def is_search(job: pb.Job) -> bool:
    """Its history is only that of its first trial."""
    return job.spec.HasField("budget") or job.spec.HasField("trials")


def overlay(jobs: Sequence[pb.Job], histories: Sequence[Array]) -> dict[str, Chart]:
    """Only the curves that measure the same thing in all the jobs that have begun. Searches have none."""
    drawn = [
        (colour, job, history)
        for colour, (job, history) in enumerate(zip(jobs, histories, strict=True))
        if len(history) and not is_search(job)
    ]

    def curves(column: int, meaning: Callable[[pb.Job], Hashable]) -> Chart:
        if len({meaning(job) for _, job, _ in drawn}) > 1:
            return _curves([], [])
        lines = [
            _line(job.version or job.name, colour, history, column, job.progress.best_epoch)
            for colour, job, history in drawn
        ]
        return _curves(lines, [])

    return _without_empty(
        metric=curves(_METRIC, _metric_meaning) | {"scale": "linear"},
        validation=curves(_VALIDATION, _loss_meaning),
        training=curves(_TRAINING, _loss_meaning),
    )


def _metric_meaning(job: pb.Job) -> Hashable:
    return tuple(job.spec.targets), job.progress.metric_name, job.progress.HasField("validation_loss")


def _loss_meaning(job: pb.Job) -> Hashable:
    """A loss is in the units of the scaled target, and of the rows' weights."""
    spec = job.spec
    how = spec.task, spec.loss, spec.output_activation, spec.scaling, spec.label_smoothing
    return job.dataset, tuple(spec.targets), spec.weight, spec.class_weight, *how


def best_scores(job: pb.Job, history: Array) -> BestScores:
    """The scores of a job's best epoch so far or, if no rows choose one, of its latest."""
    is_best = bool(job.progress.best_epoch)
    rows = history[history[:, _EPOCH] == job.progress.best_epoch] if is_best else history[-1:]
    scores = rows[0, _TRAINING:].tolist() if len(rows) else [math.nan] * 3
    training, validation, metric = (None if math.isnan(score) else score for score in scores)
    return BestScores(training, validation, metric, is_best)


def scatter(target: TargetEvaluation) -> Chart:
    return {"kind": "scatter", "actual": target.actual, "predicted": target.predicted}


def calibration(target: TargetEvaluation) -> Chart:
    bins = target.calibration
    return {
        "kind": "calibration",
        "predicted": [it.predicted for it in bins],
        "actual": [it.actual for it in bins],
    }


def backtest(target: TargetEvaluation, is_dated: bool) -> Chart:
    """What happened and what was forecast. It has each time once."""
    times = [1000 * time for time in target.times] if is_dated else target.times
    return {
        "kind": "backtest",
        "dated": is_dated,
        "times": times,
        "actual": target.actual,
        "predicted": target.predicted,
    }


def one_series(charts: SeriesCharts, place: int, is_dated: bool) -> Chart:
    """Periods in which it has nothing, such as weekends, are left out."""
    lines = charts.lines[place]
    is_drawn = np.isfinite(lines).any(axis=0)
    unit = 1000 if is_dated else 1
    chart = {
        "kind": "series",
        "dated": is_dated,
        "times": (unit * charts.times[is_drawn]).tolist(),
        "origins": (unit * charts.origins).tolist(),
    }
    for name, values in zip(LINES, lines[:, is_drawn].tolist(), strict=True):
        chart[name] = [float(f"{value:.6g}") if math.isfinite(value) else None for value in values]
    return chart


def live_scores(scores: pb.LiveScores) -> Chart | None:
    """The newest versions' weekly scores, by the first metric that the latest score has."""
    scored = [score for score in scores.scores if score.row_count]
    if not scored:
        return None
    metric = next(name for name in _LIVE_METRICS if scored[-1].metrics.HasField(name))
    by_version = defaultdict(list)
    for score in scored:
        if score.metrics.HasField(metric):
            by_version[score.version].append(score)
    lines = [
        {
            "name": version,
            "colour": colour,
            "x": [1000 * score.start.seconds for score in own],
            "y": [getattr(score.metrics, metric) for score in own],
            "margin": [2 * getattr(score.standard_error, metric) for score in own],
            "reported": getattr(own[0].reported, metric) if own[0].reported.HasField(metric) else None,
        }
        for colour, (version, own) in enumerate([*by_version.items()][-_COLOURS:])
    ]
    return {"kind": "weekly", "metric": metric, "title": LABELS[metric], "lines": lines}


def thin(values: Array) -> Array:
    """Min-max downsampling: the indexes of both ends, and of each span's lowest and highest value."""
    if len(values) <= 2 * _SPANS:
        return np.arange(len(values))
    width = -(-len(values) // _SPANS)
    spans = np.pad(values, (0, -len(values) % width), "edge").reshape(-1, width)
    starts = width * np.arange(len(spans))
    return np.unique([0, *(starts + spans.argmin(axis=1)), *(starts + spans.argmax(axis=1)), len(values) - 1])


def _line(name: str, colour: int, history: Array, column: int, best_epoch: int) -> Chart:
    known = np.isfinite(history[:, column])
    epochs = history[:, _EPOCH][known]
    values = history[:, column][known]
    places = np.union1d(thin(values), np.flatnonzero(epochs == best_epoch))
    rounded = [float(f"{value:.6g}") for value in values[places].tolist()]
    return {"name": name, "colour": colour, "x": epochs[places].astype(int).tolist(), "y": rounded}


def _curves(lines: Sequence[Chart], marks: Sequence[Chart]) -> Chart:
    values = [value for line in lines for value in line["y"]]
    is_steep = bool(values) and 0 < _LOGARITHMIC_RANGE * min(values) < max(values)
    drawn = [line for line in lines if line["y"]]
    return {"kind": "curves", "lines": drawn, "marks": marks, "scale": "log" if is_steep else "linear"}


def _without_empty(**charts: Chart) -> dict[str, Chart]:
    return {name: chart for name, chart in charts.items() if chart["lines"]}
