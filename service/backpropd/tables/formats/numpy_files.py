"""NumPy's .npy and .npz files."""

import math
from pathlib import Path

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backprop.wire import Array, Cells, Texts
from backpropd.config.limits import Limits
from backpropd.tables.column_names import positions
from backpropd.tables.formats.raw_table import check_size, choose_part, parsing, part_remedy
from backpropd.tables.formats.wire_rows import with_exact_integers
from backpropd.tables.parse.spelling import cell_text


def open_npy(path: Path, limits: Limits) -> Cells:
    with parsing("a NumPy array"):
        return with_exact_integers(_array_cells(np.load(path, mmap_mode="r", allow_pickle=False), limits))


def open_npz(path: Path, options: pb.ReadOptions, limits: Limits) -> Cells:
    """One array, or a matrix with named vectors beside it, as in `np.savez(path, X=X, y=y)`."""
    with parsing("NumPy arrays"), np.load(path, allow_pickle=False) as archive:
        names = archive.files
        limits.check("columns", len(names), "arrays")
        if options.sheet:
            names = [names[choose_part(names, options.sheet, "array")]]
        # Compressed arrays cannot be mapped, and are held beside the table that is made of them.
        size = sum(member.file_size for member in archive.zip.filelist)
        limits.check("upload_bytes", 2 * size, "bytes in the arrays and their copy")
        arrays = {name: archive[name] for name in names}
        count = sum(array.size for array in arrays.values())
        limits.check("upload_bytes", 2 * 4 * count, "bytes in the arrays as floats and their copy")
        if len(arrays) == 1:
            return with_exact_integers(_array_cells(arrays.popitem()[1], limits))
        wide = [array for array in arrays.values() if math.prod(array.shape[1:]) != 1]
        if len(wide) > 1 or len({array.shape[:1] for array in arrays.values()}) > 1:
            remedy = part_remedy("to read one of them", names)
            problem = f"the arrays {quoted(*names)} do not make one table"
            raise InvalidArgument(problem, "options.sheet", [remedy])
        check_size(limits, len(arrays[names[0]]), len(arrays))
        cells = _array_cells(wide[0], limits) if wide else Cells()
        vectors = [
            (name, _vector(array.ravel())) for name, array in arrays.items() if array.size == len(array)
        ]
        return with_exact_integers(Cells(cells.matrix, [*cells.columns, *vectors]))


def _array_cells(array: Array, limits: Limits) -> Cells:
    check_size(limits, len(array), len(array.dtype.names or ()) or math.prod(array.shape[1:]))
    if array.dtype.names:
        return Cells(columns=[(name, _vector(array[name].reshape(len(array)))) for name in array.dtype.names])
    matrix = np.asarray(array).reshape(len(array), math.prod(array.shape[1:]))
    limits.check("columns", matrix.shape[1], "columns")
    if matrix.dtype.kind in "fiub":
        return Cells(matrix)
    return Cells(columns=list(zip(positions(matrix.shape[1]), map(_vector, matrix.T), strict=True)))


def _vector(array: Array) -> Array | Texts:
    if array.dtype.kind in "US":
        levels, codes = np.unique(array, return_inverse=True)
        return Texts(codes.astype(np.int32), [cell_text(level) for level in levels.astype(str).tolist()])
    if array.dtype.kind not in "fiubM":
        raise InvalidArgument(f"an array of {array.dtype} holds neither numbers, dates nor text", "data")
    return np.asarray(array, "M8[us]" if array.dtype.kind == "M" else None)
