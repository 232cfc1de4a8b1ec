"""Lines, tables and JSON for a terminal or a pipe. Colour is dropped when the output is not a terminal."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import click

from backprop.remedies import as_flag, with_remedies
from backprop.text import printable


def print_stderr(text: str) -> None:
    click.echo(text, err=True)


def print_json(result: Any) -> None:
    import orjson

    text = orjson.dumps(result, lambda view: view.to_dict(), orjson.OPT_INDENT_2).decode()
    # JSON allows these control characters unescaped, but a terminal would act on them.
    click.echo(re.sub("[\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", text).encode())


def bold(text: str) -> str:
    return click.style(printable(text), bold=True)


def dim(text: str) -> str:
    return click.style(printable(text), dim=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], right: Iterable[int] = ()) -> str:
    """Aligned columns, never wrapped or cut, so that names can be copied.

    `right` lists the positions of the columns to align right.
    """
    from rich.cells import cell_len

    cells = [[printable(str(cell)) for cell in row] for row in ([header, *rows] if header else rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    numeric = set(right)

    def pad(cell: str, column: int) -> str:
        space = " " * (widths[column] - cell_len(cell))
        return space + cell if column in numeric else cell + space

    lines = ["  ".join(pad(cell, column) for column, cell in enumerate(row)).rstrip() for row in cells]
    return "\n".join([dim(lines[0]), *lines[1:]] if header else lines)


def key_values(pairs: dict[str, object]) -> str:
    """One line for each label and value. Empty values are left out."""
    width = max(map(len, pairs))
    return "\n".join(
        f"{dim(name.ljust(width))}  {printable(str(value))}" for name, value in pairs.items() if value
    )


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def findings(found: Iterable[Any]) -> str:
    """One line for each finding. Warnings come last, so that they do not scroll out of sight."""
    lines = [
        format_notice(with_remedies(finding.message, finding.remedies, as_flag), serious=finding.serious)
        for finding in sorted(found, key=lambda finding: finding.serious)
    ]
    return "\n".join(dict.fromkeys(lines))


def format_notice(message: str, *, serious: bool = False) -> str:
    label = click.style("warning: ", fg="red", bold=True) if serious else click.style("note: ", fg="yellow")
    return label + printable(message)


def local_time(time: datetime | None) -> str:
    return time.astimezone().strftime("%Y-%m-%d %H:%M:%S") if time else ""


def tags_text(tags: dict[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in tags.items())
