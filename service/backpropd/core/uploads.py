"""Holds a table that arrives in parts until all of it is here."""

import shutil
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from backprop import v1 as pb
from backprop.errors import InvalidArgument, ResourceExhausted
from backprop.wire import Cells
from backpropd.config.cancellation import check_cancelled
from backpropd.config.faults import disk_full
from backpropd.config.limits import MIB, Limits, flag_of
from backpropd.config.settings import Settings
from backpropd.core.context import RequestContext
from backpropd.core.decoding import cells_of
from backpropd.core.scratch import SPARE_BYTES, new_spare_folder
from backpropd.processes.counters import SharedCounters
from backpropd.processes.threads import Threads
from backpropd.processes.throttle import UploadThrottle
from backpropd.store import Store

UploadPart = bytes | pb.Rows

_INLINE_BYTES = MIB // 4  # a smaller upload is written and removed on the event loop
_FULL_UPLOADS_AT_ONCE = 4
_MAX_GROWTH = 8  # how many times larger ordinary rows are once decoded


class SentTable(NamedTuple):
    parts: AsyncIterator[UploadPart]
    options: pb.ReadOptions


async def file_chunks(path: Path, threads: Threads) -> AsyncIterator[bytes]:
    with path.open("rb") as file:
        while chunk := await threads.compute(file.read, MIB):
            yield chunk


def mixed_forms() -> InvalidArgument:
    return InvalidArgument("send either the chunks of a file or rows, not both", "content")


class Upload:
    """Either a file, or rows. It lies on the data disk or, if that is full, in a spare folder in memory."""

    def __init__(self, store: Store, limits: Limits, new_spare: Callable[[], Path] | None) -> None:
        self.size = 0
        self.limits = limits  # for reading it
        self._disk = store.disk
        self._new_spare = new_spare
        self._has_file = False
        self._rows: list[bytes | str] = []  # as sent, since parsed rows can be far larger; or a file's name
        self._is_in_memory = not self._disk.has_room()
        self.folder = (
            self._spare_folder() if self._is_in_memory else Path(tempfile.mkdtemp(dir=store.scratch))
        )
        self.scratch.mkdir()

    @property
    def file(self) -> Path | None:
        return self.folder / "upload" if self._has_file else None

    @property
    def scratch(self) -> Path:
        return self.folder / "scratch"

    def add_chunk(self, content: bytes, fits_in_memory: bool) -> None:
        if self._rows:
            raise mixed_forms()
        self._has_file = True
        self._append("upload", content, fits_in_memory)

    def add_rows(self, content: bytes, fits_in_memory: bool) -> None:
        if self._has_file:
            raise mixed_forms()
        if fits_in_memory:
            self._rows.append(content)
        else:
            name = f"rows-{len(self._rows)}"
            self._append(name, content, fits_in_memory)
            self._rows.append(name)

    def cells(self, *, again: bool = False) -> Iterator[Cells]:
        """The rows. Unless they are wanted again, each part is freed as it is read."""
        parts = self._rows[::-1]
        if not again:
            self._rows.clear()
        while parts:
            part = parts.pop()
            content = part if isinstance(part, bytes) else (self.folder / part).read_bytes()
            check_cancelled(len(content) * _MAX_GROWTH)
            yield cells_of(pb.Rows.FromString(content), self.limits)

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _append(self, name: str, content: bytes, fits_in_memory: bool) -> None:
        # Checked beforehand, so that an upload never takes the last free space from running jobs.
        if self._is_in_memory or not self._disk.has_room(len(content)):
            if not fits_in_memory:
                raise disk_full()
            if not self._is_in_memory:
                self._move_to_memory()
        with (self.folder / name).open("ab") as file:
            file.write(content)

    def _move_to_memory(self) -> None:
        on_disk = self.folder
        self.folder = self._spare_folder()
        self._is_in_memory = True
        try:
            shutil.copytree(on_disk, self.folder, dirs_exist_ok=True)
        except shutil.Error as error:
            raise disk_full() from error
        finally:
            shutil.rmtree(on_disk, ignore_errors=True)

    def _spare_folder(self) -> Path:
        if self._new_spare is None:
            raise disk_full()
        self.limits = replace(self.limits, upload_bytes=min(self.limits.upload_bytes, SPARE_BYTES))
        return self._new_spare()


class Uploads:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        threads: Threads,
        counters: SharedCounters,
        throttle: UploadThrottle,
    ) -> None:
        self._store = store
        self._threads = threads
        self._throttle = throttle
        self._new_spare = partial(new_spare_folder, settings.location, counters.index)
        self._held_bytes = counters.gauge("bytes of uploads")

    @asynccontextmanager
    async def receive(
        self, call: RequestContext, parts: AsyncIterator[UploadPart], *, to_store: bool = False
    ) -> AsyncIterator[Upload]:
        """All the parts. Their files are gone when the block ends.

        On a full disk, an upload that is `to_store` is refused at once, and any other is held in memory.
        """
        upload = Upload(self._store, call.limits, None if to_store else self._new_spare)
        try:
            async for part in parts:
                await self._add(upload, part, call.limits)
            if not upload.size:
                raise InvalidArgument("there is no data: the table is empty", "content")
            yield upload
        except ResourceExhausted as error:
            if (
                error.field == "upload_bytes"
                and upload.size <= upload.limits.upload_bytes < call.limits.upload_bytes
            ):
                raise disk_full() from error  # it unpacks to more than memory may hold
            raise
        finally:
            self._held_bytes.own -= upload.size
            if upload.size <= _INLINE_BYTES:
                upload.remove()
            else:
                await self._threads.compute(upload.remove)

    async def _add(self, upload: Upload, part: UploadPart, limits: Limits) -> None:
        if isinstance(part, bytes):
            content = part
            add = upload.add_chunk
        else:
            content = part.SerializeToString()
            add = upload.add_rows
        upload.size += len(content)
        self._held_bytes.own += len(content)
        self._check_limits(upload.size, limits)
        fits_in_memory = self._held_bytes.total <= SPARE_BYTES
        if upload.size <= _INLINE_BYTES:
            add(content, fits_in_memory)
        else:
            await self._threads.compute(add, content, fits_in_memory)
            await self._throttle.pause_after(len(content), upload.size)

    def _check_limits(self, size: int, limits: Limits) -> None:
        limits.check("upload_bytes", size, "bytes in the upload")
        most = limits.scratch_bytes or _FULL_UPLOADS_AT_ONCE * limits.upload_bytes
        if self._held_bytes.total > most:
            limit = f"{most:,} bytes, which is the limit ({flag_of('scratch_bytes')})"
            raise ResourceExhausted(f"the uploads under way hold more than {limit}; try again later")
