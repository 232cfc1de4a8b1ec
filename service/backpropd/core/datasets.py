"""Reading uploads into datasets, and handing those out again."""

import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument, NotFound
from backprop.text import quoted
from backpropd.config.cancellation import check_cancelled
from backpropd.config.limits import Limits
from backpropd.config.names import new_name
from backpropd.core.context import RequestContext
from backpropd.core.uploads import Upload, UploadPart, Uploads
from backpropd.processes.reader import Readers
from backpropd.processes.threads import Threads
from backpropd.processes.throttle import UploadThrottle
from backpropd.store import Scope, Store
from backpropd.store.datasets import Datasets
from backpropd.tables import Frame, read_cells, read_file
from backpropd.tables.read import Reading

_LONGEST_DISPLAY_NAME = 200


class DatasetService:
    def __init__(
        self,
        store: Store,
        uploads: Uploads,
        throttle: UploadThrottle,
        readers: Readers,
        threads: Threads,
    ) -> None:
        self._store = store
        self._throttle = throttle
        self._readers = readers
        self._uploads = uploads
        self._threads = threads

    async def upload(
        self,
        call: RequestContext,
        request: pb.UploadDatasetRequest,
        parts: AsyncIterator[UploadPart],
        log_of: str = "",
    ) -> pb.Dataset:
        """`parts` has all the content, from the prediction log of `log_of` if that is given."""
        await self._threads.store(self._records(call).require_room)
        like = (
            await self._threads.store(self._fields_of, call, request.read_like) if request.read_like else []
        )
        async with self._uploads.receive(call, parts, to_store=True) as upload:
            arguments = call.scope, request, upload, call.limits, like, log_of
            # Threads finish sooner, but they would share the interpreter and every core with predictions.
            if upload.file and self._throttle.applies_to(upload.size):
                async with self._threads.large_input_permit():
                    return await self._readers.run(upload.folder, _read_and_add, *arguments)
            return await self._threads.for_input(upload.size)(_read_and_add, self._store, *arguments)

    async def get(self, call: RequestContext, name: str) -> pb.Dataset:
        return await self._threads.store(self._records(call).get_with_versions, name)

    @asynccontextmanager
    async def download(self, call: RequestContext, name: str, form: pb.DownloadFormat) -> AsyncIterator[Path]:
        """A file that lasts until the block ends."""
        if form not in pb.DownloadFormat.values():
            raise InvalidArgument(f"{form} is not a known format", "format")
        records = self._records(call)
        size = (await self._threads.store(records.get, name)).size_bytes
        self._store.disk.require_room(size)

        def write(file: Path) -> None:
            from backpropd.tables.write import write_csv, write_parquet  # slow to import

            is_csv = form == pb.DOWNLOAD_FORMAT_CSV
            (write_csv if is_csv else write_parquet)(records.load(name), file)
            records.record_download(name, "CSV" if is_csv else "Parquet")

        with tempfile.TemporaryDirectory(dir=self._store.scratch) as folder:
            await self._threads.for_input(size)(write, Path(folder, "download"))
            yield Path(folder, "download")

    async def sample(self, call: RequestContext, name: str, most: int) -> Frame:
        """Up to `most` of its rows, evenly spaced."""

        def rows() -> Frame:
            frame = self._records(call).load(name)
            count = min(most, frame.row_count)
            return frame.take(np.arange(count) * frame.row_count // count)

        return await self._threads.compute(rows)

    async def list(self, call: RequestContext, request: pb.ListDatasetsRequest) -> pb.ListDatasetsResponse:
        return await self._threads.store(self._records(call).list, request)

    async def delete(self, call: RequestContext, name: str) -> None:
        await self._threads.store(self._records(call).delete, name)

    def _records(self, call: RequestContext) -> Datasets:
        return self._store.within(call.scope).datasets

    def _fields_of(self, call: RequestContext, name: str) -> Sequence[pb.Field]:
        """The columns of a dataset, or else of a version, which knows only the kinds of unused ones."""
        with suppress(NotFound, InvalidArgument):
            return self._records(call).load(name).fields
        try:
            signature = self._store.within(call.scope).models.get_version(name).signature
        except (NotFound, InvalidArgument):
            raise NotFound(f"no dataset or model version named {quoted(name)}", "read_like") from None
        return [*signature.inputs, *signature.targets, *signature.unused]


def _read_and_add(
    store: Store,
    scope: Scope,
    request: pb.UploadDatasetRequest,
    upload: Upload,
    limits: Limits,
    like: Sequence[pb.Field],
    log_of: str,
) -> pb.Dataset:
    if upload.file:
        reading = _read_file(upload.file, request.options, limits, upload.scratch, like)
        upload.file.unlink()  # the dataset is written next, and can use its room
    else:
        reading = read_cells(upload.cells(), request.options, limits, like)
    dataset = pb.Dataset(
        name=new_name("ds"),
        display_name=request.display_name[:_LONGEST_DISPLAY_NAME],
        row_count=reading.frame.row_count,
        column_count=len(reading.columns),
        columns=reading.columns,
        findings=reading.findings,
        read_like=request.read_like,
        log_of=log_of,
    )
    dataset.read_options.CopyFrom(request.options)
    check_cancelled()  # so that a caller who left during the reading leaves nothing behind
    records = store.within(scope).datasets
    return records.add(dataset, reading.frame, request.request_id, separate=request.separate)


def _read_file(
    file: Path, options: pb.ReadOptions, limits: Limits, scratch: Path, like: Sequence[pb.Field]
) -> Reading:
    with file.open("rb") as content:
        is_parquet = content.read(4) == b"PAR1"
    if is_parquet:
        from backpropd.tables.write import read_again  # slow to import

        if reading := read_again(file, options, limits, scratch, like):
            return reading
    return read_file(file, options, limits, scratch, like)
