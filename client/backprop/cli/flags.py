"""The flags that several commands share, and those that are made from the SDK's keywords."""

from typing import Any

import click

from backprop.cli.session import Command
from backprop.keywords import SWITCH, FileOptions, Option, numbers, options_of


class _Together:
    """Several flags as one decorator."""

    def __init__(self, *flags: Any) -> None:
        self._flags = flags

    def __call__(self, command: Command) -> Command:
        for flag in reversed(self._flags):
            command = flag(command)
        return command


class _Flag(click.Option):
    """An option of the SDK. It is None when it is not given, so that the server decides."""

    def __init__(self, *names: Any, option: Option, **more: Any) -> None:
        super().__init__(*names, **more)
        self._option = option

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        about, choices = self._option.about, self._option.choices  # Only now, since they need the protos.
        self.help = about.help + " Repeatable." * about.syntax.repeats
        self.help += f" [{'|'.join(choices)}]" if choices else ""
        return super().get_help_record(ctx)


def _flag(option: Option) -> Any:
    syntax = option.about.syntax

    def parse(context: click.Context, flag: click.Parameter, texts: tuple[str, ...]) -> Any:
        try:
            return syntax.parse(texts) if texts else None
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    typed = {"multiple": True, "metavar": syntax.placeholder, "callback": parse}
    settings: dict[str, Any] = {"default": None} if syntax is SWITCH else typed
    return click.option("/".join(option.flags), option.name, cls=_Flag, option=option, **settings)


def flags_of(keywords: Any) -> _Together:
    return _Together(*map(_flag, options_of(keywords).values()))


def reals(context: click.Context, flag: click.Parameter, given: str | None) -> list[float] | None:
    try:
        return numbers(float, given) if given else None
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def pairs(context: click.Context, flag: click.Parameter, given: tuple[str, ...]) -> dict[str, str] | None:
    for pair in given:
        if "=" not in pair:
            raise click.BadParameter(f"{pair!r} is not {flag.metavar}")
    return {name: value for name, _, value in (pair.partition("=") for pair in given)} or None


def json_file(context: click.Context, flag: click.Parameter | None, path: str | None) -> Any:
    import orjson

    if path is None:
        return None
    try:
        with click.open_file(path, encoding="utf-8-sig") as file:
            return orjson.loads(file.read())
    except (OSError, ValueError) as error:
        raise click.BadParameter(
            f"cannot read {path!r} as JSON: {getattr(error, 'strerror', error)}"
        ) from None


limit = click.option(
    "--limit",
    type=click.IntRange(0),
    default=100,
    show_default=True,
    metavar="N",
    callback=lambda context, flag, given: given or None,
    help="The most to list, newest first; 0 lists all.",
)

member = click.option("--member", default=0, metavar="N", help="Which network of an ensemble, from 0.")

reading = flags_of(FileOptions)
