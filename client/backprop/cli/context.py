"""What every command shares: the server and project to call, and whether to print JSON."""

import io
import os
import shlex
import sys
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from backprop.cli.output import print_json
from backprop.errors import ModelWarning
from backprop.text import printable

if TYPE_CHECKING:
    from backprop.client import Client
    from backprop.views import Finding

Command = TypeVar("Command", bound=Callable[..., Any])

WARNED = 3
INTERRUPTED = 130


def shared_flags(command: Command) -> Command:
    """Add --server, --project and --json, which are accepted before or after the name of a command."""

    def remember(context: click.Context, flag: click.Parameter, value: Any) -> None:
        if value:
            context.meta[str(flag.name)] = value

    shared: dict[str, Any] = {"expose_value": False, "callback": remember}
    server_help = "The server's address. [default: BACKPROP_SERVER, or localhost:50051]"
    command = click.option("--json", is_flag=True, help="Print the result as JSON.", **shared)(command)
    project_help = "The project to act in. [default: BACKPROP_PROJECT, the token's own, or default]"
    command = click.option("--project", metavar="NAME", help=project_help, **shared)(command)
    return click.option("--server", metavar="HOST:PORT", help=server_help, **shared)(command)


def connect() -> "Client":
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The client needs no BLAS threads.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # gRPC's log would add lines to one-line errors.
    warnings.simplefilter("ignore", ModelWarning)  # Commands print findings themselves.
    from backprop.client import Client

    context = click.get_current_context()
    return context.with_resource(Client(context.meta.get("server"), project=context.meta.get("project")))


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("json"))


def print_result(result: Any, as_text: Callable[[], str]) -> None:
    if wants_json():
        print_json(result)
    else:
        click.echo(as_text())


def exit_on_warning(findings: Iterable["Finding"]) -> None:
    if any(finding.serious for finding in findings):
        click.get_current_context().exit(WARNED)


def file_or_stdin(file: str) -> Any:
    if file != "-":
        return file
    # Python aborts at exit if an upload's thread is waiting inside `sys.stdin`'s own buffer.
    # So the upload gets another buffer. A stdin that is held in memory has no `raw` stream.
    return io.BufferedReader(getattr(sys.stdin.buffer, "raw", sys.stdin.buffer))


def is_dataset(name: str) -> bool:
    return name.startswith("ds-") and name[3:].isalnum() and not Path(name).exists()


def table_named(bp: "Client", name: str | None) -> Any:
    """A stored dataset, a file or stdin."""
    if name is None:
        return None
    return bp.datasets.get(name) if is_dataset(name) else file_or_stdin(name)


def command_line(*words: str) -> str:
    """A command that is safe to paste into a shell, for the same server and project as this one."""
    arguments = ["backprop", *words]
    for flag in ("server", "project"):
        if value := click.get_current_context().meta.get(flag):
            arguments += [f"--{flag}", value]
    return click.style(printable(shlex.join(arguments)), fg="cyan")
