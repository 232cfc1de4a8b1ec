"""`backprop projects` and `backprop events`."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import TYPE_CHECKING

import click

from backprop.cli import flags
from backprop.cli.context import Command, connect, print_result, shared_flags
from backprop.cli.output import bold, key_values, local_time, table
from backprop.text import printable, size

if TYPE_CHECKING:
    from backprop.projects import Project

_SIZE = re.compile(r"(?P<amount>[0-9]+(\.[0-9]+)?) ?((?P<prefix>[kmgt])(?P<binary>i)?)?b?", re.IGNORECASE)


def _parse_size(context: click.Context, flag: click.Parameter, given: str | None) -> int | None:
    if given is None:
        return None
    if not (parts := _SIZE.fullmatch(given)):
        raise click.BadParameter(f"{given!r} is not a size, such as 500MB, 50GB or 1TiB")
    power = "kmgt".index(parts["prefix"].lower()) + 1 if parts["prefix"] else 0
    return int(Decimal(parts["amount"]) * (1024 if parts["binary"] else 1000) ** power)


def _quota_flags(command: Command) -> Command:
    stored_help = "How much it may store, such as 50GB; 0 means no quota."
    running_help = "How many of its jobs may run at one time; 0 means no quota."
    stored = click.option("--max-stored-bytes", metavar="SIZE", callback=_parse_size, help=stored_help)
    running = click.option("--max-running-jobs", metavar="N", type=int, help=running_help)
    return running(stored(command))


@click.group()
@shared_flags
def projects() -> None:
    """Give each team a project, with quotas."""


@projects.command()
@click.argument("name", metavar="PROJECT")
@_quota_flags
@shared_flags
def create(name: str, **quotas: int | None) -> None:
    """Make a project. Then make its tokens with `backpropd token --project`."""
    _report(connect().projects.create(name, **quotas))


@projects.command()
@click.argument("name", metavar="PROJECT")
@_quota_flags
@shared_flags
def update(name: str, **quotas: int | None) -> None:
    """Change a project's quotas. Nothing is stopped or deleted."""
    if all(quota is None for quota in quotas.values()):
        raise click.UsageError("Give --max-running-jobs or --max-stored-bytes.")
    _report(connect().projects.update(name, **quotas))


@projects.command()
@click.argument("name", metavar="[PROJECT]", required=False)
@shared_flags
def get(name: str | None) -> None:
    """Show what a project uses, beside its quotas. By default it is your own."""
    _report(connect().projects.get(name))


@projects.command("list")
@flags.limit
@shared_flags
def list_projects(limit: int | None) -> None:
    """List projects."""
    found = connect().projects.list(limit=limit)
    rows = ([project.name, *_about(project).values()] for project in found)
    print_result(found, lambda: table(["project", "running jobs", "queued jobs", "stored", "created"], rows))


@projects.command()
@click.argument("name", metavar="PROJECT")
@shared_flags
def delete(name: str) -> None:
    """Delete an empty project. Its events are kept."""
    connect().projects.delete(name)
    print_result({"deleted": name}, lambda: f"Deleted {printable(name)}.")


@click.command()
@click.argument("model", required=False)
@flags.limit
@shared_flags
def events(model: str | None, limit: int | None) -> None:
    """Show who did what, in the project or to one MODEL."""
    found = connect().events(model, limit=limit)
    rows = (
        [local_time(event.time), event.actor, event.action, event.resource, event.detail] for event in found
    )
    print_result(found, lambda: table(["time", "actor", "action", "resource", "detail"], rows))


def _report(project: "Project") -> None:
    print_result(project, lambda: f"{bold(project.name)}\n{key_values(_about(project))}")


def _about(project: "Project") -> dict[str, object]:
    return {
        "running jobs": _use(project.running_jobs, project.max_running_jobs, "{:,}".format),
        "queued jobs": f"{project.queued_jobs:,}",
        "stored": _use(project.stored_bytes, project.max_stored_bytes, size),
        "created": local_time(project.create_time),
    }


def _use(used: int, quota: int, as_text: Callable[[int], str]) -> str:
    return f"{as_text(used)} of {as_text(quota)}" if quota else f"{as_text(used)} (no quota)"
