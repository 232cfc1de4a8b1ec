"""Flags that several commands share, and flags generated from the SDK's keywords."""

from typing import Any

import click

from backprop.cli.context import WARNED, Command
from backprop.data.files import file_of
from backprop.data.urls import is_url, shown
from backprop.errors import BackpropError
from backprop.keywords import SWITCH, FileOptions, Option, numbers, options_of


class FlagGroup:
    """Applies several flags as one decorator."""

    def __init__(self, *flags: Any) -> None:
        self._flags = flags

    def __call__(self, command: Command) -> Command:
        for flag in reversed(self._flags):
            command = flag(command)
        return command


class _Flag(click.Option):
    """The flag for a keyword of the SDK. It defaults to None, so that the server picks the value."""

    def __init__(self, *names: Any, option: Option, **more: Any) -> None:
        super().__init__(*names, **more)
        self._option = option

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        # The help is built on demand, because listing the choices imports the protos, which is slow.
        self.help = self._option.about.help
        if self._option.about.syntax.repeats:
            self.help += " Repeatable."
        if choices := self._option.choices:
            self.help += f" [{'|'.join(choices)}]"
        return super().get_help_record(ctx)


def _flag(option: Option) -> Any:
    syntax = option.about.syntax

    def parse(context: click.Context, flag: click.Parameter, texts: tuple[str, ...]) -> Any:
        try:
            return syntax.parse(texts) if texts else None
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    settings: dict[str, Any]
    if syntax is SWITCH:
        settings = {"default": None}
    else:
        settings = {"multiple": True, "metavar": syntax.placeholder, "callback": parse}
    return click.option("/".join(option.flags), option.name, cls=_Flag, option=option, **settings)


def flags_of(keywords: Any) -> FlagGroup:
    return FlagGroup(*map(_flag, options_of(keywords).values()))


def parse_floats(context: click.Context, flag: click.Parameter, given: str | None) -> list[float] | None:
    try:
        return numbers(float, given) if given else None
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def parse_pairs(
    context: click.Context, flag: click.Parameter, given: tuple[str, ...]
) -> dict[str, str] | None:
    for pair in given:
        if "=" not in pair:
            raise click.BadParameter(f"{pair!r} is not {flag.metavar}")
    return {name: value for name, _, value in (pair.partition("=") for pair in given)} or None


def json_file(context: click.Context, flag: click.Parameter | None, path: str | None) -> Any:
    import orjson

    if path is None:
        return None
    try:
        if is_url(path):
            return orjson.loads(file_of(path).read().decode("utf-8-sig"))
        with click.open_file(path, encoding="utf-8-sig") as file:
            return orjson.loads(file.read())
    except BackpropError:
        raise
    except (OSError, ValueError) as error:
        raise click.BadParameter(
            f"cannot read {shown(path)!r} as JSON: {getattr(error, 'strerror', error)}"
        ) from None


limit = click.option(
    "--limit",
    type=click.IntRange(0),
    default=100,
    show_default=True,
    metavar="N",
    callback=lambda context, flag, given: given or None,
    help="How many to list, newest first; 0 lists all.",
)


def tags(meaning: str) -> FlagGroup:
    flag = click.option(
        "--tag",
        "tags",
        metavar="KEY=VALUE",
        multiple=True,
        callback=parse_pairs,
        help=f"{meaning} Repeatable.",
    )
    return FlagGroup(flag)


fail_on_warning = click.option(
    "--fail-on-warning", is_flag=True, help=f"Exit with {WARNED} if the result has a serious finding."
)

member = click.option("--member", default=0, metavar="N", help="The ensemble member to show, from 0.")

file_options = flags_of(FileOptions)
