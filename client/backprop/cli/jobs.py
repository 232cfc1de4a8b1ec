"""`backprop jobs`."""

import sys
from typing import TYPE_CHECKING, Any

import click

from backprop.cli import flags
from backprop.cli.output import bold, facts, findings, moment, note, paragraphs, table
from backprop.cli.progress import follow, status
from backprop.cli.results import in_brief, leaderboard, loss_curve, scores
from backprop.cli.session import INTERRUPTED, answer, command_line, connect, shared_flags
from backprop.remedies import advised, as_flag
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
@click.option("--state", metavar="NAME", help="queued, running, succeeded, failed or cancelled.")
@click.option("--model", metavar="NAME", help="Only jobs of this model.")
@flags.limit
@shared_flags
def list_jobs(**filters: Any) -> None:
    """List jobs."""
    found = connect().jobs.list(**filters)
    rows = (
        [
            it.name,
            it.version or it.model,
            it.state,
            _epoch(it),
            moment(it.create_time),
            in_brief(it.evaluation),
        ]
        for it in found
    )
    answer(found, lambda: table(["job", "model", "state", "epoch", "submitted", "score"], rows, right=[3]))


@jobs.command()
@click.argument("name", metavar="JOB")
@shared_flags
def get(name: str) -> None:
    """Show a job, with every option that it trains by."""
    job = connect().jobs.get(name)
    about: dict[str, object] = {
        "state": job.state,
        "error": advised(job.error, job.remedies, as_flag),
        "model": job.version or job.model,
        "score": in_brief(job.evaluation),
        "dataset": job.dataset,
        "started from": job.start_from,
        "progress": status(job),
        "submitted": moment(job.create_time),
        "ended": moment(job.end_time),
        "resumed after epoch": ", ".join(map(str, job.resumed_epochs)),
    }
    spec: dict[str, object] = {name: text.replace("\n", "  ") for name, text in settings(job.spec).items()}
    answer(job, lambda: paragraphs(f"{bold(job.name)}\n{facts(about)}", facts(spec), findings(job.findings)))


@jobs.command()
@click.argument("name", metavar="JOB")
@shared_flags
def watch(name: str) -> None:
    """Follow a job to its end. Ctrl-C detaches."""
    attach(connect().jobs.get(name))


@jobs.command()
@click.argument("name", metavar="JOB")
@shared_flags
def cancel(name: str) -> None:
    """Stop a job, and keep its checkpoints."""
    job = connect().jobs.cancel(name)
    if job.state == "cancelled":
        answer(job, lambda: f"Cancelled {job.name}. To go on: {command_line('jobs', 'resume', job.name)}")
    else:
        answer(job, lambda: f"{job.name} had already {job.state}.")


@jobs.command()
@click.argument("name", metavar="JOB")
@click.option("--wait/--no-wait", default=True, help="Follow the job, or return at once.")
@shared_flags
def resume(name: str, wait: bool) -> None:
    """Go on with a cancelled or failed job, from its last checkpoint."""
    job = connect().jobs.resume(name)
    if wait:
        attach(job)
    else:
        answer(job, lambda: job.name)


@jobs.command()
@click.argument("name", metavar="JOB")
@shared_flags
def checkpoints(name: str) -> None:
    """List a job's checkpoints, for `train --start-from`."""
    found = connect().jobs.checkpoints(name)
    rows = (
        [
            it.name,
            it.progress.epoch,
            number(it.progress.train_loss),
            size(it.size_bytes),
            moment(it.create_time),
        ]
        for it in found
    )
    answer(found, lambda: table(["checkpoint", "epoch", "loss", "size", "saved"], rows, right=[1, 2, 3]))


@jobs.command()
@click.argument("name", metavar="JOB")
@shared_flags
def trials(name: str) -> None:
    """List what a search has tried, best first.

    The best of many scores flatters itself. Judge the model by the score that `models get` shows.
    """
    found = connect().jobs.get(name).trials()
    answer(found, lambda: leaderboard(found) or f"{printable(name)} has no trials.")


@jobs.command()
@click.argument("name", metavar="JOB")
@shared_flags
def delete(name: str) -> None:
    """Delete a job that has ended. The version that it published stays."""
    connect().jobs.delete(name)
    answer({"deleted": name}, lambda: f"Deleted {printable(name)}.")


def attach(job: "Job", file: str = "FILE") -> None:
    """Follow a job, then show its result and what to run next."""
    try:
        note(f"Training {bold(job.model)} as {job.name}")
        epochs = follow(job)
        version = job.wait()
    except KeyboardInterrupt:
        note(f"\nDetached. {job.name} goes on training.")
        note(f"  Follow it:  {command_line('jobs', 'watch', job.name)}")
        note(f"  Cancel it:  {command_line('jobs', 'cancel', job.name)}")
        sys.exit(INTERRUPTED)
    chosen = [it for it in job.trials() if it.weight] if job.progress and job.progress.trials else []
    answer(
        {**job.to_dict(), "evaluation": version.evaluation},
        lambda: (
            "\n"
            + paragraphs(
                leaderboard(chosen) or loss_curve(epochs),
                scores(version.evaluation),
                findings(job.findings),
                f"{_outcome(job, version)}\nNext: {command_line('predict', version.name, file)}",
            )
        ),
    )


def _outcome(job: "Job", version: "Version") -> str:
    parts = [f"{version.signature.task} task", counted(version.parameter_count, "parameter")]
    if (progress := job.progress) and progress.trials:
        parts.append(f"{counted(progress.trials, 'trial')} in {duration(progress.seconds)}")
    elif progress:
        best = f" (best: {progress.best_epoch:,})" if progress.best_epoch else ""
        parts.append(f"{counted(progress.epoch, 'epoch')}{best} in {duration(progress.seconds)}")
    return f"Published {click.style(version.name, fg='green', bold=True)}: {', '.join(parts)}."


def _epoch(job: "Job") -> str:
    if job.progress and job.progress.trials:
        return counted(job.progress.trials, "trial")
    return f"{job.progress.epoch:,}/{job.progress.epochs:,}" if job.progress else ""
