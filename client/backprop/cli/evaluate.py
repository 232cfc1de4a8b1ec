"""`backprop evaluate`, `compare` and `drift`."""

from typing import TYPE_CHECKING, Any

import click

from backprop.cli import flags
from backprop.cli.context import connect, exit_on_warning, print_result, shared_flags, table_named
from backprop.cli.output import bold, findings, format_notice, paragraphs, table
from backprop.cli.progress import upload_progress
from backprop.cli.results import scores
from backprop.scores import LABELS, compared_metrics, difference_text, score_text
from backprop.text import abridged, counted, printable

if TYPE_CHECKING:
    from backprop.views import Comparison, Difference, Drift

_STEADY_COLUMNS_SHOWN = 10


@click.command()
@click.argument("model")
@click.argument("file")
@flags.fail_on_warning
@flags.file_options
@shared_flags
def evaluate(model: str, file: str, fail_on_warning: bool, **options: Any) -> None:
    """Score a model on a labelled table or dataset, next to a baseline that ignores the inputs."""
    bp = connect()
    with upload_progress() as on_progress:
        result = bp.evaluate(model, table_named(bp, file), on_progress=on_progress, **options)
    print_result(result, lambda: paragraphs(bold(result.version), scores(result), findings(result.findings)))
    if fail_on_warning:
        exit_on_warning(result.findings)


@click.command()
@click.argument("models", metavar="MODEL MODEL...", nargs=-1)
@click.argument("file")
@flags.file_options
@shared_flags
def compare(models: tuple[str, ...], file: str, **options: Any) -> None:
    """Score versions on the same labelled table or dataset, and say whether they differ by more than noise.

    Each version is compared with the first. Rows that any of them was trained on are left out.
    """
    if len(models) < 2:
        raise click.UsageError(
            "Give two or more versions and a file, as in: compare churn@1 churn@2 june.csv"
        )
    bp = connect()
    with upload_progress() as on_progress:
        result = bp.compare(models, table_named(bp, file), on_progress=on_progress, **options)
    print_result(result, lambda: _comparison_report(result))


@click.command()
@click.argument("model")
@click.argument("file", required=False)
@flags.fail_on_warning
@flags.file_options
@shared_flags
def drift(model: str, file: str | None, fail_on_warning: bool, **options: Any) -> None:
    """Measure how far a table or dataset has drifted from a model's training data.

    Without FILE, measures the rows of the model's recent prediction calls.
    """
    bp = connect()
    with upload_progress() as on_progress:
        result = bp.drift(model, table_named(bp, file), on_progress=on_progress, **options)
    print_result(result, lambda: _drift_report(result))
    if fail_on_warning:
        exit_on_warning(result.findings)


def _comparison_report(comparison: "Comparison") -> str:
    evaluations = comparison.evaluations
    first, *others = evaluations
    notes = findings(finding for evaluation in evaluations for finding in evaluation.findings)
    verdict = "\n".join(map(bold, comparison.verdict.splitlines()))
    metrics = compared_metrics(evaluations)
    if not metrics:
        return paragraphs(notes, verdict)
    rows = [
        [LABELS[name], *(score_text(name, getattr(evaluation.metrics, name)) for evaluation in evaluations)]
        for name in metrics
    ]
    header = [f"on {counted(first.row_count, 'row')}", *(evaluation.version for evaluation in evaluations)]
    tables = [table(header, rows, right=range(1, len(header)))]
    for other in others:
        rows = [
            _difference_row(difference)
            for difference in comparison.differences
            if difference.version == other.version
        ]
        header = [f"{other.version} minus {first.version}", "difference", "95% interval", "better"]
        tables.append(table(header, rows, right=[1, 2]))
    return paragraphs(*tables, notes, verdict)


def _difference_row(difference: "Difference") -> list[str]:
    metric = difference.metric
    return [
        LABELS.get(metric, metric),
        difference_text(metric, difference.difference),
        f"{difference_text(metric, difference.lower)} to {difference_text(metric, difference.upper)}",
        difference.better or "too close to tell",
    ]


def _drift_report(drift: "Drift") -> str:
    drifted = [column for column in drift.columns if column.drifted]
    steady = [column for column in drift.columns if not column.drifted]
    shown = [(column.name, column) for column in drifted + steady[:_STEADY_COLUMNS_SHOWN]]
    shown += [(f"predicted {target.name}", target) for target in drift.predictions]
    score_table = summary = ""
    if drift.columns and drift.row_count:
        rows = [
            [abridged(name, 56), f"{column.score:.3f}", "drifted" if column.drifted else ""]
            for name, column in shown
        ]
        score_table = table(["column", "score", ""], rows, right=[1])
        summary = f"{len(drifted):,} of {counted(len(drift.columns), 'column')} drifted."
    changes = [format_notice(f"{name}: {column.message}") for name, column in shown if column.drifted]
    return paragraphs(
        f"{bold(drift.version)}  {printable(counted(drift.row_count, 'row'))}",
        score_table,
        "\n".join(changes),
        findings(drift.findings),
        summary,
    )
