"""Implements `Client.train` and `retrain`: uploads the data, then creates the job."""

from collections.abc import Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple

from google.protobuf.empty_pb2 import Empty

from backprop import v1 as pb
from backprop.calls.link import Link
from backprop.changes import changed_reading
from backprop.data.sources import Data, MemoryTable, OnProgress, Source, source_of
from backprop.datasets import Dataset, upload
from backprop.errors import BackpropError, DeadlineExceeded, InvalidArgument, NotFound, Unavailable
from backprop.keywords import FileOptions, TrainOptions
from backprop.options import as_list, check_names, read_options
from backprop.resource import new_request_id

_WEIGHT_COLUMN = "sample_weight"


class Tables(NamedTuple):
    """A job's data, as `train` takes it."""

    data: Data
    target: Any
    weight: Any
    validation: Data
    on_progress: OnProgress | None
    separate: bool = False


class _Resettable(TrainOptions, total=False):
    weight: object
    validation: object
    start_from: object


_Sources = dict[str, Source | Dataset[Any]]  # by the field of the job


async def submit(link: Link, job: pb.Job, tables: Tables, options: Mapping[str, Any]) -> pb.Job:
    sources = _sources(job, tables, [])
    _refuse_unused_reading_options(sources, options)
    reading = read_options(options, job.spec.targets)
    first = pb.UploadDatasetRequest(
        options=reading, read_like=_as_version(job.start_from), separate=tables.separate
    )
    return await _upload_and_create(link, pb.CreateJobRequest(job=job), sources, first, tables.on_progress)


async def resubmit(
    link: Link, version: pb.Version, changes: pb.Job, tables: Tables, options: Mapping[str, Any]
) -> pb.Job:
    """The server applies the changes to the version's training options, and this to its reading options."""
    lineage = version.lineage
    reset = [str(name).replace("-", "_") for name in as_list(options.get("reset"))]
    check_names(reset, _Resettable)
    targets = [field.name for field in version.signature.targets]
    sources = _sources(changes, tables, targets)
    _refuse_unused_reading_options(sources, options)
    reading = changed_reading(
        lineage.read_options, read_options(options, changes.spec.targets or targets), reset
    )
    if tables.data is None:
        _refuse_unused_resets(lineage.read_options, reset)

    first = pb.UploadDatasetRequest(options=reading, read_like=_as_version(changes.start_from))
    # Where the options do not tell how the version's table was read, the version itself does.
    is_told = lineage.HasField("read_options") and not lineage.read_like
    if not first.read_like and (tables.data is None or not is_told):
        first.read_like = version.name
    of_training = [name for name in reset if name == "drop" or name not in FileOptions.__annotations__]
    request = pb.CreateJobRequest(job=changes, retrain=version.name, reset=of_training)
    return await _upload_and_create(link, request, sources, first, tables.on_progress)


def _sources(job: pb.Job, tables: Tables, usual_targets: list[str]) -> _Sources:
    """Also sets the job's targets and weight."""
    sources = {}
    # A retrain may have no data, and then only names can be given.
    training = None if tables.data is None and usual_targets else _source(tables.data)
    if training is not None:
        sources["dataset"] = training
    job.spec.targets.extend(_target_columns(training, tables.target))
    if tables.weight is not None:
        job.spec.weight = _weight_column(training, tables.weight)
    if tables.validation is not None:
        sources["validation_dataset"] = _validation_source(
            tables.validation, [*job.spec.targets] or usual_targets
        )
    return sources


def _as_version(start_from: str) -> str:
    """A warm start's rows are read like its version's. A checkpoint, whose name has a "/", cannot serve."""
    return "" if "/" in start_from else start_from


async def _upload_and_create(
    link: Link,
    request: pb.CreateJobRequest,
    sources: _Sources,
    first: pb.UploadDatasetRequest,
    on_progress: OnProgress | None,
    *,
    may_repeat: bool = True,
) -> pb.Job:
    """If the server refuses the job, the datasets that were stored for it are deleted again."""
    job = pb.Job()
    job.CopyFrom(request.job)
    uploaded = {}
    try:
        for field, source in sources.items():
            if isinstance(source, Dataset):
                setattr(job, field, source.name)
                continue
            # Validation rows are read like the training rows.
            own = pb.UploadDatasetRequest(
                options=first.options, read_like=job.dataset or first.read_like, separate=first.separate
            )
            uploaded[field] = await upload(link, own, source, on_progress)
            setattr(job, field, uploaded[field].name)
        whole = pb.CreateJobRequest(
            job=job, request_id=new_request_id(), retrain=request.retrain, reset=request.reset
        )
        return await link.call(whole, pb.Job)
    except (Unavailable, DeadlineExceeded):
        raise  # The job may have been created, so its datasets must be kept.
    except BackpropError as error:
        for dataset in uploaded.values():
            if not dataset.reused:
                with suppress(BackpropError):
                    await link.call(pb.DeleteDatasetRequest(name=dataset.name), Empty)
        # Another caller with the same table may have deleted it between the upload and the job.
        is_lost = isinstance(error, NotFound) and error.field in uploaded
        if not (is_lost and may_repeat and all(map(_is_repeatable, sources.values()))):
            raise
    return await _upload_and_create(link, request, sources, first, on_progress, may_repeat=False)


def _is_repeatable(source: Source | Dataset[Any]) -> bool:
    return isinstance(source, Dataset) or source.is_repeatable


def _source(data: Data) -> Source | Dataset[Any]:
    return data if isinstance(data, Dataset) else source_of(data)


def _validation_source(validation: Data, targets: list[str]) -> Source | Dataset[Any]:
    """`validation` is a table with the target columns, or a pair (X, y)."""
    if isinstance(validation, tuple) and len(validation) == 2:
        table = _in_memory(_source(validation[0]), "validation")
        table.add_targets(validation[1], targets)
        return table
    return _source(validation)


def _weight_column(source: Source | Dataset[Any] | None, weight: Any) -> str:
    """The column that `weight` names. If it holds the weights themselves, they are added as a column."""
    if _is_column(weight):
        return str(weight)
    _in_memory(source, "weight").add(_WEIGHT_COLUMN, weight, "weight")
    return _WEIGHT_COLUMN


def _is_column(value: Any) -> bool:
    return isinstance(value, str | Integral)


def _in_memory(source: Source | Dataset[Any] | None, field: str) -> MemoryTable:
    if not isinstance(source, MemoryTable):
        raise InvalidArgument(
            f"with a file or a stored dataset, {field} must name columns, not hold values", field
        )
    return source


def _target_columns(source: Source | Dataset[Any] | None, target: Any) -> list[str]:
    """The columns that `target` names. If it holds the labels themselves, they are added as columns."""
    if target is None or _is_column(target) or _is_column_list(source, target):
        return [str(name) for name in as_list(target)]
    return _in_memory(source, "target").add_targets(target)


def _is_column_list(source: Source | Dataset[Any] | None, target: Any) -> bool:
    """Whether `target` is a list of column names or positions, as opposed to a list of labels."""
    if not isinstance(target, list | tuple) or not all(map(_is_column, target)):
        return False
    names = {str(name) for name in target}
    if len(names) < len(target):
        return False
    if isinstance(source, MemoryTable) and len(target) == source.size:
        # With one entry for each row, it holds labels unless every entry is one of the table's column names.
        return not target or (isinstance(target[0], str) and names <= set(source.names))
    return True


def _refuse_unused_reading_options(sources: _Sources, options: Mapping[str, Any]) -> None:
    if not all(isinstance(source, Dataset) for source in sources.values()):
        return
    for name in FileOptions.__annotations__.keys() - {"drop"}:
        if options.get(name) not in (None, (), [], {}):
            raise InvalidArgument(f"the dataset has already been read; give {name} when you upload it", name)


def _refuse_unused_resets(reading: pb.ReadOptions, reset: list[str]) -> None:
    for name in reset:
        if changed_reading(reading, pb.ReadOptions(), [name]) != reading:
            raise InvalidArgument(
                f"the dataset has already been read; give the file to reset {name}", "reset"
            )
