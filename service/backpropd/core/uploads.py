"""Holds a table that arrives in parts until all of it is here."""

import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path

from backprop import v1 as pb
from backprop.errors import InvalidArgument, ResourceExhausted
from backprop.wire import Cells, decode_rows
from backpropd.config.limits import MIB, Limits, flag_of
from backpropd.core.threads import Threads

Part = bytes | pb.Rows

_ROWS_IN_MEMORY = 256 * MIB
_QUICK_WRITE = MIB // 4
_FULL_UPLOADS_AT_ONCE = 4


def mixed_forms() -> InvalidArgument:
    return InvalidArgument("send either the chunks of a file or rows, not both", "content")


class Upload:
    """Either a file, or rows."""

    def __init__(self, folder: Path) -> None:
        self.size = 0
        self.file: Path | None = None
        self.scratch = folder / "scratch"
        self.scratch.mkdir()
        self._folder = folder
        self._rows: list[pb.Rows | Path] = []

    def add(self, part: Part) -> None:
        if self._rows if isinstance(part, bytes) else self.file:
            raise mixed_forms()
        if isinstance(part, bytes):
            self.file = self._folder / "upload"
            with self.file.open("ab") as file:
                file.write(part)
        elif self.size <= _ROWS_IN_MEMORY:
            self._rows.append(part)
        else:
            spilled = self._folder / f"rows-{len(self._rows)}"
            spilled.write_bytes(part.SerializeToString())
            self._rows.append(spilled)

    def cells(self) -> Iterator[Cells]:
        """The rows, once: each part is let go as it is read."""
        self._rows.reverse()
        while self._rows:
            rows = self._rows.pop()
            yield decode_rows(pb.Rows.FromString(rows.read_bytes()) if isinstance(rows, Path) else rows)


class Uploads:
    def __init__(self, scratch: Path, threads: Threads, limits: Limits) -> None:
        self._scratch = scratch
        self._threads = threads
        self._limits = limits
        self._held_bytes = 0

    @asynccontextmanager
    async def receive(self, parts: AsyncIterator[Part]) -> AsyncIterator[Upload]:
        """All the parts. Whatever they put on disk is gone when the block ends."""
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        size = 0
        try:
            upload = Upload(folder)
            async for part in parts:
                added = len(part) if isinstance(part, bytes) else part.ByteSize()
                upload.size = size = size + added
                self._held_bytes += added
                self._check(size)
                if size <= _QUICK_WRITE:
                    upload.add(part)
                else:
                    await self._threads.compute(upload.add, part)
            if not size:
                raise InvalidArgument("there is no data: the table is empty", "content")
            yield upload
        finally:
            self._held_bytes -= size
            if size <= _QUICK_WRITE:
                shutil.rmtree(folder, ignore_errors=True)
            else:
                await self._threads.compute(shutil.rmtree, folder, ignore_errors=True)

    def _check(self, size: int) -> None:
        self._limits.check("upload_bytes", size, "bytes in the upload")
        if self._held_bytes > _FULL_UPLOADS_AT_ONCE * self._limits.upload_bytes:
            limit = f"{_FULL_UPLOADS_AT_ONCE} times {flag_of('upload_bytes')}"
            raise ResourceExhausted(f"the uploads under way hold more than {limit}; try again later")
