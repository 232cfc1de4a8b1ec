"""Chooses the rows that a job holds of a table that is too large for memory."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.heads import head_for
from backpropd.model.heads.labels import known
from backpropd.model.training_data.chunks import chunks
from backpropd.tables.frame import Frame, has_numbers
from backpropd.tables.mapped import read_rows
from backpropd.training.rest import Rest, Sample, block_count, block_of
from backpropd.training.spec.resources import BLOCKS_IN_SAMPLE, MAX_SAMPLE_ROWS, SAMPLE_SHARE

_SHARE_BESIDE_HISTORY = 0.25


def spread_sample(spec: pb.TrainingSpec, table: Frame) -> Sample | None:
    """None if the job holds every row."""
    if not 0 < spec.memory_rows < table.row_count:
        return None
    return _spread(spec, table, SAMPLE_SHARE)


def with_latest_rows(spec: pb.TrainingSpec, rest: Rest, time: str, times: Array) -> Sample:
    """A smaller sample, and as many of the latest times as then fit. `times` are the sample's real ones."""
    sample = _spread(spec, rest.table, _SHARE_BESIDE_HISTORY)
    room = spec.memory_rows - len(sample.rows) / SAMPLE_SHARE
    since = np.quantile(times, 1 - max(room, 0) / rest.table.row_count, method="higher")
    last = times.max()
    found = []
    for rows in chain([rest.in_memory], map(rest.read, range(rest.block_count))):
        own = rows.times(time)
        found.append(rows.numbers[(since < own) & (own <= last) & (rows.block.weights > 0)])
    latest = np.concatenate(found)
    extra = np.setdiff1d(latest, sample.rows)
    history = np.flatnonzero(np.isin(np.concatenate([sample.rows, extra]), latest))
    return sample._replace(extra=extra, history=history.astype(np.int32))


def validation_sample(spec: pb.TrainingSpec, table: Frame) -> Frame:
    """The whole table, unless it has more rows than the job has room for."""
    if not 0 < spec.memory_rows < table.row_count:
        return table
    return read_rows(table, block_of(0, spec.memory_rows, table.row_count, seed=0))


def _spread(spec: pb.TrainingSpec, table: Frame, share: float) -> Sample:
    count = min(MAX_SAMPLE_ROWS, round(share * spec.memory_rows))
    block_rows = count // BLOCKS_IN_SAMPLE
    blocks = block_count(block_rows, table.row_count)
    numbers = [part * blocks // BLOCKS_IN_SAMPLE for part in range(BLOCKS_IN_SAMPLE)]
    parts = [block_of(number, block_rows, table.row_count, seed=0) for number in numbers]
    rows = np.unique(np.concatenate([*parts, _needed_rows(spec, table)]))
    return Sample(rows, block_rows, extra=rows[:0])


def _needed_rows(spec: pb.TrainingSpec, table: Frame) -> Array:
    """Those that no sample may lack: one of each class, and the first and the last in any order of time."""
    timed = [
        field.name
        for field in table.fields
        if has_numbers(field) and (field.kind == pb.COLUMN_KIND_DATE or field.name == spec.time)
    ]
    fields = [field for field in table.fields if field.name in (*timed, *spec.targets, spec.weight)]
    has_classes = not head_for(spec).is_regression
    firsts: dict[tuple[str, float], int] = {}
    ends: dict[tuple[str, int], tuple[float, int]] = {}
    for run, chunk in chunks(table, fields):
        usable = _usable_rows(chunk, spec.targets, spec.weight)
        for name in spec.targets:
            classes = chunk.values(name)[usable] if has_classes else np.zeros(len(usable[:1]))
            values, places = np.unique(classes, return_index=True)
            for value, row in zip(values.tolist(), usable[places].tolist(), strict=True):
                firsts.setdefault((name, value), run.start + row)
        for name in timed:
            dated = usable[~np.isnan(chunk.values(name)[usable])]
            for sign in (1, -1) if len(dated) else ():
                times = sign * chunk.values(name)[dated]
                end = float(times.min()), run.start + int(dated[times.argmin()])
                ends[name, sign] = min(end, ends.get((name, sign), end))
    return np.array([0, table.row_count - 1, *firsts.values(), *(row for _, row in ends.values())])


def _usable_rows(chunk: Frame, targets: Sequence[str], weight: str) -> Array:
    is_usable = np.all([known(chunk.values(name)) for name in targets], axis=0)
    return np.flatnonzero(is_usable & (chunk.values(weight) > 0) if weight else is_usable)
