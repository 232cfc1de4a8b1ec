"""The `backpropd` command. Heavy imports wait until a subcommand needs them."""

import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from backprop.errors import BackpropError, InvalidArgument, ResourceExhausted
from backprop.text import counted
from backpropd.config.flags import (
    flag,
    location_from,
    process_flags,
    serving_flags,
    settings_from,
    store_flags,
)
from backpropd.config.settings import Location

if TYPE_CHECKING:
    from backpropd.store.admin.copying import CopyReport


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        os.umask(0o077)  # every file that we write is private to its owner
        try:
            return super().invoke(context)
        except (BackpropError, OSError) as error:
            from backpropd.config.logs import with_cause

            raise click.ClickException(with_cause(error)) from error


@click.group(
    cls=_Commands, context_settings={"max_content_width": 110, "help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="backpropd")
def main() -> None:
    """The backprop server. Every flag is also an environment variable: --data-dir is BACKPROPD_DATA_DIR."""


@main.command()
@serving_flags
@process_flags
def serve(**flags: Any) -> None:
    """Train and serve models."""
    _run(flags)


@main.command()
@process_flags
def worker(**flags: Any) -> None:
    """Train a cluster's jobs."""
    _run(flags)


@main.command()
@flag(
    "--tokens-file", "The file to add it to.", required=True, type=click.Path(dir_okay=False, path_type=Path)
)
@flag("--role", "What it may do.", default="predict", type=click.Choice(["predict", "train", "admin"]))
@flag("--name", "Whose it is. The audit log shows this name.", default="")
@flag("--project", "The one project that it may use. Without this, it is for the whole server.")
def token(tokens_file: Path, role: str, name: str, project: str | None) -> None:
    """Make a token and print it. The file keeps only its hash; delete that line to revoke it."""
    from backpropd.core.access import Role, add_token

    click.echo(add_token(tokens_file, Role[role.upper()], name, project))


@main.command()
@click.argument("destination", type=click.Path(file_okay=False, path_type=Path))
@store_flags
def backup(destination: Path, **flags: Any) -> None:
    """Copy the store into a new data folder, DESTINATION, while the server goes on serving.

    Each file is checked. One that is damaged or missing is named and left out, and the exit status is 1.
    """
    from backpropd.store.admin.copying import copy_store
    from backpropd.store.admin.data_folder import new_store, require_data, unlocked_store

    location = location_from(flags)
    if not location.database_url:
        require_data(location.folder)
    with _stoppable(), new_store(destination) as copy, unlocked_store(location, copy.scratch) as source:
        try:
            copied = copy_store(source, copy)
        except ResourceExhausted:
            if copy.disk.has_room():
                raise
            raise ResourceExhausted(f"{destination} has no room for the backup") from None
    _report(copied, f"To serve them: backpropd serve --data-dir {destination}")


@main.command()
@store_flags
def move(**flags: Any) -> None:
    """Copy a stopped server's data folder into an empty PostgreSQL database and S3 bucket."""
    from backpropd.store import Store
    from backpropd.store.admin.copying import copy_store
    from backpropd.store.admin.data_folder import locked_store, require_data

    cluster = location_from(flags)
    if not cluster.database_url:
        raise InvalidArgument("give the destination as --database-url and --blob-url")
    require_data(cluster.folder)
    with (
        _stoppable(),
        locked_store(Location(cluster.folder)) as source,
        closing(Store(cluster, source.scratch)) as destination,
    ):
        destination.prepare()
        copied = copy_store(source, destination)
    _report(copied, f"{cluster.folder} still has them; remove it when you are sure.")


@contextmanager
def _stoppable() -> Iterator[None]:
    """Make SIGTERM and SIGHUP raise an exception, as Ctrl-C does, so that cleanup runs.

    A library may replace that exception with its own, so the exit status is set afterwards.
    """
    statuses = []

    def stop(number: int, _: object) -> None:
        statuses.append(128 + number)
        raise SystemExit

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, stop)
    try:
        yield
    finally:
        if statuses:
            sys.exit(statuses[0])


def _report(copied: "CopyReport", next_step: str) -> None:
    click.echo(f"Copied the records and {counted(copied.files, 'file')}. {next_step}")
    if copied.faults:
        faults = "".join(f"\n  {fault}" for fault in copied.faults)
        raise click.ClickException(f"the copy lacks {counted(len(copied.faults), 'file')}:{faults}")


def _run(flags: dict[str, Any]) -> None:
    gc.disable()  # start-up makes many objects and almost no garbage
    settings = settings_from(flags)
    # We fork only to start a program. gRPC would pause its threads for each fork, or log a warning.
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

    import uvloop

    from backpropd.config import logs

    logs.configure(settings.log_level)
    from backpropd.app import serve

    uvloop.run(serve(settings))
    sys.stderr.flush()
    os._exit(0)  # without waiting for a thread that is still reading an abandoned upload
