"""`backprop predict`."""

from contextlib import ExitStack
from typing import Any

import click

from backprop.cli import flags, spreadsheet
from backprop.cli.output import dim, findings, note, print_json
from backprop.cli.progress import uploading
from backprop.cli.session import connect, data_of, shared_flags, wants_json
from backprop.keywords import AnswerOptions
from backprop.text import counted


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
def predict(
    model: str, file: str, keep: tuple[str, ...], probabilities: bool, reasons: int | None, **options: Any
) -> None:
    """Predict for each row of a table, as CSV in the same order.

    MODEL is a name, name@version or name@alias. FILE may be - for stdin.
    """
    bp, data = connect(), data_of(file)
    if wants_json():
        print_json(bp.predict(model, data, keep=keep, explain=bool(reasons), **options))
        return
    inputs: list[str] = []
    if reasons:  # A reason quotes its cell, so the inputs have to come back too.
        served = bp.models.version(model)
        model, inputs = served.name, [field.name for field in served.signature.inputs]
    layout = spreadsheet.Layout(probabilities, reasons or 0, frozenset(inputs) - set(keep))
    options |= {"keep": [*dict.fromkeys([*keep, *inputs])], "explain": bool(reasons)}
    rows, last = 0, None
    found: dict[object, object] = {}
    with ExitStack() as upload:
        on_progress = upload.enter_context(uploading())
        for part in bp.predict_stream(model, data, on_progress=on_progress, **options):
            upload.close()
            click.echo(spreadsheet.lines(part, layout, header=last is None).encode(), nl=False)
            rows, last = rows + len(part), part
            found |= {finding.subject: finding for finding in part.findings}
    if found:
        note(findings(found.values()))
    if last is not None:
        note(dim(f"{counted(rows, 'row')} predicted by {last.version}"))
        for line in spreadsheet.legend(last, layout):
            note(dim(line))
