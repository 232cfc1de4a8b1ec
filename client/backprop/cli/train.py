"""`backprop train` and `retrain`."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from backprop.cli import flags, handover
from backprop.cli.context import command_line, connect, print_result, shared_flags, table_named
from backprop.cli.jobs import follow_and_report
from backprop.cli.output import print_stderr
from backprop.cli.progress import upload_progress
from backprop.keywords import FileOptions, NetworkOptions, ResetOptions
from backprop.specs import on_one_line, reading_settings, settings
from backprop.text import printable

if TYPE_CHECKING:
    from backprop.client import Client
    from backprop.jobs import Job
    from backprop.models import Version

_job_flags = flags.FlagGroup(
    click.option(
        "--target",
        metavar="COLUMN",
        multiple=True,
        help="The column to predict, by name or position from 0. Repeat it for several.",
    ),
    click.option("--wait/--no-wait", default=True, help="Follow the job, or print its name and return."),
    flags.tags("A label for the job and its version."),
    click.option("--start-from", metavar="NAME", help="Warm start from this version or checkpoint."),
    click.option(
        "--validation", metavar="FILE", help="A file or dataset to score on, in place of held-out rows."
    ),
    click.option("--weight", metavar="COLUMN", help="The column that holds each row's weight."),
    click.option(
        "--layers",
        metavar="FILE",
        callback=flags.json_file,
        help="Initial layers: a JSON list of objects with weights, biases and activation.",
    ),
    flags.flags_of(NetworkOptions),
    flags.file_options,
    shared_flags,
)


# Flags that are not named here tune the network, and come last.
_SECTIONS = {
    "Most jobs need only": ["model", "target", "reset", "drop", "task", "positive", "optimize", "budget"],
    "Which rows are held out": [
        "time",
        "series",
        "horizon",
        "group",
        "split",
        "folds",
        "refit",
        "validation",
    ],
    "What it learns from": ["start_from", "weight", "class_weight"],
    "How the file is read": [name for name in FileOptions.__annotations__ if name != "drop"],
    "The job": ["tags", "wait", "server", "project", "json", "help"],
}


class _TrainingCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = {flag.name: flag.get_help_record(ctx) for flag in self.get_params(ctx)}
        shown = {name: record for name, record in records.items() if record}
        for title, names in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([shown.pop(name) for name in names if name in shown])
        with formatter.section("The network, and how it learns"):
            formatter.write_dl([*shown.values()])


@click.command(cls=_TrainingCommand)
@click.argument("file")
@click.option("--model", metavar="NAME", required=True, help="The model to publish a version of.")
@_job_flags
def train(file: str, target: tuple[str, ...], model: str, wait: bool, **options: Any) -> None:
    """Train a model on a table.

    FILE is CSV, Parquet, JSON Lines, xlsx or NumPy; - for stdin; or the name of an uploaded dataset.
    Ctrl-C stops following the job, which keeps running.
    """
    if not target and not options["start_from"]:
        raise click.UsageError("Missing option '--target': the column to predict.")
    bp = connect()
    served = handover.served_by(bp, model)
    options["validation"] = table_named(bp, options["validation"])
    with upload_progress() as on_progress:
        job = bp.train(table_named(bp, file), target, model=model, on_progress=on_progress, **options)
    conclude = partial(handover.after_training, served=served)
    _report(bp, job, served, conclude if wait else None)


@click.command(cls=_TrainingCommand)
@click.argument("model")
@click.argument("file", required=False)
@flags.flags_of(ResetOptions)
@_job_flags
def retrain(model: str, file: str | None, target: tuple[str, ...], wait: bool, **changes: Any) -> None:
    """Train the next version as MODEL was asked to be trained: on FILE, or else on the same table.

    MODEL is a version, such as churn@3, or a bare name for the one that callers get. Any flag of `train` is
    a change. At the end, the new version is compared with the one that callers get.
    """
    bp = connect()
    parent = bp.models.version(model)
    served = handover.served_by(bp, parent.model) or handover.Served(parent, is_promoted=False)
    changes["validation"] = table_named(bp, changes["validation"])
    with upload_progress() as on_progress:
        job = bp.retrain(parent, table_named(bp, file), target, on_progress=on_progress, **changes)
    assert job.lineage
    asked = reading_settings(job.lineage.read_options) | settings(job.requested_spec)
    print_stderr(printable(f"Retraining {parent.name} with: {on_one_line(asked)}"))
    _report(bp, job, served, partial(handover.after_retraining, bp, served=served) if wait else None)


def _report(
    bp: "Client",
    job: "Job",
    served: handover.Served | None,
    conclude: Callable[["Version"], handover.Ending] | None,
) -> None:
    """Without `conclude`, the job is not waited for."""
    if served and (notice := handover.early_notice(bp, job, served)):
        print_stderr(notice)
    if conclude:
        follow_and_report(job, conclude)
    else:
        print_result(job, lambda: job.name)
        print_stderr(f"Follow it with: {command_line('jobs', 'watch', job.name)}")
