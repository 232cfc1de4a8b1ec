"""Implements `Client.train`: uploads the data, then creates the job."""

from collections.abc import Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any

from google.protobuf.empty_pb2 import Empty

from backprop import v1 as pb
from backprop.calls.link import Link
from backprop.data.sources import Data, MemoryTable, OnProgress, Source, source_of
from backprop.datasets import Dataset, upload
from backprop.errors import BackpropError, DeadlineExceeded, InvalidArgument, Unavailable
from backprop.keywords import FileOptions
from backprop.options import as_list, read_options
from backprop.resource import new_request_id

_WEIGHT_COLUMN = "sample_weight"


async def submit(
    link: Link,
    job: pb.Job,
    data: Data,
    target: Any,
    weight: Any,
    validation: Data,
    options: Mapping[str, Any],
    on_progress: OnProgress | None,
) -> pb.Job:
    """Fill in `job` and create it. If the server refuses, what was uploaded for it is deleted again."""
    training = _source(data)
    targets = _target_columns(training, target)
    job.spec.targets.extend(targets)
    if weight is not None:
        job.spec.weight = _weight_column(training, weight)

    sources = {"dataset": training}
    if validation is not None:
        sources["validation_dataset"] = _validation_source(validation, targets)
    if all(isinstance(source, Dataset) for source in sources.values()):
        _refuse_reading_options(options)

    reading = read_options(options, targets)
    uploaded = []
    try:
        for field, source in sources.items():
            if isinstance(source, Dataset):
                setattr(job, field, source.name)
            else:
                # Read validation rows like the training rows, and training rows like those of the version
                # to warm start from. A checkpoint, whose name has a "/", cannot be used for this.
                like = job.dataset or ("" if "/" in job.start_from else job.start_from)
                dataset = await upload(link, source, reading, on_progress, like)
                uploaded.append(dataset.name)
                setattr(job, field, dataset.name)
        return await link.call(pb.CreateJobRequest(job=job, request_id=new_request_id()), pb.Job)
    except (Unavailable, DeadlineExceeded):
        raise  # The job may have been created, so its datasets must be kept.
    except BackpropError:
        for name in uploaded:
            with suppress(BackpropError):
                await link.call(pb.DeleteDatasetRequest(name=name), Empty)
        raise


def _source(data: Data) -> Source | Dataset[Any]:
    return data if isinstance(data, Dataset) else source_of(data)


def _validation_source(validation: Data, targets: list[str]) -> Source | Dataset[Any]:
    """`validation` is a table with the target columns, or a pair (X, y)."""
    if isinstance(validation, tuple) and len(validation) == 2:
        table = _in_memory(_source(validation[0]), "validation")
        table.add_targets(validation[1], targets)
        return table
    return _source(validation)


def _weight_column(source: Source | Dataset[Any], weight: Any) -> str:
    """The column that `weight` names. If it holds the weights themselves, they are added as a column."""
    if _is_column(weight):
        return str(weight)
    _in_memory(source, "weight").add(_WEIGHT_COLUMN, weight, "weight")
    return _WEIGHT_COLUMN


def _is_column(value: Any) -> bool:
    return isinstance(value, str | Integral)


def _in_memory(source: Source | Dataset[Any], field: str) -> MemoryTable:
    if not isinstance(source, MemoryTable):
        raise InvalidArgument(
            f"with a file or a stored dataset, {field} must name columns, not hold values", field
        )
    return source


def _target_columns(source: Source | Dataset[Any], target: Any) -> list[str]:
    """The columns that `target` names. If it holds the labels themselves, they are added as columns."""
    if target is None or _is_column(target) or _is_column_list(source, target):
        return [str(name) for name in as_list(target)]
    return _in_memory(source, "target").add_targets(target)


def _is_column_list(source: Source | Dataset[Any], target: Any) -> bool:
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


def _refuse_reading_options(options: Mapping[str, Any]) -> None:
    for name in FileOptions.__annotations__.keys() - {"drop"}:
        if options.get(name) not in (None, (), [], {}):
            raise InvalidArgument(f"the dataset has already been read; give {name} when you upload it", name)
