"""Tables stored on the server."""

from collections.abc import Sequence
from datetime import datetime
from typing import Unpack

from google.protobuf.empty_pb2 import Empty

from backprop import v1 as pb
from backprop.calls.link import Link
from backprop.calls.modes import Mode, Remote, operation
from backprop.data.sources import Data, MemoryTable, OnProgress, Source, messages, source_of
from backprop.keywords import ColumnName, UploadOptions
from backprop.options import as_list, build, check_names, read_options
from backprop.resource import Name, Resource, new_request_id
from backprop.views import Column, Finding


class Dataset(Resource[Mode]):
    """A table that the server has parsed and stored. It is immutable."""

    display_name: str
    row_count: int
    columns: list[Column]
    column_count: int
    findings: list[Finding]
    size_bytes: int
    create_time: datetime


class Datasets(Remote[Mode]):
    @operation
    async def upload(
        self,
        data: Data,
        *,
        target: ColumnName | Sequence[ColumnName] | None = None,
        display_name: str | None = None,
        on_progress: OnProgress | None = None,
        **options: Unpack[UploadOptions],
    ) -> Dataset[Mode]:
        """Store a table. Naming its `target` stops that column from being inferred as an id or free text.

        `on_progress(done, total)` is called from another thread, with bytes of a file or rows of a table.
        """
        check_names(options, UploadOptions)
        reading = read_options(options, as_list(target))
        like = options.get("read_like")
        stored = await upload(self._link, source_of(data), reading, on_progress, like, display_name)
        return Dataset(self._link, stored)

    @operation
    async def get(self, name: Name) -> Dataset[Mode]:
        return Dataset(self._link, await self._link.call(build(pb.GetDatasetRequest, name=name), pb.Dataset))

    @operation
    async def delete(self, name: Name) -> None:
        """Raises FailedPrecondition while an unfinished job uses it."""
        await self._link.call(build(pb.DeleteDatasetRequest, name=name), Empty)

    @operation
    async def list(self, *, limit: int | None = None) -> list[Dataset[Mode]]:
        """Newest first, without their columns."""
        found = await self._link.pages(pb.ListDatasetsRequest(), "datasets", limit)
        return [Dataset(self._link, dataset) for dataset in found]


async def upload(
    link: Link,
    source: Source,
    options: pb.ReadOptions,
    on_progress: OnProgress | None,
    read_like: Name | None,
    display_name: str | None = None,
) -> pb.Dataset:
    first = build(
        pb.UploadDatasetRequest,
        display_name=display_name or source.name,
        options=options,
        read_like=read_like,
        request_id=new_request_id(),
    )
    if isinstance(source, MemoryTable):
        for name in source.categorical:
            # Targets are skipped, so that labels keep their type, such as int.
            if name not in options.targets and name not in options.kinds:
                first.options.kinds[name] = pb.COLUMN_KIND_CATEGORY
    return await link.send(
        type(first), lambda: messages(first, source, on_progress), pb.Dataset, source.is_repeatable
    )
