"""`backprop predict`."""

import signal
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import click

from backprop.cli import flags
from backprop.cli.context import connect, file_or_stdin, shared_flags, wants_json
from backprop.cli.output import dim, findings, format_notice, print_json, print_stderr
from backprop.cli.progress import scoring_progress
from backprop.data.urls import shown
from backprop.keywords import AnswerOptions
from backprop.spreadsheet import PredictionCsv
from backprop.text import counted, printable

if TYPE_CHECKING:
    from backprop.client import Client
    from backprop.views import Finding


@click.command()
@click.argument("model")
@click.argument("file")
@click.option(
    "--output", metavar="DEST", help="Write a .csv or .parquet file, which appears whole or not at all."
)
@click.option(
    "--rejects",
    metavar="FILE",
    help="Write the rows that cannot be read to this .csv or .parquet file, and answer the rest.",
)
@click.option("--keep", metavar="COLUMN", multiple=True, help="Copy a column, such as an id. Repeatable.")
@click.option("--probabilities", is_flag=True, help="Add a column for each class's probability.")
@click.option(
    "--explain",
    "reasons",
    type=click.IntRange(1, 1000),
    metavar="N",
    help="Add each row's N strongest reasons, such as: Contract = Month-to-month  +0.21",
)
@flags.flags_of(AnswerOptions)
@flags.file_options
@shared_flags
def predict(model: str, file: str, output: str | None, **options: Any) -> None:
    """Predict for each row of a table, in the same order: as CSV on stdout, or into a file.

    MODEL is NAME, NAME@VERSION or NAME@ALIAS. FILE may be - for stdin. Any file may be a URL.
    """
    bp = connect()
    data = file_or_stdin(file)
    if output or options["rejects"]:
        _exit_on_sigterm()
    options["reasons"] = options["reasons"] or 0
    if output is None or output == "-":
        _to_stdout(bp, model, data, **options)
        return
    with scoring_progress() as progress:
        scored = bp.predict_to_file(
            model, data, output, on_progress=progress.on_upload, on_rows=progress.on_rows, **options
        )
    if wants_json():
        print_json({"output": shown(output), **scored.to_dict()})
        return
    _print_notes(scored.findings, scored.notes, scored.rejected_count, options["rejects"])
    click.echo(printable(f"Wrote {shown(output)}."))


def _exit_on_sigterm() -> None:
    """Schedulers end a job with it. An ordinary exit removes the unfinished files."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, before))


def _to_stdout(
    bp: "Client", model: str, data: Any, probabilities: bool, reasons: int, **options: Any
) -> None:
    options["explain"] = bool(reasons)
    rejects = options["rejects"]
    if wants_json():
        print_json(bp.predict(model, data, **options))
        return
    sheet = PredictionCsv(probabilities=probabilities, reasons=reasons, numbered=rejects is not None)
    with ExitStack() as display:
        progress = display.enter_context(scoring_progress())
        for part in bp.predict_stream(model, data, on_progress=progress.on_upload, **options):
            if sys.stdout.isatty():
                display.close()  # The bar would run through the output.
            click.echo(sheet.lines(part).encode(), nl=False)
            progress.on_rows(sheet.row_count + sheet.rejected_count, part.place.max_row_count)
    _print_notes(sheet.findings, sheet.legend(), sheet.rejected_count, rejects)


def _print_notes(
    found: "list[Finding]", notes: Iterable[str], rejected_count: int, rejects: str | None
) -> None:
    if found:
        print_stderr(findings(found))
    if rejected_count:
        rows = counted(rejected_count, "row")
        print_stderr(format_notice(f"rejected {rows}: see {shown(rejects)}", serious=True))
    for line in notes:
        print_stderr(dim(line))
