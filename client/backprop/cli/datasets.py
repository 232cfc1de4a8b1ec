"""`backprop datasets`."""

from typing import TYPE_CHECKING, Any

import click

from backprop.cli import flags
from backprop.cli.context import connect, file_or_stdin, print_result, shared_flags
from backprop.cli.output import (
    bold,
    findings,
    format_notice,
    key_values,
    local_time,
    paragraphs,
    print_stderr,
    table,
)
from backprop.cli.progress import upload_progress
from backprop.data.urls import shown
from backprop.keywords import UploadOptions
from backprop.specs import on_one_line, reading_settings
from backprop.text import abridged, counted, number, printable, quoted, shorten, size, value_text

if TYPE_CHECKING:
    from backprop.datasets import Dataset
    from backprop.views import Column

_LEVELS_SHOWN = 5


@click.group()
@shared_flags
def datasets() -> None:
    """Upload tables, see how they were read, and download them."""


@datasets.command()
@click.argument("file")
@click.option("--name", "display_name", metavar="TEXT", help="A display name. [default: the file's name]")
@click.option("--target", metavar="COLUMN", multiple=True, help="A column to predict later. Repeatable.")
@flags.flags_of(UploadOptions)
@shared_flags
def upload(file: str, **options: Any) -> None:
    """Store a table to train on. FILE may be - for stdin."""
    with upload_progress() as on_progress:
        dataset = connect().datasets.upload(file_or_stdin(file), on_progress=on_progress, **options)
    if dataset.reused:
        print_stderr(format_notice(f"this table was already stored, as {dataset.name}"))
    print_result(dataset, lambda: _summary(dataset))


@datasets.command("list")
@flags.limit
@shared_flags
def list_datasets(limit: int | None) -> None:
    """List datasets."""
    found = connect().datasets.list(limit=limit)
    header = ["dataset", "name", "rows", "columns", "size", "stored"]
    rows = (
        [
            dataset.name,
            dataset.display_name,
            f"{dataset.row_count:,}",
            dataset.column_count,
            size(dataset.size_bytes),
            local_time(dataset.create_time),
        ]
        for dataset in found
    )
    print_result(found, lambda: table(header, rows, right=[2, 3, 4]))


@datasets.command()
@click.argument("name", metavar="DATASET")
@shared_flags
def get(name: str) -> None:
    """Show each column's kind, missing count and values, and the versions that came from the table."""
    dataset = connect().datasets.get(name)
    print_result(dataset, lambda: _summary(dataset))


@datasets.command()
@click.argument("name", metavar="DATASET")
@click.argument("file")
@shared_flags
def download(name: str, file: str) -> None:
    """Write a dataset to FILE: .parquet, which trains to the same model, or .csv."""
    bp = connect()
    dataset = bp.datasets.get(name)
    bp.datasets.download(dataset, file)
    file = shown(file)
    unstored = [each.name for each in dataset.columns if not each.is_used and not each.texts_kept]
    if unstored:
        print_stderr(
            format_notice(f"these columns are empty, as their values were not stored: {quoted(*unstored)}")
        )
    print_result(
        {"dataset": dataset.name, "file": file}, lambda: printable(f"Wrote {dataset.name} to {file}.")
    )


@datasets.command()
@click.argument("name", metavar="DATASET")
@shared_flags
def delete(name: str) -> None:
    """Delete a dataset."""
    connect().datasets.delete(name)
    print_result({"deleted": name}, lambda: f"Deleted {printable(name)}.")


def _summary(dataset: "Dataset") -> str:
    shape = f"{counted(dataset.row_count, 'row')}, {counted(dataset.column_count, 'column')}"
    rows = [
        [abridged(column.name, 40), column.kind, f"{column.missing:,}", _contents(column)]
        for column in dataset.columns
    ]
    about: dict[str, object] = {
        "data hash": dataset.data_hash,
        "read with": on_one_line(reading_settings(dataset.read_options)),
        "read like": dataset.read_like,
        "versions": shorten(", ".join(dataset.versions), 400),
    }
    heading = "  ".join(filter(None, [bold(dataset.name), printable(dataset.display_name), shape]))
    return paragraphs(
        f"{heading}\n{key_values(about)}".rstrip(),
        table(["column", "kind", "missing", "values"], rows, right=[2]),
        findings(dataset.findings),
    )


def _contents(column: "Column") -> str:
    """The column's most common categories, or its range."""
    if column.levels:
        shown = [shorten(level, 20) for level in column.levels[:_LEVELS_SHOWN]]
        text = ", ".join(shown)
        if column.distinct > len(shown):
            text += f" and {column.distinct - len(shown):,} more"
        return text
    if column.minimum is None or column.maximum is None:
        return ""
    text = f"{value_text(column.minimum, column.kind)} to {value_text(column.maximum, column.kind)}"
    if column.kind == "number":
        text += f", mean {number(column.mean, 5)}"
    if column.remainders:
        text += f"; also {quoted(*column.remainders)}"
    return text
