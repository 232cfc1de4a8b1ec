"""`backprop log`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from backprop.cli import flags
from backprop.cli.context import (
    command_line,
    connect,
    exit_on_warning,
    file_or_stdin,
    print_result,
    shared_flags,
)
from backprop.cli.output import bold, dim, findings, key_values, paragraphs, print_stderr, table
from backprop.cli.progress import upload_progress
from backprop.data.urls import shown
from backprop.scores import LABELS, score_text
from backprop.text import counted, number, printable, size

if TYPE_CHECKING:
    from backprop.log import Forgotten, LiveScore, LiveScores, Log

_USUAL_METRICS = ("roc_auc", "log_loss", "accuracy", "rmse", "mae")

_span_flags = flags.FlagGroup(
    click.option(
        "--since", metavar="TIME", help="Only predictions from then on: 2024-07-01 in UTC, or 30d ago."
    ),
    click.option("--until", metavar="TIME", help="Only predictions before then."),
)


@click.group()
@shared_flags
def log() -> None:
    """Log a model's predictions, send their outcomes, and see how good it really is."""


@log.command()
@click.argument("model")
@click.option("--key", metavar="COLUMN", multiple=True, help="A column that identifies a row. Repeatable.")
@click.option("--keep", metavar="TIME", help="How long rows are kept, such as 30d or 52w. [default: 90d]")
@shared_flags
def enable(model: str, key: tuple[str, ...], keep: str | None) -> None:
    """Start to log MODEL's predictions. Callers must send the key with each row."""
    _report(connect().log.enable(model, key, keep))


@log.command()
@click.argument("model")
@click.option("--delete", is_flag=True, help="Also delete all its predictions and outcomes.")
@shared_flags
def disable(model: str, delete: bool) -> None:
    """Stop logging. What is there stays until it expires."""
    result = connect().log.disable(model, delete=delete)
    if delete:
        print_result(result, lambda: f"Deleted the log of {printable(model)}.")
    else:
        _report(result)


@log.command()
@click.argument("model")
@shared_flags
def get(model: str) -> None:
    """Show what the log holds, and what it has had to drop."""
    _report(connect().log.get(model))


@log.command()
@click.argument("model")
@click.argument("file")
@flags.file_options
@shared_flags
def outcomes(model: str, file: str, **options: Any) -> None:
    """Send a table of keys and true targets. A later outcome of a key corrects an earlier one."""
    with upload_progress() as on_progress:
        added = connect().log.outcomes(model, file_or_stdin(file), on_progress=on_progress, **options)
    summary = (
        f"Stored {counted(added.key_count, 'outcome')}: {added.matched_count:,} matched a prediction, "
        f"and {added.unmatched_count:,} did not."
    )
    print_result(added, lambda: paragraphs(summary, findings(added.findings)))


@log.command()
@click.argument("model")
@click.argument("keys", metavar="[KEY]...", nargs=-1)
@click.option("--file", metavar="FILE", help="A table with the key's columns, in place of KEYs.")
@flags.file_options
@shared_flags
def forget(model: str, keys: tuple[str, ...], file: str | None, **options: Any) -> None:
    """Remove the predictions and outcomes of some keys, for good."""
    if bool(keys) == bool(file):
        raise click.UsageError("Give either keys or --file.")
    forgotten = connect().log.forget(model, file_or_stdin(file) if file else keys, **options)
    print_result(forgotten, lambda: _forgotten_report(forgotten))


@log.command()
@click.argument("model")
@click.option("--period", type=click.Choice(["day", "week", "month"]), default="week", show_default=True)
@click.option("--metric", "metrics", type=click.Choice(list(LABELS)), multiple=True, help="Repeatable.")
@flags.fail_on_warning
@shared_flags
def scores(model: str, period: str, metrics: tuple[str, ...], fail_on_warning: bool) -> None:
    """Score the logged predictions that have an outcome, beside what each version reported."""
    result = connect().log.scores(model, period)
    print_result(result, lambda: _scores_report(result, period, metrics))
    if fail_on_warning:
        exit_on_warning(result.findings)


@log.command()
@click.argument("model")
@_span_flags
@flags.file_options
@shared_flags
def dataset(model: str, **options: Any) -> None:
    """Store the logged rows that have an outcome as a dataset, and print its name.

    `evaluate`, `compare`, `drift`, `retrain` and `train` take that name in place of a file.
    """
    made = connect().log.dataset(model, **options)
    print_result(made, lambda: made.name)
    print_stderr(f"{counted(made.row_count, 'row')}. Next: {command_line('retrain', model, made.name)}")


@log.command()
@click.argument("model")
@click.argument("file")
@_span_flags
@shared_flags
def download(model: str, file: str, **span: str | None) -> None:
    """Write every logged row to a .parquet FILE, with its time, version, answer and any outcome."""
    connect().log.download(model, file, **span)
    print_result({"file": shown(file)}, lambda: printable(f"Wrote {shown(file)}."))


def _report(result: "Log") -> None:
    about: dict[str, object] = {
        "logging": "on" if result.enabled else "off",
        "key": ", ".join(result.key),
        "kept for": _duration(result.keep),
        "predictions": f"{result.row_count:,}",
        "outcomes": f"{result.outcome_count:,}",
        "stored": size(result.size_bytes),
    }
    print_result(
        result, lambda: paragraphs(f"{bold(result.model)}\n{key_values(about)}", findings(result.findings))
    )


def _duration(seconds: float) -> str:
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds % length == 0:
            return counted(int(seconds // length), unit)
    return f"{number(seconds)} s"


def _forgotten_report(forgotten: "Forgotten") -> str:
    predictions = counted(forgotten.row_count, "prediction")
    removed = f"Removed {predictions} and {counted(forgotten.outcome_count, 'outcome')}."
    if not forgotten.datasets:
        return removed
    names = ", ".join(forgotten.datasets)
    return f"{removed}\nThese datasets were made from the log, and may still hold those rows: {names}"


def _scores_report(result: "LiveScores", period: str, metrics: tuple[str, ...]) -> str:
    if not result:
        return paragraphs("No prediction has been logged.", findings(result.findings))
    names = metrics or [
        name
        for name in _USUAL_METRICS
        if any(getattr(score.metrics, name, None) is not None for score in result)
    ]
    rows = []
    for version in dict.fromkeys(score.version for score in result):
        own = [score for score in result if score.version == version]
        reported = [score_text(name, getattr(own[0].reported, name, None)) for name in names]
        rows.append([version, "reported", "", "", *reported, ""])
        rows += [_score_row(score, names) for score in own]
    header = ["version", f"{period} of", "predictions", "with outcome", *(LABELS[name] for name in names), ""]
    legend = dim("± is two standard errors.") if names else "No prediction has an outcome yet."
    return paragraphs(table(header, rows, right=[2, 3]), legend, findings(result.findings))


def _score_row(score: "LiveScore", metrics: Sequence[str]) -> list[str]:
    cells = []
    for name in metrics:
        error = getattr(score.standard_error, name, None)
        margin = "" if error is None else f" ± {number(2 * error, 2)}"
        cells.append(score_text(name, getattr(score.metrics, name, None)) + margin)
    counts = [f"{score.logged_row_count:,}", f"{score.outcome_share:.0%}"]
    return ["", f"{score.start:%Y-%m-%d}", *counts, *cells, "fell" if score.fallen else ""]
