"""`backprop models`."""

from contextlib import suppress
from typing import TYPE_CHECKING

import click

from backprop import succession
from backprop.cli import flags
from backprop.cli.output import bold, facts, findings, moment, note, paragraphs, remark, table
from backprop.cli.results import in_brief, scores
from backprop.cli.session import answer, connect, data_of, shared_flags
from backprop.errors import InvalidArgument, NotFound
from backprop.text import counted, printable, shorten, size

if TYPE_CHECKING:
    from backprop.models import Model, Version


@click.group()
@shared_flags
def models() -> None:
    """List, release, export and import models."""


@models.command("list")
@flags.limit
@shared_flags
def list_models(limit: int | None) -> None:
    """List models."""
    found = connect().models.list(limit=limit)
    rows = ([it.name, it.version_count, it.latest, _aliases(it), moment(it.create_time)] for it in found)
    answer(found, lambda: table(["model", "versions", "latest", "aliases", "created"], rows, right=[1, 2]))


@models.command()
@click.argument("name", metavar="MODEL")
@shared_flags
def get(name: str) -> None:
    """Show the version that a name serves, with its scores and findings."""
    bp = connect()
    version = bp.models.version(name)
    model = bp.models.get(version.model)
    about: dict[str, object] = {
        "aliases": _aliases_of(version, model),
        "task": version.signature.task,
        "targets": shorten(", ".join(field.name for field in version.signature.targets), 400),
        "inputs": shorten(", ".join(field.name for field in version.signature.inputs), 400),
        "parameters": f"{version.parameter_count:,}",
        "size": size(version.size_bytes),
        "job": version.job,
        "published": moment(version.create_time),
    }
    answer(
        version if "@" in name else {**model.to_dict(), "serves": version},
        lambda: paragraphs(
            f"{bold(version.name)}\n{facts(about)}", scores(version.evaluation), findings(version.findings)
        ),
    )


@models.command()
@click.argument("name", metavar="MODEL")
@flags.limit
@shared_flags
def versions(name: str, limit: int | None) -> None:
    """List a model's versions."""
    bp = connect()
    model, found = bp.models.get(name), bp.models.versions(name, limit=limit)
    rows = (
        [
            it.name,
            _aliases_of(it, model),
            in_brief(it.evaluation),
            _warnings(it),
            it.job,
            moment(it.create_time),
        ]
        for it in found
    )
    answer(found, lambda: table(["version", "aliases", "score", "findings", "job", "published"], rows))


@models.command()
@click.argument("version")
@click.argument("alias", default="prod")
@shared_flags
def promote(version: str, alias: str) -> None:
    """Point ALIAS (prod) at a version, such as churn@3.

    Once there is a prod, the bare name serves it, whatever is trained later.
    """
    bp = connect()
    promoted, replaced = bp.models.version(version if "@" in version else f"{version}@latest"), None
    with suppress(NotFound, InvalidArgument):  # A bad alias is best explained by the next call.
        replaced = bp.models.version(promoted.model if alias in ("", "prod") else f"{promoted.model}@{alias}")
    model = bp.models.promote(promoted, alias)
    columns = succession.of_version(promoted)
    if replaced and (differences := succession.differences(replaced, columns)):
        note(remark(differences, serious=succession.breaks_callers(replaced, columns)))
    if promoted.findings:
        note(findings(promoted.findings))
    _report_alias(model, alias)


@models.command()
@click.argument("name", metavar="MODEL")
@click.argument("alias", default="prod")
@shared_flags
def rollback(name: str, alias: str) -> None:
    """Point ALIAS (prod) back at the version that it had before."""
    _report_alias(connect().models.rollback(name, alias), alias)


@models.command()
@click.argument("name", metavar="MODEL")
@click.argument("alias")
@shared_flags
def unalias(name: str, alias: str) -> None:
    """Remove an alias. Its version stays."""
    model = connect().models.delete_alias(name, alias)
    answer(model, lambda: printable(f"Removed {model.name}@{alias}."))


@models.command()
@click.argument("name", metavar="MODEL")
@click.argument("file")
@shared_flags
def export(name: str, file: str) -> None:
    """Write a version to FILE.onnx, or to FILE.safetensors for another server."""
    version = connect().models.version(name)
    version.export(file)
    answer({"version": version.name, "file": file}, lambda: printable(f"Wrote {version.name} to {file}."))


@models.command("import")
@click.argument("file")
@click.option("--model", metavar="NAME", required=True, help="The model to publish a version of.")
@shared_flags
def import_file(file: str, model: str) -> None:
    """Publish an exported .safetensors file."""
    version = connect().models.import_file(data_of(file), model=model)
    answer(version, lambda: f"Published {bold(version.name)}.")


@models.command()
@click.argument("name", metavar="MODEL")
@shared_flags
def delete(name: str) -> None:
    """Delete one version, such as churn@3, or a model with all its versions."""
    connect().models.delete(name)
    answer({"deleted": name}, lambda: f"Deleted {printable(name)}.")


def _warnings(version: "Version") -> str:
    serious = sum(finding.serious for finding in version.findings)
    return counted(serious, "warning") if serious else ""


def _aliases(model: "Model") -> str:
    return ", ".join(f"{alias}={number}" for alias, number in model.aliases.items())


def _aliases_of(version: "Version", model: "Model") -> str:
    return ", ".join(alias for alias, number in model.aliases.items() if number == version.number)


def _report_alias(model: "Model", alias: str) -> None:
    alias = alias or "prod"
    answer(model, lambda: printable(f"{model.name}@{alias} is now {model.name}@{model.aliases[alias]}."))
