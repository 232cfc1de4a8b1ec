"""Runs a converter in a child process, whose memory, output and time the system caps.

The unpacked size of a workbook or a compressed Arrow file is unknown until it is parsed, and its library
aborts when memory runs out. A child process also holds none of our locks, and can be killed at any time.
"""

import errno
import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from backprop.errors import ResourceExhausted
from backpropd.config.cancellation import check_cancelled
from backpropd.config.limits import MIB, Limits, flag_of
from backpropd.config.machine import usable_memory
from backpropd.tables.formats import converters
from backpropd.tables.formats.raw_table import unreadable

_MIN_MEMORY = 256 * MIB  # which also holds the interpreter and the library
_MEMORY_PER_BYTE = 32  # of an uncompressed file, with room to spare
_LOW_MEMORY_ENVIRONMENT = {
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",
}


def convert(
    converter: Callable[..., Any],
    source: Path,
    target: Path,
    *details: str,
    what: str,
    limits: Limits,
    size: int | None = None,
    advice: str = "save it as CSV",
) -> Any:
    """The converter's result. `size` is the source's bytes once unpacked, where that is known."""
    extra = min(limits.upload_bytes // 2, usable_memory() // 4)
    memory = _MIN_MEMORY + (extra if size is None else min(extra, _MEMORY_PER_BYTE * size))
    check_cancelled(memory - _MIN_MEMORY)
    arguments = [converter.__name__, str(source), str(target), memory, limits.upload_bytes, *details]
    command = [sys.executable, "-P", converters.__file__, json.dumps(arguments)]
    pipe = subprocess.PIPE
    # Its own process group shields it from the Ctrl-C that drains the server.
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=pipe,
        stderr=pipe,
        env=os.environ | _LOW_MEMORY_ENVIRONMENT,
        process_group=0,
    ) as child:
        try:
            output, log = _outputs(child)
        finally:
            child.kill()
    status = child.returncode
    if status == 0:
        return json.loads(output)
    if status == converters.NO_DISK:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if status == converters.TOO_LARGE:
        limits.check("upload_bytes", limits.upload_bytes + 1, "bytes once unpacked")
    if status == converters.NO_MEMORY or (status == -signal.SIGABRT and b"alloc" in log):
        raise ResourceExhausted(
            f"reading the file takes over {memory // MIB:,} MiB of memory, which is too much for "
            f"its size, this machine or {flag_of('upload_bytes')}; {advice}",
            "upload_bytes",
        )
    if status == converters.UNREADABLE:
        raise unreadable(what, json.loads(output))
    if status < 0:
        raise unreadable(what, f"its parser was stopped: {signal.strsignal(-status)}")
    raise RuntimeError(f"the converter failed: {log.decode(errors='replace')[-2000:]}")


def _outputs(child: "subprocess.Popen[bytes]") -> tuple[bytes, bytes]:
    while True:
        check_cancelled()
        try:
            return child.communicate(timeout=0.05)
        except subprocess.TimeoutExpired:
            continue
