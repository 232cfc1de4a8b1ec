"""Holds a table that arrives in parts until all of it is here."""

import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from backprop import v1 as pb
from backprop.errors import InvalidArgument, ResourceExhausted
from backprop.wire import Cells
from backpropd.config.limits import MIB, Limits, flag_of
from backpropd.config.pace import pace
from backpropd.core.board import Board
from backpropd.core.courtesy import Courtesy
from backpropd.core.decoding import cells_of
from backpropd.core.threads import Threads
from backpropd.store import Store
from backpropd.store.disk import Disk

Part = bytes | pb.Rows

_ROWS_IN_MEMORY = 256 * MIB  # of all uploads together
_QUICK_WRITE = MIB // 4
_FULL_UPLOADS_AT_ONCE = 4
_MOST_GROWTH = 8  # of ordinary rows, when they are decoded


def mixed_forms() -> InvalidArgument:
    return InvalidArgument("send either the chunks of a file or rows, not both", "content")


class Upload:
    """Either a file, or rows."""

    def __init__(self, folder: Path, disk: Disk, limits: Limits) -> None:
        self.size = 0
        self.file: Path | None = None
        self.scratch = folder / "scratch"
        self.scratch.mkdir()
        self.folder = folder
        self._disk, self._limits = disk, limits
        self._rows: list[bytes | Path] = []  # as they were sent, since parsed rows can be far larger

    def add(self, content: bytes, *, is_rows: bool, may_stay_in_memory: bool) -> None:
        if self.file if is_rows else self._rows:
            raise mixed_forms()
        if self.size > _QUICK_WRITE and not (is_rows and may_stay_in_memory):
            self._disk.require_room(len(content))  # before it takes the last of it from running jobs
        if not is_rows:
            self.file = self.folder / "upload"
            with self.file.open("ab") as file:
                file.write(content)
        elif may_stay_in_memory:
            self._rows.append(content)
        else:
            spilled = self.folder / f"rows-{len(self._rows)}"
            spilled.write_bytes(content)
            self._rows.append(spilled)

    def cells(self, *, again: bool = False) -> Iterator[Cells]:
        """The rows. Unless they are wanted again, each part is let go as it is read."""
        parts = self._rows[::-1]
        if not again:
            self._rows.clear()
        while parts:
            part = parts.pop()
            content = part.read_bytes() if isinstance(part, Path) else part
            pace(len(content) * _MOST_GROWTH)
            yield cells_of(pb.Rows.FromString(content), self._limits)


class Uploads:
    def __init__(
        self, store: Store, threads: Threads, limits: Limits, board: Board, courtesy: Courtesy
    ) -> None:
        self._courtesy = courtesy
        self._scratch, self._disk = store.scratch, store.disk
        self._threads = threads
        self._limits = limits
        self._held_bytes = board.amount("bytes of uploads")

    @asynccontextmanager
    async def receive(self, parts: AsyncIterator[Part]) -> AsyncIterator[Upload]:
        """All the parts. Whatever they put on disk is gone when the block ends."""
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        size = 0
        try:
            upload = Upload(folder, self._disk, self._limits)
            async for part in parts:
                content = part if isinstance(part, bytes) else part.SerializeToString()
                upload.size = size = size + len(content)
                self._held_bytes.own += len(content)
                add = partial(
                    upload.add,
                    content,
                    is_rows=content is not part,
                    may_stay_in_memory=self._held_bytes.total <= _ROWS_IN_MEMORY,
                )
                self._check(size)
                if size <= _QUICK_WRITE:
                    add()
                else:
                    await self._threads.compute(add)
                    await self._courtesy.pause_after(len(content), size)
            if not size:
                raise InvalidArgument("there is no data: the table is empty", "content")
            yield upload
        finally:
            self._held_bytes.own -= size
            if size <= _QUICK_WRITE:
                shutil.rmtree(folder, ignore_errors=True)
            else:
                await self._threads.compute(shutil.rmtree, folder, ignore_errors=True)

    def _check(self, size: int) -> None:
        self._limits.check("upload_bytes", size, "bytes in the upload")
        room = self._limits.scratch_bytes or _FULL_UPLOADS_AT_ONCE * self._limits.upload_bytes
        if self._held_bytes.total > room:
            limit = f"{room:,} bytes, which is the limit ({flag_of('scratch_bytes')})"
            raise ResourceExhausted(f"the uploads under way hold more than {limit}; try again later")
