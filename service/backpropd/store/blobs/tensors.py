"""The file format of datasets, checkpoints and models: safetensors, with a format number and a checksum."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import orjson
import safetensors.numpy
import xxhash

from backprop.errors import DataLoss, FailedPrecondition
from backprop.wire import Array
from backpropd.tables.mapped import mapped_array, release

Tensors = dict[str, Array]

FORMAT = 3  # Increment it whenever an earlier release would misread a new file, or ignore part of it.
_CHUNK = 16 * 2**20
_DTYPES = {"BOOL": "?"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}"
    for kind in "FIU"
    for size in (1, 2, 4, 8)
    if (kind, size) != ("F", 1)
}


def write_tensors(path: Path, tensors: Mapping[str, Array], kind: str) -> None:
    tensors = {name: np.require(tensor, requirements="C") for name, tensor in tensors.items()}
    header = {"kind": kind, "format": str(FORMAT), "checksum": checksum(tensors)}
    try:
        safetensors.numpy.save_file(tensors, path, header)
    except safetensors.SafetensorError as error:
        if code := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1]))) from error
        raise


def read_tensors(path: Path, kind: str, *, mapped: bool = False) -> Tensors:
    """Raises DataLoss if the file is damaged. With `mapped`, large tensors are memory-mapped, not loaded."""
    try:
        with safetensors.safe_open(path, "numpy") as file:  # checks that the header fits the file
            header = file.metadata() or {}
        if int(header["format"]) > FORMAT:
            problem = f"the {kind} is in format {header['format']:.9}, and this release reads up to {FORMAT}"
            raise FailedPrecondition(f"{problem}: upgrade backpropd")
        tensors = _load(path, mapped)
        if header["kind"] == kind and header["checksum"] == checksum(tensors):
            return tensors
    except (safetensors.SafetensorError, FileNotFoundError, KeyError, ValueError) as error:
        raise DataLoss(f"the {kind}'s file is missing or damaged") from error
    raise DataLoss(f"the {kind}'s file is damaged: its checksum does not match")


def _load(path: Path, mapped: bool) -> Tensors:
    """Replaces safetensors' loader, which copies every tensor, because a table may not fit in memory."""
    with path.open("rb") as file:
        start = 8 + int.from_bytes(file.read(8), "little")
        entries = orjson.loads(file.read(start - 8))
        del entries["__metadata__"]
        tensors: Tensors = {}
        for name, entry in entries.items():
            dtype = np.dtype(_DTYPES[entry["dtype"]])
            shape = tuple(entry["shape"])
            begin, end = entry["data_offsets"]
            if mapped and end - begin > _CHUNK:
                tensors[name] = mapped_array(path, dtype, shape, start + begin)
            else:
                tensors[name] = np.empty(shape, dtype)
                file.seek(start + begin)
                file.readinto(tensors[name].reshape(-1).view(np.uint8).data)
    return tensors


def checksum(tensors: Mapping[str, Array]) -> str:
    digest = xxhash.xxh3_128()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}:{tensor.dtype.str}:{tensor.shape}".encode())
        raw = np.ascontiguousarray(tensor).reshape(-1).view(np.uint8)
        for start in range(0, len(raw), _CHUNK):
            digest.update(raw[start : start + _CHUNK].data)
            release(tensor)
    return digest.hexdigest()
