"""Reads some columns of a frame a few rows at a time, so that a large mapped table never becomes resident."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array, Texts
from backpropd.tables.frame import Fields, Frame, has_codes, has_numbers
from backpropd.tables.mapped import release

_CHUNK_CELLS = 2**17
_RESIDENT_BYTES = 2**25
_SCATTERED_ROWS = 512  # each may bring in 64 KiB of its neighbours


def chunks(frame: Frame, fields: Sequence[pb.Field]) -> Iterator[tuple[slice, Frame]]:
    """Consecutive rows, each run of them as a frame of these fields alone."""
    select = selector(frame, fields)
    read = 0
    step = max(16, _CHUNK_CELLS // max(1, frame.numbers.shape[1] + frame.codes.shape[1]))
    for start in range(0, frame.row_count, step):
        rows = slice(start, min(start + step, frame.row_count))
        chunk = frame.take(rows)
        yield rows, select(chunk)
        read += chunk.numbers.nbytes + chunk.codes.nbytes
        if read > _RESIDENT_BYTES:
            read = 0
            release(frame.numbers)
            release(frame.codes)


def gather(frame: Frame, fields: Sequence[pb.Field], rows: Array) -> Frame:
    """These rows, as a frame of these fields alone. It may share the other's memory."""
    is_run = len(rows) > _SCATTERED_ROWS and (np.diff(rows) == 1).all()
    if is_run and frame.numbers.nbytes + frame.codes.nbytes <= _RESIDENT_BYTES:
        return selector(frame, fields)(frame.take(slice(rows[0], rows[-1] + 1)))
    blocks = []
    for block in (frame.numbers, frame.codes):
        blocks.append(np.empty((len(rows), block.shape[1]), block.dtype))
        step = _SCATTERED_ROWS if block.nbytes > _RESIDENT_BYTES else _CHUNK_CELLS // (block.shape[1] + 1) + 1
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            blocks[-1][part] = (
                block.take(rows[part], axis=0) if block.flags.c_contiguous else block[rows[part]]
            )
            if block.nbytes > _RESIDENT_BYTES:
                release(block)
    texts = {name: Texts(own.codes[rows], own.levels) for name, own in frame.texts.items()}
    return selector(frame, fields)(Frame(frame.layout, blocks[0], blocks[1], texts))


def read_column(frame: Frame, field: pb.Field) -> Array:
    """A field's float64 numbers, or else its codes."""
    if field.name in frame.texts and not has_codes(field):
        return frame.texts[field.name].codes
    values = np.empty(frame.row_count, np.float64 if has_numbers(field) else np.int32)
    for rows, chunk in chunks(frame, [field]):
        values[rows] = (chunk.numbers if has_numbers(field) else chunk.codes)[:, 0]
    return values


def read_texts(frame: Frame, field: pb.Field) -> Texts:
    if field.name in frame.texts:
        return frame.texts[field.name]
    [stored] = [own for own in frame.fields if own.name == field.name]
    return Texts(read_column(frame, stored), stored.levels)


def selector(frame: Frame, fields: Sequence[pb.Field]) -> Callable[[Frame], Frame]:
    fields = Fields.of(fields)
    numbers = _columns(list(map(frame.number_slots.__getitem__, fields.number_slots)))
    codes = _columns(list(map(frame.code_slots.__getitem__, fields.code_slots)))
    worded = fields.worded
    # A stored table keeps a category's texts as its levels.
    levels = {field.name: field.levels for field in frame.fields if field.name in worded} if worded else {}

    def select(part: Frame) -> Frame:
        texts = {
            name: part.texts.get(name) or Texts(part.codes[:, frame.code_slots[name]], levels[name])
            for name in worded
        }
        return Frame(fields, np.asarray(part.numbers)[:, numbers], np.asarray(part.codes)[:, codes], texts)

    return select


def _columns(slots: list[int]) -> slice | Array:
    start = slots[0] if slots else 0
    adjacent = slots == list(range(start, start + len(slots)))
    return slice(start, start + len(slots)) if adjacent else np.array(slots)
