"""What the command says of a new version beside the one that callers get: what changes, and what to run."""

from typing import TYPE_CHECKING, Any, NamedTuple

from backprop import compatibility
from backprop.cli.context import command_line
from backprop.cli.output import bold, format_notice, paragraphs
from backprop.cli.results import headline_text
from backprop.errors import BackpropError, InvalidArgument, NotFound
from backprop.scores import compared_metrics, shown_metrics
from backprop.text import printable

if TYPE_CHECKING:
    from backprop.client import Client
    from backprop.jobs import Job
    from backprop.models import Version
    from backprop.views import Comparison


class Served(NamedTuple):
    """The version that a model's callers get, apart from any that a new job publishes."""

    version: "Version"
    is_promoted: bool  # if not, each new version answers the calls at once


class Ending(NamedTuple):
    """The end of a job's report, and what it adds to the JSON."""

    notes: str
    next_step: str
    fields: dict[str, Any]


def served_by(bp: "Client", model: str) -> Served | None:
    try:
        return Served(bp.models.version(model), "prod" in bp.models.get(model).aliases)
    except (NotFound, InvalidArgument):  # if the name is invalid, the submission gives the clearer error
        return None


def early_notice(bp: "Client", job: "Job", served: Served) -> str:
    """What is known to differ before training, while the job can still be cancelled."""
    old = served.version
    columns = compatibility.of_job(bp.datasets.get(job.dataset), job.spec, old)
    goal = compatibility.goal_difference(old, job.spec)
    if not (differences := "; ".join(filter(None, [compatibility.differences(old, columns), goal]))):
        return ""
    if served.is_promoted or not (goal or compatibility.breaks_callers(old, columns)):
        return format_notice(f"this will be the next version of {job.model}, but {differences}")
    change = format_notice(f"this will answer the calls to {job.model}, but {differences}", serious=True)
    return f"{change}\n  To keep callers on {old.name}: {command_line('models', 'promote', old.name)}"


def change_notices(old: "Version", new: "Version") -> str:
    changes = compatibility.changes(old, new)
    return "\n".join(format_notice(change.message, serious=change.serious) for change in changes)


def after_training(version: "Version", served: Served | None = None) -> Ending:
    next_step = f"Next: {command_line('predict', version.name, 'NEW_ROWS.csv')}"
    if served is None:
        return Ending("", next_step, {"changes": []})
    changes = [change._asdict() for change in compatibility.changes(served.version, version)]
    return Ending(change_notices(served.version, version), next_step, {"changes": changes})


def after_retraining(bp: "Client", version: "Version", served: Served) -> Ending:
    old = served.version
    trained = after_training(version, served)
    comparison = None
    if version.fingerprint == old.fingerprint:
        verdict = f"{version.name} has the same weights as {old.name}."
    else:
        comparison, verdict = _compare(bp, old, version)
    is_worse = comparison is not None and comparison.differences[0].better == old.name
    if not served.is_promoted:
        next_step = (
            f"{version.name} answers the calls to {version.model} now, since no version is promoted.\n"
            f"Next: {command_line('models', 'promote', (old if is_worse else version).name)}"
        )
    elif is_worse:
        next_step = (
            f"Callers still get {old.name}.\nNext: {command_line('compare', old.name, version.name, 'FILE')}"
        )
    else:
        words = ["models", "promote", version.name]
        if comparison is None and version.fingerprint != old.fingerprint:
            words += ["--if-better", "FILE"]
        when = "Next"
        if compatibility.breaking_changes(old, version):
            when = "Once they are ready for the change"
            words.append("--force")
        next_step = f"Callers still get {old.name}.\n{when}: {command_line(*words)}"
    return Ending(paragraphs(trained.notes, verdict), next_step, trained.fields | {"comparison": comparison})


def _compare(bp: "Client", old: "Version", new: "Version") -> tuple["Comparison | None", str]:
    """On the rows of the new version's tables that neither learnt. None if there are too few."""
    lineage = new.lineage
    try:
        comparison = bp.compare([old, new], bp.datasets.get(lineage.validation_dataset or lineage.dataset))
    except BackpropError as error:  # the version is published, so this must not fail the command
        problem = f"{new.name} could not be compared with {old.name}: {error.message}"
    else:
        if compared_metrics(comparison.evaluations):
            return comparison, bold(comparison.verdict)
        problem = f"Too few rows are new to both {new.name} and {old.name} to compare them."
    lines = [printable(problem), "Each one's own score, which is on other rows:"]
    shared = [name for name in shown_metrics(old.evaluation) if name in shown_metrics(new.evaluation)]
    lines += [f"  {each.name}  {printable(headline_text(each.evaluation, shared))}" for each in (old, new)]
    lines.append(f"To compare them on later rows: {command_line('compare', old.name, new.name, 'FILE')}")
    return None, "\n".join(lines)
