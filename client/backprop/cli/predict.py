"""`backprop predict`."""

from contextlib import ExitStack
from typing import Any

import click

from backprop.cli import flags
from backprop.cli.output import dim, findings, note, print_json
from backprop.cli.progress import uploading
from backprop.cli.session import connect, data_of, shared_flags, wants_json
from backprop.keywords import AnswerOptions
from backprop.spreadsheet import Sheet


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
@flags.reading
@shared_flags
def predict(model: str, file: str, probabilities: bool, reasons: int | None, **options: Any) -> None:
    """Predict for each row of a table, as CSV in the same order.

    MODEL is a name, name@version or name@alias. FILE may be - for stdin.
    """
    bp, data = connect(), data_of(file)
    options["explain"] = bool(reasons)
    if wants_json():
        print_json(bp.predict(model, data, **options))
        return
    sheet = Sheet(probabilities=probabilities, reasons=reasons or 0)
    with ExitStack() as upload:
        for part in bp.predict_stream(model, data, on_progress=upload.enter_context(uploading()), **options):
            upload.close()
            click.echo(sheet.lines(part).encode(), nl=False)
    if sheet.findings:
        note(findings(sheet.findings))
    for line in sheet.legend():
        note(dim(line))
