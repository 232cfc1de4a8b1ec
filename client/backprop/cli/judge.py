"""`backprop evaluate`, `compare` and `drift`."""

from typing import TYPE_CHECKING, Any

import click

from backprop.cli import flags
from backprop.cli.output import bold, findings, paragraphs, remark, table
from backprop.cli.progress import uploading
from backprop.cli.results import scores
from backprop.cli.session import answer, connect, data_of, shared_flags
from backprop.scores import LABELS, compared_metrics, difference_text, score_text
from backprop.text import abridged, counted, printable

if TYPE_CHECKING:
    from backprop.views import Comparison, Drift

_STEADY_COLUMNS_SHOWN = 10


@click.command()
@click.argument("model")
@click.argument("file")
@flags.reading
@shared_flags
def evaluate(model: str, file: str, **options: Any) -> None:
    """Score a model on a labelled table, beside the trivial baseline."""
    with uploading() as on_progress:
        result = connect().evaluate(model, data_of(file), on_progress=on_progress, **options)
    answer(result, lambda: paragraphs(bold(result.version), scores(result), findings(result.findings)))


@click.command()
@click.argument("models", metavar="MODEL MODEL...", nargs=-1)
@click.argument("file")
@flags.reading
@shared_flags
def compare(models: tuple[str, ...], file: str, **options: Any) -> None:
    """Score versions on the same labelled table, and say whether they differ by more than noise.

    The others are set against the first. Rows that any of them was trained on are left out.
    """
    if len(models) < 2:
        raise click.UsageError(
            "Give two or more versions and a file, as in: compare churn@1 churn@2 june.csv"
        )
    with uploading() as on_progress:
        result = connect().compare(models, data_of(file), on_progress=on_progress, **options)
    answer(result, lambda: _side_by_side(result))


@click.command()
@click.argument("model")
@click.argument("file", required=False)
@flags.reading
@shared_flags
def drift(model: str, file: str | None, **options: Any) -> None:
    """Set a table, or without one the model's recent calls, against the rows that it was trained on."""
    with uploading() as on_progress:
        data = None if file is None else data_of(file)
        result = connect().drift(model, data, on_progress=on_progress, **options)
    answer(result, lambda: _column_by_column(result))


def _side_by_side(comparison: "Comparison") -> str:
    first, *others = evaluations = comparison.evaluations
    notes = findings(finding for it in evaluations for finding in it.findings)
    verdict = "\n".join(map(bold, comparison.verdict.splitlines()))
    if not (metrics := compared_metrics(evaluations)):
        return paragraphs(notes, verdict)
    rows = [
        [LABELS[name], *(score_text(name, getattr(it.metrics, name)) for it in evaluations)]
        for name in metrics
    ]
    header = [f"on {counted(first.row_count, 'row')}", *(it.version for it in evaluations)]
    tables = [table(header, rows, right=range(1, len(header)))]
    for other in others:
        rows = [
            [
                LABELS.get(it.metric, it.metric),
                difference_text(it.metric, it.difference),
                f"{difference_text(it.metric, it.lower)} to {difference_text(it.metric, it.upper)}",
                it.better or "too close to tell",
            ]
            for it in comparison.differences
            if it.version == other.version
        ]
        header = [f"{other.version} less {first.version}", "difference", "95% interval", "better"]
        tables.append(table(header, rows, right=[1, 2]))
    return paragraphs(*tables, notes, verdict)


def _column_by_column(drift: "Drift") -> str:
    columns = drift.columns
    steady = [it for it in columns if not it.drifted]
    named = [(it.name, it) for it in [*(it for it in columns if it.drifted), *steady[:_STEADY_COLUMNS_SHOWN]]]
    named += [(f"predicted {it.name}", it) for it in drift.predictions]
    rows = [[abridged(name, 56), f"{it.score:.3f}", "drifted" if it.drifted else ""] for name, it in named]
    drifted = len(columns) - len(steady)
    outcome = (
        f"{drifted:,} of {counted(len(columns), 'column')} drifted." if columns and drift.row_count else ""
    )
    return paragraphs(
        f"{bold(drift.version)}  {printable(counted(drift.row_count, 'row'))}",
        table(["column", "score", ""], rows, right=[1]) if outcome else "",
        "\n".join(remark(f"{name}: {it.message}", serious=True) for name, it in named if it.drifted),
        findings(drift.findings),
        outcome,
    )
