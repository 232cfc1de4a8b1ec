"""Where a version came from, and training it again from that."""

import importlib.metadata
from collections.abc import Mapping, Sequence

from backprop import v1 as pb
from backprop.changes import changed_spec
from backprop.errors import FailedPrecondition, InvalidArgument, NotFound
from backprop.text import quoted
from backpropd.config.names import checked, is_checkpoint
from backpropd.store import ProjectStore

RELEASE = importlib.metadata.version("backpropd")

_MAX_TAGS = 64
_LONGEST_TAG_VALUE = 256


def check_tags(tags: Mapping[str, str]) -> None:
    if len(tags) > _MAX_TAGS:
        raise InvalidArgument(f"give at most {_MAX_TAGS} tags, not {len(tags):,}", "tags")
    for key, value in tags.items():
        try:
            checked(key, "the tag")
        except InvalidArgument as error:
            raise InvalidArgument(error.message, "tags") from None
        if len(value) > _LONGEST_TAG_VALUE:
            raise InvalidArgument(f"the tag {quoted(key)} has over {_LONGEST_TAG_VALUE} characters", "tags")


def add_tables(lineage: pb.Lineage, dataset: pb.Dataset, validation: pb.Dataset | None) -> None:
    lineage.dataset = dataset.name
    lineage.data_hash = dataset.data_hash
    lineage.dataset_display_name = dataset.display_name
    lineage.row_count = dataset.row_count
    lineage.read_like = dataset.read_like
    if dataset.HasField("read_options"):
        lineage.read_options.CopyFrom(dataset.read_options)
    if validation:
        lineage.validation_dataset = validation.name
        lineage.validation_data_hash = validation.data_hash


def retraining(store: ProjectStore, reference: str, changes: pb.Job, reset: Sequence[str]) -> pb.Job:
    """The job that a version was asked for with, after the changes. Its lineage has what only this knows."""
    version = store.models.get_version(reference, "retrain")
    before = version.lineage
    if not before.HasField("requested_spec"):
        raise FailedPrecondition(
            f"{version.name} does not record how it was asked to be trained; train it once with its options, "
            "and retrain from then on",
            "retrain",
        )
    job = pb.Job(
        model=changes.model or version.model,
        dataset=changes.dataset or _find_table(store, version, before.dataset, before.data_hash, "dataset"),
        validation_dataset=changes.validation_dataset,
        start_from=changes.start_from,
        spec=changed_spec(before.requested_spec, changes.spec, {*reset} - {"validation", "start_from"}),
        tags=changes.tags,
        lineage=pb.Lineage(parent=version.name, requested_start_from=changes.start_from),
    )
    if before.validation_dataset and not job.validation_dataset and "validation" not in reset:
        job.validation_dataset = _find_table(
            store, version, before.validation_dataset, before.validation_data_hash, "validation_dataset"
        )
    if before.start_from and not job.start_from and "start_from" not in reset:
        # On the same table it must repeat itself. On a new one, "churn@prod" means what it means today.
        job.lineage.requested_start_from = before.requested_start_from or before.start_from
        job.start_from = job.lineage.requested_start_from if changes.dataset else before.start_from
        _require_start(store, version, job.start_from)
    return job


def _find_table(store: ProjectStore, version: pb.Version, name: str, data_hash: str, field: str) -> str:
    if found := store.datasets.find(name, data_hash):
        return found
    if field == "dataset":
        problem = f"{version.name} was trained on {name}, which this project no longer has or never had"
        raise FailedPrecondition(f"{problem}; give the data", field)
    raise FailedPrecondition(
        f"{version.name} was validated on {name}, which this project no longer has or never had",
        field,
        _give_or_reset("validation"),
    )


def _require_start(store: ProjectStore, version: pb.Version, start: str) -> None:
    problem = f"{version.name} started from {start}"
    if version.lineage.importer:  # that name may mean another model here
        raise FailedPrecondition(
            f"{problem} where it was trained", "start_from", _give_or_reset("start_from")
        )
    try:
        if is_checkpoint(start):
            store.jobs.load_checkpoint(start)
        else:
            store.models.resolve(start)
    except NotFound:
        raise FailedPrecondition(
            f"{problem}, which no longer exists", "start_from", _give_or_reset("start_from")
        ) from None


def _give_or_reset(option: str) -> list[pb.Remedy]:
    return [
        pb.Remedy(option=option, condition="to give another"),
        pb.Remedy(option="reset", values=[option], condition="to do without"),
    ]
