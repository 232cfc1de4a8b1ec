"""Reading uploads into datasets."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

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
        parts: AsyncIterator[UploadPart],
        display_name: str,
        options: pb.ReadOptions,
        request_id: str = "",
        read_like: str = "",
    ) -> pb.Dataset:
        await self._threads.store(self._records(call).require_room)
        like = await self._threads.store(self._fields_of, call, read_like) if read_like else []
        async with self._uploads.receive(call, parts, to_store=True) as upload:
            blank = pb.Dataset(name=new_name("ds"), display_name=display_name[:_LONGEST_DISPLAY_NAME])
            arguments = call.scope, blank, upload, options, call.limits, like, request_id
            # Threads finish sooner, but they would share the interpreter and every core with predictions.
            if upload.file and self._throttle.applies_to(upload.size):
                async with self._threads.large_input_permit():
                    return await self._readers.run(upload.folder, _read_and_add, *arguments)
            return await self._threads.for_input(upload.size)(_read_and_add, self._store, *arguments)

    async def get(self, call: RequestContext, name: str) -> pb.Dataset:
        return await self._threads.store(self._records(call).get, name)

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
    dataset: pb.Dataset,
    upload: Upload,
    options: pb.ReadOptions,
    limits: Limits,
    like: Sequence[pb.Field],
    request_id: str,
) -> pb.Dataset:
    if upload.file:
        reading = read_file(upload.file, options, limits, upload.scratch, like)
        upload.file.unlink()  # the dataset is written next, and can use its room
    else:
        reading = read_cells(upload.cells(), options, limits, like)
    dataset.row_count = reading.frame.row_count
    dataset.column_count = len(reading.columns)
    dataset.columns.extend(reading.columns)
    dataset.findings.extend(reading.findings)
    check_cancelled()  # so that a caller who left during the reading leaves nothing behind
    return store.within(scope).datasets.add(dataset, reading.frame, request_id)
