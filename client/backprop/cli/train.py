"""`backprop train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from backprop import compatibility
from backprop.cli import flags
from backprop.cli.context import command_line, connect, file_or_stdin, print_result, shared_flags
from backprop.cli.jobs import follow_and_report
from backprop.cli.output import format_notice, print_stderr
from backprop.cli.progress import upload_progress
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
@click.option("--start-from", metavar="NAME", help="Warm start from this version or checkpoint.")
@click.option(
    "--validation", metavar="FILE", help="A file or dataset to score on, in place of held-out rows."
)
@click.option("--weight", metavar="COLUMN", help="The column that holds each row's weight.")
@click.option(
    "--layers",
    metavar="FILE",
    callback=flags.json_file,
    help="Initial layers: a JSON list of objects with weights, biases and activation.",
)
@flags.flags_of(NetworkOptions)
@flags.file_options
@shared_flags
def train(file: str, target: tuple[str, ...], model: str, wait: bool, **options: Any) -> None:
    """Train a model on a table.

    FILE is CSV, Parquet, JSON Lines, xlsx or NumPy; - for stdin; or the name of an uploaded dataset.
    Ctrl-C stops following the job, which keeps running.
    """
    if not target and not options["start_from"]:
        raise click.UsageError("Missing option '--target': the column to predict.")
    bp = connect()

    def resolve(name: str) -> Any:
        return bp.datasets.get(name) if _is_dataset(name) else file_or_stdin(name)

    if options["validation"]:
        options["validation"] = resolve(options["validation"])
    with upload_progress() as on_progress:
        job = bp.train(resolve(file), target, model=model, on_progress=on_progress, **options)
    if notice := _compatibility_notice(bp, job):
        print_stderr(notice)
    if wait:
        is_plain_path = file.isprintable() and not file.startswith("-") and not _is_dataset(file)
        follow_and_report(job, file if is_plain_path else "FILE")
    else:
        print_result(job, lambda: job.name)
        print_stderr(f"Follow it with: {command_line('jobs', 'watch', job.name)}")


def _compatibility_notice(bp: "Client", job: "Job") -> str:
    """How the new version's columns will differ from the served one's.

    It is printed before training, while the job can still be cancelled.
    """
    try:
        served = bp.models.version(job.model)
        model = bp.models.get(job.model)
    except NotFound:
        return ""
    columns = compatibility.of_job(bp.datasets.get(job.dataset), job.spec, served)
    differences = compatibility.differences(served, columns)
    if served.job == job.name or not differences:
        return ""
    if "prod" in model.aliases or not compatibility.breaks_callers(served, columns):
        return format_notice(f"this will be the next version of {job.model}, but {differences}")
    change = format_notice(f"this will answer the calls to {job.model}, but {differences}", serious=True)
    return f"{change}\n  To keep callers on {served.name}: {command_line('models', 'promote', served.name)}"


def _is_dataset(name: str) -> bool:
    return name.startswith("ds-") and name[3:].isalnum() and not Path(name).exists()
