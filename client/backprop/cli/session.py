"""What every command has: the server to call, and whether to answer in JSON."""

import os
import shlex
import sys
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from backprop.cli.output import print_json, say
from backprop.errors import ModelWarning
from backprop.text import printable

if TYPE_CHECKING:
    from backprop.client import Client

Command = TypeVar("Command", bound=Callable[..., Any])

INTERRUPTED = 130


def shared_flags(command: Command) -> Command:
    """--server and --json, which may stand before or after the name of a command."""

    def remember(context: click.Context, flag: click.Parameter, value: Any) -> None:
        if value:
            context.meta[str(flag.name)] = value

    shared: dict[str, Any] = {"expose_value": False, "callback": remember}
    where = "The server. [default: BACKPROP_SERVER, or localhost:50051]"
    command = click.option("--json", is_flag=True, help="Print the result as JSON.", **shared)(command)
    return click.option("--server", metavar="HOST:PORT", help=where, **shared)(command)


def connect() -> "Client":
    # The client does no arithmetic, and gRPC's own log would break the promise of one line.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    warnings.simplefilter("ignore", ModelWarning)  # Commands print findings themselves.
    from backprop.client import Client

    context = click.get_current_context()
    return context.with_resource(Client(context.meta.get("server")))


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("json"))


def answer(result: Any, in_words: Callable[[], str]) -> None:
    if wants_json():
        print_json(result)
    else:
        say(in_words())


def data_of(file: str) -> Any:
    return sys.stdin.buffer if file == "-" else file


def command_line(*words: str) -> str:
    """A command that is safe to paste into a shell, for the same server as this one."""
    server = click.get_current_context().meta.get("server")
    line = shlex.join(["backprop", *words, *(["--server", server] if server else [])])
    return click.style(printable(line), fg="cyan")
