"""`backprop models`."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from backprop.cli import flags
from backprop.cli.context import connect, file_or_stdin, print_result, shared_flags, table_named
from backprop.cli.handover import change_notices
from backprop.cli.output import (
    bold,
    findings,
    key_values,
    local_time,
    paragraphs,
    print_stderr,
    table,
    tags_text,
)
from backprop.cli.progress import upload_progress
from backprop.cli.results import headline_text, scores
from backprop.data.urls import shown
from backprop.errors import InvalidArgument, NotFound
from backprop.specs import on_one_line, reading_settings, settings
from backprop.text import counted, percent, printable, shorten, size

if TYPE_CHECKING:
    from backprop.models import Model, Version
    from backprop.views import Lineage


@click.group()
@shared_flags
def models() -> None:
    """List, promote, export and import models."""


@models.command("list")
@flags.tags("Only models that have a version with this tag.")
@flags.limit
@shared_flags
def list_models(**filters: Any) -> None:
    """List models."""
    found = connect().models.list(**filters)
    rows = (
        [model.name, model.version_count, model.latest, _aliases(model), local_time(model.create_time)]
        for model in found
    )
    print_result(
        found, lambda: table(["model", "versions", "latest", "aliases", "created"], rows, right=[1, 2])
    )


@models.command()
@click.argument("name", metavar="MODEL")
@shared_flags
def get(name: str) -> None:
    """Show the version that MODEL refers to, with where it came from, its scores and its findings."""
    bp = connect()
    version = bp.models.version(name)
    model = bp.models.get(version.model)
    about: dict[str, object] = {
        "aliases": _aliases_of(version, model),
        "canary": _canaries_beside(version, model),
        "task": version.signature.task,
        "targets": shorten(", ".join(field.name for field in version.signature.targets), 400),
        "inputs": shorten(", ".join(field.name for field in version.signature.inputs), 400),
        "parameters": f"{version.parameter_count:,}",
        "size": size(version.size_bytes),
        "job": version.job,
        "published": local_time(version.create_time),
        "tags": tags_text(version.tags),
        **_lineage(version.lineage),
    }
    print_result(
        version if "@" in name else {**model.to_dict(), "serves": version},
        lambda: paragraphs(
            f"{bold(version.name)}\n{key_values(about)}",
            scores(version.evaluation),
            findings(version.findings),
        ),
    )


@models.command()
@click.argument("name", metavar="MODEL")
@flags.tags("Only versions with this tag.")
@flags.limit
@shared_flags
def versions(name: str, **filters: Any) -> None:
    """List a model's versions."""
    bp = connect()
    model = bp.models.get(name)
    found = bp.models.versions(name, **filters)
    rows = (
        [
            version.name,
            _aliases_of(version, model),
            headline_text(version.evaluation),
            _warnings(version),
            version.job,
            local_time(version.create_time),
            tags_text(version.tags),
        ]
        for version in found
    )
    print_result(
        found, lambda: table(["version", "aliases", "score", "findings", "job", "published", "tags"], rows)
    )


@models.command()
@click.argument("version")
@click.argument("alias", default="prod")
@click.option(
    "--if-better",
    metavar="FILE",
    help="Only if it beats the alias's version on this labelled table or dataset, by more than noise.",
)
@click.option(
    "--share", type=float, metavar="X", help="Send only this share of the calls to it, such as 0.1."
)
@click.option("--force", is_flag=True, help="Even if it would break the alias's callers.")
@flags.file_options
@shared_flags
def promote(version: str, alias: str, if_better: str | None, **options: Any) -> None:
    """Point ALIAS (default: prod) at a version, such as churn@3.

    Once a model has a prod alias, calls that name only the model get that version instead of the newest.
    With --share the version is a canary: `promote` without it completes that, and `rollback` ends it.
    """
    bp = connect()
    promoted = bp.models.version(version if "@" in version else f"{version}@latest")
    replaced = None
    with suppress(NotFound, InvalidArgument):  # If the alias is invalid, `promote` gives the clearer error.
        replaced = bp.models.version(promoted.model if alias in ("", "prod") else f"{promoted.model}@{alias}")
    data = table_named(bp, if_better)
    with upload_progress() as on_progress:
        model = bp.models.promote(promoted, alias, if_better=data, on_progress=on_progress, **options)
    if replaced and (notices := change_notices(replaced, promoted)):
        print_stderr(notices)
    if warnings := [finding for finding in promoted.findings if finding.serious]:
        print_stderr(findings(warnings))
    comparison = model.comparison
    print_result(
        {**model.to_dict(), "comparison": comparison},
        lambda: paragraphs(bold(comparison.verdict) if comparison else "", _alias_report(model, alias)),
    )


@models.command()
@click.argument("name", metavar="MODEL")
@click.argument("alias", default="prod")
@shared_flags
def rollback(name: str, alias: str) -> None:
    """End the canary of ALIAS (default: prod) or, if it has none, point it back at its previous version."""
    model = connect().models.rollback(name, alias)
    print_result(model, lambda: _alias_report(model, alias))


@models.command()
@click.argument("name", metavar="MODEL")
@click.argument("alias")
@shared_flags
def unalias(name: str, alias: str) -> None:
    """Remove an alias. The version that it pointed at is kept."""
    model = connect().models.delete_alias(name, alias)
    print_result(model, lambda: printable(f"Removed {model.name}@{alias}."))


@models.command()
@click.argument("name", metavar="MODEL")
@click.argument("file")
@shared_flags
def export(name: str, file: str) -> None:
    """Write a version to FILE: .onnx for other runtimes, or .safetensors for another backprop server."""
    version = connect().models.version(name)
    version.export(file)
    file = shown(file)
    print_result(
        {"version": version.name, "file": file}, lambda: printable(f"Wrote {version.name} to {file}.")
    )


@models.command("import")
@click.argument("file")
@click.option("--model", metavar="NAME", required=True, help="The model to publish a version of.")
@shared_flags
def import_file(file: str, model: str) -> None:
    """Publish an exported .safetensors file."""
    version = connect().models.import_file(file_or_stdin(file), model=model)
    print_result(version, lambda: f"Published {bold(version.name)}.")


@models.command()
@click.argument("name", metavar="MODEL")
@shared_flags
def delete(name: str) -> None:
    """Delete one version, such as churn@3, or a model with all its versions."""
    connect().models.delete(name)
    print_result({"deleted": name}, lambda: f"Deleted {printable(name)}.")


def _lineage(lineage: "Lineage") -> dict[str, object]:
    rows = counted(lineage.row_count, "row") if lineage.row_count else ""
    return {
        "author": lineage.author,
        "release": lineage.release,
        "parent": lineage.parent,
        "started from": lineage.start_from,
        "dataset": "  ".join(filter(None, [lineage.dataset, lineage.dataset_display_name, rows])),
        "data hash": lineage.data_hash,
        "read with": on_one_line(reading_settings(lineage.read_options)),
        "validation": lineage.validation_dataset,
        "asked for": on_one_line(settings(lineage.requested_spec)),
        "imported by": lineage.importer,
        "exported as": lineage.imported_from,
    }


def _warnings(version: "Version") -> str:
    serious = sum(finding.serious for finding in version.findings)
    return counted(serious, "warning") if serious else ""


def _aliases(model: "Model") -> str:
    found = [f"{alias}={number}" for alias, number in model.aliases.items()]
    found += [f"{percent(each.share)} of {alias}={each.number}" for alias, each in model.canaries.items()]
    return ", ".join(found)


def _aliases_of(version: "Version", model: "Model") -> str:
    found = [alias for alias, number in model.aliases.items() if number == version.number]
    for alias, canary in model.canaries.items():
        if canary.number == version.number:
            found.append(f"{percent(canary.share)} of {alias}")
    return ", ".join(found)


def _canaries_beside(version: "Version", model: "Model") -> str:
    return ", ".join(
        f"{model.name}@{canary.number} answers {percent(canary.share)} of the calls to {alias}"
        for alias, canary in model.canaries.items()
        if model.aliases[alias] == version.number
    )


def _alias_report(model: "Model", alias: str) -> str:
    alias = alias or "prod"
    name = model.name
    if canary := model.canaries.get(alias):
        return printable(
            f"{name}@{canary.number} now answers {percent(canary.share)} of the calls to {name}@{alias}, "
            f"and {name}@{model.aliases[alias]} the rest."
        )
    return printable(f"{name}@{alias} is now {name}@{model.aliases[alias]}.")
