"""Tables stored on the server."""

import os
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Unpack

from google.protobuf.empty_pb2 import Empty

from backprop import v1 as pb
from backprop.calls.link import Link
from backprop.calls.modes import Mode, Remote, operation
from backprop.data.sources import Data, OnProgress, Source, messages, source_of
from backprop.downloads import format_of, save
from backprop.keywords import ColumnName, UploadOptions
from backprop.options import as_list, build, check_names, read_options
from backprop.resource import Name, Resource, new_request_id
from backprop.views import Column, Finding, View

_FORMATS = {".parquet": "parquet", ".csv": "csv"}


class Dataset(Resource[Mode]):
    """A table that the server has parsed and stored. It is immutable."""

    display_name: str
    row_count: int
    columns: list[Column]
    column_count: int
    findings: list[Finding]
    size_bytes: int
    create_time: datetime
    data_hash: str
    read_options: View | None
    read_like: str
    versions: list[str]
    reused: bool
    log_of: str


class Datasets(Remote[Mode]):
    @operation
    async def upload(
        self,
        data: Data,
        *,
        target: ColumnName | Sequence[ColumnName] | None = None,
        display_name: str | None = None,
        separate: bool = False,
        on_progress: OnProgress | None = None,
        **options: Unpack[UploadOptions],
    ) -> Dataset[Mode]:
        """Store a table. Naming its `target` stops that column from being inferred as an id or free text.

        If the project has the same table, read the same way, that is returned, unless this is `separate`.
        `on_progress(done, total)` is called from another thread, with bytes of a file or rows of a table.
        """
        check_names(options, UploadOptions)
        first = build(
            pb.UploadDatasetRequest,
            display_name=display_name,
            options=read_options(options, as_list(target)),
            read_like=options.get("read_like"),
            separate=separate,
        )
        return Dataset(self._link, await upload(self._link, first, source_of(data), on_progress))

    @operation
    async def get(self, name: Name) -> Dataset[Mode]:
        return Dataset(self._link, await self._link.call(build(pb.GetDatasetRequest, name=name), pb.Dataset))

    @operation
    async def download(self, name: Name, path: str | os.PathLike[str]) -> Path | str:
        """Write a .parquet file, which trains to the same model, or a .csv file. The write is atomic.

        Dropped columns, and ids that never repeat, were not stored and are empty.
        """
        request = build(pb.DownloadDatasetRequest, name=name, format=format_of(path, _FORMATS))
        return await save(self._link, request, pb.DownloadDatasetResponse, path)

    @operation
    async def delete(self, name: Name) -> None:
        """Raises FailedPrecondition while an unfinished job uses it, or a version that an alias points at."""
        await self._link.call(build(pb.DeleteDatasetRequest, name=name), Empty)

    @operation
    async def list(self, *, limit: int | None = None) -> list[Dataset[Mode]]:
        """Newest first, without their columns."""
        found = await self._link.pages(pb.ListDatasetsRequest(), "datasets", limit)
        return [Dataset(self._link, dataset) for dataset in found]


async def upload(
    link: Link, first: pb.UploadDatasetRequest, source: Source, on_progress: OnProgress | None
) -> pb.Dataset:
    """`first` has the upload's settings, and is completed from the source."""
    first.display_name = first.display_name or source.name
    first.request_id = new_request_id()
    options = first.options
    for name in source.categorical:
        # Targets are skipped, so that labels keep their type, such as int.
        if name not in options.targets and name not in options.kinds:
            options.kinds[name] = pb.COLUMN_KIND_CATEGORY
    return await link.send(
        type(first), lambda: messages(first, source, on_progress), pb.Dataset, source.is_repeatable
    )
