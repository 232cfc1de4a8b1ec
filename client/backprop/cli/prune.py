"""`backprop prune`."""

import sys
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import click

from backprop.cli.context import connect, print_result, shared_flags
from backprop.cli.output import local_time, paragraphs, print_stderr, table
from backprop.keywords import seconds
from backprop.text import counted, size

if TYPE_CHECKING:
    from backprop.views import Pruned, PruneResult

_SHOWN_OF_EACH_KIND = 20


@click.command()
@click.option(
    "--older-than",
    metavar="TIME",
    default="90d",
    show_default=True,
    help="Keep what was made or used within this time, such as 12h, 30d or 8w.",
)
@click.option("--dry-run", is_flag=True, help="Only show what would go.")
@click.option("--yes", is_flag=True, help="Delete without asking.")
@shared_flags
def prune(older_than: str, dry_run: bool, yes: bool) -> None:
    """Delete old versions, jobs and datasets that nothing needs.

    It keeps each model's newest version, every version that an alias points at or can roll back to, and the
    tables behind those.
    """
    bp = connect()
    result = bp.prune(older_than, dry_run=dry_run or not yes)
    if not result.names:
        print_result(result, lambda: "There is nothing to prune.")
    elif dry_run:
        print_result(result, lambda: _plan(result, older_than))
    elif yes:
        print_result(result, lambda: paragraphs(_listing(result), _outcome(result)))
    else:
        print_stderr(_plan(result, older_than))
        if not _confirm():
            print_stderr("Nothing was deleted.")
            sys.exit(1)
        done = bp.prune(older_than, only=result.names)
        print_result(done, lambda: _outcome(done))


def _confirm() -> bool:
    try:
        return click.confirm("Delete them?", err=True)
    except click.Abort:
        if sys.stdin.isatty():
            raise
        raise click.UsageError("nobody answered, so nothing was deleted; pass --yes") from None


def _by_kind(result: "PruneResult") -> dict[str, list["Pruned"]]:
    return {"version": result.versions, "job": result.jobs, "dataset": result.datasets}


def _listing(result: "PruneResult") -> str:
    rows = []
    for kind, items in _by_kind(result).items():
        rows += [[kind, item.name, size(item.size_bytes)] for item in items[:_SHOWN_OF_EACH_KIND]]
        if rest := items[_SHOWN_OF_EACH_KIND:]:
            rest_bytes = sum(item.size_bytes for item in rest)
            rows.append([kind, f"and {len(rest):,} more (--json lists all)", size(rest_bytes)])
    return table(["kind", "name", "size"], rows, right=[2])


def _counts(result: "PruneResult") -> str:
    return (
        ", ".join(counted(len(items), kind) for kind, items in _by_kind(result).items() if items) or "nothing"
    )


def _plan(result: "PruneResult", older_than: str) -> str:
    """It names the cutoff, since 3m is minutes and may have been meant as months."""
    cutoff = local_time(datetime.now(UTC) - timedelta(seconds=seconds(older_than)))
    summary = f"Pruning would delete {_counts(result)}, and free {size(result.size_bytes)}."
    return paragraphs(_listing(result), f"{summary} All are from before {cutoff}.")


def _outcome(result: "PruneResult") -> str:
    return f"Deleted {_counts(result)}, and freed {size(result.size_bytes)}."
