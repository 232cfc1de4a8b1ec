"""`backprop jobs`."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from backprop.cli import flags
from backprop.cli.context import INTERRUPTED, command_line, connect, print_result, shared_flags
from backprop.cli.handover import Ending, after_training
from backprop.cli.output import (
    bold,
    findings,
    key_values,
    local_time,
    paragraphs,
    print_stderr,
    table,
    tags_text,
)
from backprop.cli.progress import follow, status
from backprop.cli.results import headline_text, leaderboard, loss_curve, score_details, score_tables
from backprop.remedies import as_flag, with_remedies
from backprop.specs import settings
from backprop.text import counted, duration, number, printable, size

if TYPE_CHECKING:
    from backprop.jobs import Job
    from backprop.models import Version


@click.group()
@shared_flags
def jobs() -> None:
    """List, follow, cancel and resume training jobs."""


@jobs.command("list")
@click.option(
    "--state", metavar="NAME", help="Only jobs in this state. [queued|running|succeeded|failed|cancelled]"
)
@click.option("--model", metavar="NAME", help="Only jobs of this model.")
@flags.tags("Only jobs with this tag.")
@flags.limit
@shared_flags
def list_jobs(**filters: Any) -> None:
    """List jobs."""
    found = connect().jobs.list(**filters)
    rows = (
        [
            job.name,
            job.version or job.model,
            job.state,
            _epoch(job),
            local_time(job.create_time),
            headline_text(job.evaluation),
        ]
        for job in found
    )
    print_result(
        found, lambda: table(["job", "model", "state", "epoch", "submitted", "score"], rows, right=[3])
    )


@jobs.command()
@click.argument("name", metavar="JOB")
@shared_flags
def get(name: str) -> None:
    """Show a job's state, training options and findings."""
    job = connect().jobs.get(name)
    about: dict[str, object] = {
        "state": job.state,
        "error": with_remedies(job.error, job.remedies, as_flag),
        "model": job.version or job.model,
        "score": headline_text(job.evaluation),
        "dataset": job.dataset,
        "started from": job.start_from,
        "tags": tags_text(job.tags),
        "progress": status(job),
        "submitted": local_time(job.create_time),
        "ended": local_time(job.end_time),
        "resumed after epoch": ", ".join(map(str, job.resumed_epochs)),
    }
    spec: dict[str, object] = {name: text.replace("\n", "  ") for name, text in settings(job.spec).items()}
    print_result(
        job,
        lambda: paragraphs(
            f"{bold(job.name)}\n{key_values(about)}", key_values(spec), findings(job.findings)
        ),
    )


@jobs.command()
@click.argument("name", metavar="JOB")
@shared_flags
def watch(name: str) -> None:
    """Follow a job until it ends. Ctrl-C stops following, and the job keeps running."""
    follow_and_report(connect().jobs.get(name))


@jobs.command()
@click.argument("name", metavar="JOB")
@shared_flags
def cancel(name: str) -> None:
    """Stop a job, and keep its checkpoints."""
    job = connect().jobs.cancel(name)
    if job.state == "cancelled":
        print_result(
            job, lambda: f"Cancelled {job.name}. To resume it: {command_line('jobs', 'resume', job.name)}"
        )
    else:
        print_result(job, lambda: f"{job.name} had already {job.state}.")


@jobs.command()
@click.argument("name", metavar="JOB")
@click.option("--wait/--no-wait", default=True, help="Follow the job, or return at once.")
@shared_flags
def resume(name: str, wait: bool) -> None:
    """Resume a cancelled or failed job from its last checkpoint."""
    job = connect().jobs.resume(name)
    if wait:
        follow_and_report(job)
    else:
        print_result(job, lambda: job.name)


@jobs.command()
@click.argument("name", metavar="JOB")
@shared_flags
def checkpoints(name: str) -> None:
    """List a job's checkpoints, for `train --start-from`."""
    found = connect().jobs.checkpoints(name)
    rows = (
        [
            checkpoint.name,
            checkpoint.progress.epoch,
            number(checkpoint.progress.train_loss),
            size(checkpoint.size_bytes),
            local_time(checkpoint.create_time),
        ]
        for checkpoint in found
    )
    print_result(
        found, lambda: table(["checkpoint", "epoch", "loss", "size", "saved"], rows, right=[1, 2, 3])
    )


@jobs.command()
@click.argument("name", metavar="JOB")
@shared_flags
def trials(name: str) -> None:
    """List the trials of a search, best first.

    The best trial's score is optimistic, because it was picked from many. For an unbiased score of the
    published model, use `models get`.
    """
    found = connect().jobs.get(name).trials()
    print_result(found, lambda: leaderboard(found) or f"{printable(name)} has no trials.")


@jobs.command()
@click.argument("name", metavar="JOB")
@shared_flags
def delete(name: str) -> None:
    """Delete a job that has ended. The version that it published is kept."""
    connect().jobs.delete(name)
    print_result({"deleted": name}, lambda: f"Deleted {printable(name)}.")


def follow_and_report(job: "Job", conclude: Callable[["Version"], Ending] = after_training) -> None:
    """Follow a job, then show its result and what to run next."""
    try:
        print_stderr(f"Training {bold(job.model)} as {job.name}")
        epochs = follow(job)
        version = job.wait()
    except KeyboardInterrupt:
        print_stderr(f"\nDetached. {job.name} is still training.")
        print_stderr(f"  Follow it:  {command_line('jobs', 'watch', job.name)}")
        print_stderr(f"  Cancel it:  {command_line('jobs', 'cancel', job.name)}")
        sys.exit(INTERRUPTED)
    blend_members = []
    if job.progress and job.progress.trials:
        blend_members = [trial for trial in job.trials() if trial.weight]

    ending = conclude(version)

    def report() -> str:
        return "\n" + paragraphs(
            score_tables(version.evaluation),
            findings(job.findings),
            score_details(version.evaluation),
            leaderboard(blend_members) or loss_curve(epochs),
            ending.notes,
            f"{_outcome(job, version)}\n{ending.next_step}",
        )

    print_result({**job.to_dict(), "evaluation": version.evaluation, **ending.fields}, report)


def _outcome(job: "Job", version: "Version") -> str:
    parts = [f"{version.signature.task} task", counted(version.parameter_count, "parameter")]
    progress = job.progress
    if progress and progress.trials:
        parts.append(f"{counted(progress.trials, 'trial')} in {duration(progress.seconds)}")
    elif progress:
        best = f" (best: {progress.best_epoch:,})" if progress.best_epoch else ""
        parts.append(f"{counted(progress.epoch, 'epoch')}{best} in {duration(progress.seconds)}")
    if warnings := sum(finding.serious for finding in job.findings):
        parts.append(f"with {counted(warnings, 'warning')} above")
    return f"Published {click.style(version.name, fg='green', bold=True)}: {', '.join(parts)}."


def _epoch(job: "Job") -> str:
    if job.progress and job.progress.trials:
        return counted(job.progress.trials, "trial")
    return f"{job.progress.epoch:,}/{job.progress.epochs:,}" if job.progress else ""
