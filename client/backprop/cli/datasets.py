"""`backprop datasets`."""

from typing import TYPE_CHECKING, Any

import click

from backprop.cli import flags
from backprop.cli.output import bold, findings, moment, paragraphs, table
from backprop.cli.progress import uploading
from backprop.cli.session import answer, connect, data_of, shared_flags
from backprop.keywords import UploadOptions
from backprop.text import abridged, counted, number, printable, quoted, shorten, size, value_text

if TYPE_CHECKING:
    from backprop.datasets import Dataset
    from backprop.views import Column

_LEVELS_SHOWN = 5


@click.group()
@shared_flags
def datasets() -> None:
    """Upload tables, and see how they were read."""


@datasets.command()
@click.argument("file")
@click.option("--name", "display_name", metavar="TEXT", help="A name for people. [default: the file's]")
@click.option("--target", metavar="COLUMN", multiple=True, help="A column that will be predicted.")
@flags.flags_of(UploadOptions)
@shared_flags
def upload(file: str, **options: Any) -> None:
    """Store a table to train on. FILE may be - for stdin."""
    with uploading() as on_progress:
        dataset = connect().datasets.upload(data_of(file), on_progress=on_progress, **options)
    answer(dataset, lambda: _understood(dataset))


@datasets.command("list")
@flags.limit
@shared_flags
def list_datasets(limit: int | None) -> None:
    """List datasets."""
    found = connect().datasets.list(limit=limit)
    rows = (
        [
            it.name,
            it.display_name,
            f"{it.row_count:,}",
            it.column_count,
            size(it.size_bytes),
            moment(it.create_time),
        ]
        for it in found
    )
    answer(
        found, lambda: table(["dataset", "name", "rows", "columns", "size", "stored"], rows, right=[2, 3, 4])
    )


@datasets.command()
@click.argument("name", metavar="DATASET")
@shared_flags
def get(name: str) -> None:
    """Show what was understood of each column."""
    dataset = connect().datasets.get(name)
    answer(dataset, lambda: _understood(dataset))


@datasets.command()
@click.argument("name", metavar="DATASET")
@shared_flags
def delete(name: str) -> None:
    """Delete a dataset."""
    connect().datasets.delete(name)
    answer({"deleted": name}, lambda: f"Deleted {printable(name)}.")


def _understood(dataset: "Dataset") -> str:
    shape = f"{counted(dataset.row_count, 'row')}, {counted(dataset.column_count, 'column')}"
    rows = [[abridged(it.name, 40), it.kind, f"{it.missing:,}", _contents(it)] for it in dataset.columns]
    return paragraphs(
        "  ".join(filter(None, [bold(dataset.name), printable(dataset.display_name), shape])),
        table(["column", "kind", "missing", "values"], rows, right=[2]),
        findings(dataset.findings),
    )


def _contents(column: "Column") -> str:
    if column.levels:
        shown = [shorten(level, 20) for level in column.levels[:_LEVELS_SHOWN]]
        others = column.distinct - len(shown)
        return ", ".join(shown) + (f" and {others:,} more" if others > 0 else "")
    if column.minimum is None or column.maximum is None:
        return ""
    span = " to ".join(value_text(end, column.kind) for end in (column.minimum, column.maximum))
    span += f", mean {number(column.mean, 5)}" if column.kind == "number" else ""
    return span + (f"; also {quoted(*column.remainders)}" if column.remainders else "")
