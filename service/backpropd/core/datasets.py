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
from backpropd.core.threads import Threads
from backpropd.core.uploads import Part, Upload, Uploads
from backpropd.store import Store
from backpropd.tables import Frame, Reading, read_cells, read_file

_LONGEST_DISPLAY_NAME = 200


class Datasets:
    def __init__(self, store: Store, uploads: Uploads, threads: Threads, limits: Limits) -> None:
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
        async with self._uploads.receive(parts) as upload:
            on_thread = self._threads.for_input(upload.size)
            reading = await on_thread(self._read, upload, options, like)
            dataset = pb.Dataset(
                name=new_name("ds"),
                display_name=display_name[:_LONGEST_DISPLAY_NAME],
                row_count=reading.frame.row_count,
                columns=reading.columns,
                column_count=len(reading.columns),
                findings=reading.findings,
            )
            # A step of its own, so that a caller who left during the reading leaves nothing behind.
            dataset = await on_thread(self._records.add, dataset, reading.frame, request_id)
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

    def _read(self, upload: Upload, options: pb.ReadOptions, like: Sequence[pb.Field]) -> Reading:
        if not upload.file:
            return read_cells(upload.cells(), options, self._limits, like)
        reading = read_file(upload.file, options, self._limits, upload.scratch, like)
        upload.file.unlink()  # the dataset is written next, and can use its room
        return reading
