"""From the arguments of `train` to uploaded datasets and a queued job."""

from collections.abc import Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any

from google.protobuf.empty_pb2 import Empty

from backprop import v1 as pb
from backprop.calls.link import Link
from backprop.data.sources import Data, OnProgress, Source, Table, source_of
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
    if _is_column(weight):
        job.spec.weight = str(weight)
    elif weight is not None:
        _in_memory(training, "weight").add(_WEIGHT_COLUMN, weight, "weight")
        job.spec.weight = _WEIGHT_COLUMN

    sources = {"dataset": training}
    if isinstance(validation, tuple) and len(validation) == 2:
        sources["validation_dataset"] = table = _in_memory(_source(validation[0]), "validation")
        table.add_targets(validation[1], targets)
    elif validation is not None:
        sources["validation_dataset"] = _source(validation)
    if all(isinstance(source, Dataset) for source in sources.values()):
        _refuse_reading_options(options)

    reading, uploaded = read_options(options, targets), []
    try:
        for field, source in sources.items():
            if isinstance(source, Dataset):
                setattr(job, field, source.name)
            else:
                # Validation rows are read as the training rows were, and those as the last model's were.
                like = job.dataset or ("" if "/" in job.start_from else job.start_from)
                uploaded.append((await upload(link, source, reading, on_progress, like)).name)
                setattr(job, field, uploaded[-1])
        return await link.call(pb.CreateJobRequest(job=job, request_id=new_request_id()), pb.Job)
    except (Unavailable, DeadlineExceeded):
        raise  # The job may exist, and need its data.
    except BackpropError:
        for name in uploaded:
            with suppress(BackpropError):
                await link.call(pb.DeleteDatasetRequest(name=name), Empty)
        raise


def _source(data: Data) -> Source | Dataset[Any]:
    return data if isinstance(data, Dataset) else source_of(data)


def _is_column(value: Any) -> bool:
    return isinstance(value, str | Integral)


def _in_memory(source: Source | Dataset[Any], field: str) -> Table:
    if not isinstance(source, Table):
        raise InvalidArgument(
            f"with a file or a stored dataset, {field} must name columns, not hold values", field
        )
    return source


def _target_columns(source: Source | Dataset[Any], target: Any) -> list[str]:
    """The columns that `target` names, or those that its values are added as."""
    if target is None or _is_column(target):
        return [str(name) for name in as_list(target)]
    if isinstance(target, list | tuple) and all(map(_is_column, target)):
        names = [str(name) for name in target]
        # A list as long as the table holds its labels, unless it is a list of the table's own column names.
        if not isinstance(source, Table) or len(names) != source.size:
            if len(set(names)) == len(names):
                return names
        elif isinstance(target[0] if target else "", str) and len(set(names) & set(source.names)) == len(
            names
        ):
            return names
    return _in_memory(source, "target").add_targets(target)


def _refuse_reading_options(options: Mapping[str, Any]) -> None:
    for name in FileOptions.__annotations__.keys() - {"drop"}:
        if options.get(name) not in (None, (), [], {}):
            raise InvalidArgument(f"the dataset has already been read; give {name} when you upload it", name)
