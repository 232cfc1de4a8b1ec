"""`backprop train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from backprop import succession
from backprop.cli import flags
from backprop.cli.jobs import attach
from backprop.cli.output import note, remark
from backprop.cli.progress import uploading
from backprop.cli.session import answer, command_line, connect, data_of, shared_flags
from backprop.errors import NotFound
from backprop.keywords import NetworkOptions

if TYPE_CHECKING:
    from backprop.client import Client
    from backprop.jobs import Job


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
@click.option("--start-from", metavar="NAME", help="A version or checkpoint to train on from.")
@click.option(
    "--validation", metavar="FILE", help="A file or dataset to score on, in place of held-out rows."
)
@click.option("--weight", metavar="COLUMN", help="The column that holds each row's weight.")
@click.option(
    "--layers",
    metavar="FILE",
    callback=flags.json_file,
    help="Starting layers: a JSON list of weights, biases, activation.",
)
@flags.flags_of(NetworkOptions)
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
    if change := _change_for_callers(bp, job):
        note(change)
    if wait:
        is_plain_path = file.isprintable() and not file.startswith("-") and not _is_dataset(file)
        attach(job, file if is_plain_path else "FILE")
    else:
        answer(job, lambda: job.name)
        note(f"Follow it with: {command_line('jobs', 'watch', job.name)}")


def _change_for_callers(bp: "Client", job: "Job") -> str:
    """Said at once, while the job can still be cancelled."""
    try:
        served, model = bp.models.version(job.model), bp.models.get(job.model)
    except NotFound:
        return ""
    columns = succession.of_job(bp.datasets.get(job.dataset), job.spec, served)
    if served.job == job.name or not (differences := succession.differences(served, columns)):
        return ""
    if "prod" in model.aliases or not succession.breaks_callers(served, columns):
        return remark(f"this will be the next version of {job.model}, but {differences}")
    change = remark(f"this will answer the calls to {job.model}, but {differences}", serious=True)
    return f"{change}\n  To keep callers on {served.name}: {command_line('models', 'promote', served.name)}"


def _is_dataset(name: str) -> bool:
    return name.startswith("ds-") and name[3:].isalnum() and not Path(name).exists()
