"""Reading uploads into datasets."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

import numpy as np
import structlog

from backprop import v1 as pb
from backprop.errors import InvalidArgument, NotFound
from backprop.text import quoted
from backpropd.config.limits import Limits
from backpropd.config.names import new_name
from backpropd.config.pace import pace
from backpropd.core.courtesy import Courtesy
from backpropd.core.threads import Threads
from backpropd.core.uploads import Part, Upload, Uploads
from backpropd.processes.reader import Readers
from backpropd.store import Store
from backpropd.tables import Frame, read_cells, read_file

_LONGEST_DISPLAY_NAME = 200


class Datasets:
    def __init__(
        self,
        store: Store,
        uploads: Uploads,
        courtesy: Courtesy,
        readers: Readers,
        threads: Threads,
        limits: Limits,
    ) -> None:
        self._store = store
        self._courtesy = courtesy
        self._readers = readers
        self._records = store.datasets
        self._models = store.models
        self._uploads = uploads
        self._threads = threads
        self._limits = limits

    async def upload(
        self,
        parts: AsyncIterator[Part],
        display_name: str,
        options: pb.ReadOptions,
        request_id: str = "",
        read_like: str = "",
    ) -> pb.Dataset:
        like = await self._threads.store(self._fields_of, read_like) if read_like else []
        async with self._uploads.receive(parts, to_store=True) as upload:
            blank = pb.Dataset(name=new_name("ds"), display_name=display_name[:_LONGEST_DISPLAY_NAME])
            order = blank, upload, options, self._limits, like, request_id
            if upload.file and self._courtesy.applies_to(upload.size):
                async with self._threads.large_turn():
                    dataset = await self._readers.run(upload.folder, _read_and_add, *order)
            else:
                dataset = await self._threads.for_input(upload.size)(_read_and_add, self._store, *order)
        structlog.get_logger().info("dataset stored", dataset=dataset.name, rows=dataset.row_count)
        return dataset

    async def get(self, name: str) -> pb.Dataset:
        return await self._threads.store(self._records.get, name)

    async def sample(self, name: str, most: int) -> Frame:
        """Up to `most` of its rows, evenly spaced."""

        def rows() -> Frame:
            frame = self._records.load(name)
            count = min(most, frame.row_count)
            return frame.take(np.arange(count) * frame.row_count // count)

        return await self._threads.compute(rows)

    async def list(self, request: pb.ListDatasetsRequest) -> pb.ListDatasetsResponse:
        return await self._threads.store(self._records.list, request)

    async def delete(self, name: str) -> None:
        await self._threads.store(self._records.delete, name)

    def _fields_of(self, name: str) -> Sequence[pb.Field]:
        """Of a dataset, or else of a model's version. Of its unused columns, a model knows only the kinds."""
        with suppress(NotFound, InvalidArgument):
            return self._records.load(name).fields
        try:
            signature = self._models.get_version(name).signature
        except (NotFound, InvalidArgument):
            raise NotFound(f"no dataset or model version named {quoted(name)}", "read_like") from None
        return [*signature.inputs, *signature.targets, *signature.unused]


def _read_and_add(
    store: Store,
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
    dataset.row_count, dataset.column_count = reading.frame.row_count, len(reading.columns)
    dataset.columns.extend(reading.columns)
    dataset.findings.extend(reading.findings)
    pace()  # so that a caller who left during the reading leaves nothing behind
    return store.datasets.add(dataset, reading.frame, request_id)
