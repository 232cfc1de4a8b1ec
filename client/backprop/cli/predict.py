"""`backprop predict` and `backprop evaluate`."""

from contextlib import ExitStack
from typing import Any

import click

from backprop.cli import flags, spreadsheet
from backprop.cli.output import bold, dim, findings, note, paragraphs, print_json
from backprop.cli.progress import uploading
from backprop.cli.results import scores
from backprop.cli.session import answer, connect, data_of, shared_flags, wants_json
from backprop.text import counted


@click.command()
@click.argument("model")
@click.argument("file")
@click.option("--keep", metavar="COLUMN", multiple=True, help="Copy a column, such as an id. Repeatable.")
@click.option("--probabilities", is_flag=True, help="Add a column for each class's probability.")
@flags.reading
@shared_flags
def predict(model: str, file: str, probabilities: bool, **options: Any) -> None:
    """Predict for each row of a table, as CSV in the same order.

    MODEL is a name, name@version or name@alias. FILE may be - for stdin.
    """
    bp = connect()
    if wants_json():
        print_json(bp.predict(model, data_of(file), **options))
        return
    rows, version = 0, ""
    found: dict[object, object] = {}
    with ExitStack() as upload:
        on_progress = upload.enter_context(uploading())
        for part in bp.predict_stream(model, data_of(file), on_progress=on_progress, **options):
            upload.close()
            click.echo(
                spreadsheet.lines(part, header=not version, probabilities=probabilities).encode(), nl=False
            )
            rows, version = rows + len(part), part.version
            found |= {(finding.code, *finding.columns): finding for finding in part.findings}
    if found:
        note(findings(found.values()))
    note(dim(f"{counted(rows, 'row')} predicted by {version}"))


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
