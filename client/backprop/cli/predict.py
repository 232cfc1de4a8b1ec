"""`backprop predict`."""

from contextlib import ExitStack
from typing import Any

import click

from backprop.cli import flags
from backprop.cli.context import connect, file_or_stdin, shared_flags, wants_json
from backprop.cli.output import dim, findings, print_json, print_stderr
from backprop.cli.progress import upload_progress
from backprop.keywords import AnswerOptions
from backprop.spreadsheet import PredictionCsv


@click.command()
@click.argument("model")
@click.argument("file")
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
def predict(model: str, file: str, probabilities: bool, reasons: int | None, **options: Any) -> None:
    """Predict for each row of a table, as CSV in the same order.

    MODEL is NAME, NAME@VERSION or NAME@ALIAS. FILE may be - for stdin.
    """
    bp = connect()
    data = file_or_stdin(file)
    options["explain"] = bool(reasons)
    if wants_json():
        print_json(bp.predict(model, data, **options))
        return
    sheet = PredictionCsv(probabilities=probabilities, reasons=reasons or 0)
    with ExitStack() as upload:
        on_progress = upload.enter_context(upload_progress())
        for part in bp.predict_stream(model, data, on_progress=on_progress, **options):
            upload.close()  # Removes the progress bar before the first output.
            click.echo(sheet.lines(part).encode(), nl=False)
    if sheet.findings:
        print_stderr(findings(sheet.findings))
    for line in sheet.legend():
        print_stderr(dim(line))
