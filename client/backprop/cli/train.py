"""`backprop train`."""

from pathlib import Path
from typing import Any

import click

from backprop.cli import flags
from backprop.cli.jobs import attach
from backprop.cli.output import note
from backprop.cli.progress import uploading
from backprop.cli.session import answer, command_line, connect, data_of, shared_flags


@click.command()
@click.argument("file")
@click.option(
    "--target",
    metavar="COLUMN",
    multiple=True,
    help="The column to predict, by name or position from 0. Repeat it for several.",
)
@click.option("--model", metavar="NAME", required=True, help="The model to publish a version of.")
@click.option("--wait/--no-wait", default=True, help="Follow the job, or print its name and return.")
@flags.training
@flags.reading
@shared_flags
def train(file: str, target: tuple[str, ...], model: str, wait: bool, **options: Any) -> None:
    """Train a model on a table.

    FILE is CSV, Parquet, JSON Lines, xlsx or NumPy; - for stdin; or the name of an uploaded dataset.
    Ctrl-C detaches, and training goes on.
    """
    if not target and not options["start_from"]:
        raise click.UsageError("Missing option '--target': the column to predict.")
    bp = connect()

    def find(name: str) -> Any:
        return bp.datasets.get(name) if _is_dataset(name) else data_of(name)

    options["validation"] = options["validation"] and find(options["validation"])
    with uploading() as on_progress:
        job = bp.train(find(file), target, model=model, on_progress=on_progress, **options)
    if wait:
        is_plain_path = file.isprintable() and not file.startswith("-") and not _is_dataset(file)
        attach(job, file if is_plain_path else "FILE")
    else:
        answer(job, lambda: job.name)
        note(f"Follow it with: {command_line('jobs', 'watch', job.name)}")


def _is_dataset(name: str) -> bool:
    return name.startswith("ds-") and name[3:].isalnum() and not Path(name).exists()
