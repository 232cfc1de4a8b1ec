"""Estimates the memory and the threads that a job needs, by which it is admitted and scheduled."""

import math
from bisect import bisect_right
from typing import NamedTuple

from backprop import v1 as pb
from backpropd.config.limits import MIB
from backpropd.model.encoders import encoder_memory
from backpropd.model.encoders.estimates import TableSize
from backpropd.model.networks.architecture import dtype_of, multiplications
from backpropd.nn.network import Network, unit_count
from backpropd.tables.frame import NUMBER_KINDS
from backpropd.training.spec import presets, searching
from backpropd.training.spec.presets import MAX_FOLDS, Shape

# Of the rows that a job has room for, most are its sample. Two blocks of other rows take the remainder.
BLOCKS_IN_SAMPLE = 4
SAMPLE_SHARE = BLOCKS_IN_SAMPLE / (BLOCKS_IN_SAMPLE + 2)
MAX_SAMPLE_ROWS = 2**20
_FEWEST_MEMORY_ROWS = 2000
_FEWEST_BATCHES = 24  # in those rows, so that even a small block has one
_COPIES = 2  # of a stored row: a fit selects its columns, and a block its rows
_PLANNING_ROW_BYTES = 100

_WORKER_BYTES = 350 * MIB
_ROW_OVERHEAD = 64  # bytes: a row's places in splits, its weight, and its hash in the record of rows
_PANEL_ROW_BYTES = 128  # a row's cell in its series, and the sorting that finds it
_THREAD_SHARE = 4_000_000  # multiplications of a forward pass that repay a thread


class MemoryEstimate(NamedTuple):
    spec: pb.TrainingSpec
    shape: Shape
    network: Network
    table: TableSize
    dataset: pb.Dataset

    def rows_within(self, limit: int) -> int:
        """The spec's `memory_rows`. It is 0 if the table fits whole, or if blocks of it would not help."""
        if not limit or self.bytes_with(0) <= limit or self.spec.order == pb.ORDER_GIVEN:
            return 0
        rows = self.dataset.row_count
        most = max(rows, self.table.all_rows - rows) - 1
        if self.spec.task != pb.TASK_REGRESSION or not _may_forecast(self.spec, self.table):
            most = min(most, math.ceil(MAX_SAMPLE_ROWS / SAMPLE_SHARE))  # only series have a use for more
        fitting = bisect_right(range(1, most + 1), limit, key=self.bytes_with)
        fewest = max(_FEWEST_MEMORY_ROWS, _FEWEST_BATCHES * (self.spec.batch_size or rows))
        return fitting if fitting >= fewest else 0

    def bytes_with(self, memory_rows: int) -> int:
        """If the job holds so many rows of each of its tables, or all if that is 0."""
        table = self.table
        if not memory_rows:
            return _memory_bytes(self.spec, self.shape, self.network, table)
        rows = self.dataset.row_count
        held = min(rows, memory_rows) + min(table.all_rows - rows, memory_rows)
        part = table._replace(
            labelled_rows=min(table.labelled_rows, memory_rows),
            all_rows=held,
            stored_bytes=table.stored_bytes * held // rows,
        )
        # A whole table is only mapped, but these rows are copies.
        copies = _COPIES * part.stored_bytes + _PLANNING_ROW_BYTES * held
        return _memory_bytes(self.spec, self.shape, self.network, part) + copies


def _memory_bytes(spec: pb.TrainingSpec, shape: Shape, network: Network, table: TableSize) -> int:
    fits = 1  # each encodes the table in its own way
    members = spec.members
    if spec.refit:
        fits += spec.folds or MAX_FOLDS
        members += spec.folds * spec.members or max(MAX_FOLDS, spec.members // 2)
    added = encoder_memory(spec, table)
    numbers = shape.inputs.numbers + added.numbers + shape.inputs.flags + shape.targets
    codes = shape.inputs.categories + added.codes
    encoded_row = numbers * dtype_of(spec).itemsize + 4 * codes
    row = fits * encoded_row + 8 * members + _ROW_OVERHEAD + _forecast_row_bytes(spec, table)
    encoders = fits * added.fit_bytes + added.job_bytes
    return _WORKER_BYTES + table.all_rows * row + encoders + members * _member_bytes(spec, network)


def useful_threads(spec: pb.TrainingSpec, rows: int, network: Network) -> int:
    """Threads synchronize after each epoch of an ensemble, and after each product of a single network."""
    each_row = multiplications(network)
    each_epoch = each_row * rows * spec.members
    if each_epoch < 3e7 or each_epoch * presets.epoch_count(spec, rows) < 2e9:
        return 1
    useful = spec.members
    if spec.members == 1:
        useful = each_row * min(spec.batch_size or rows, rows, 1024) // _THREAD_SHARE
    return max(1, min(useful, spec.threads or 16))


def _member_bytes(spec: pb.TrainingSpec, network: Network) -> int:
    # The weights, gradient, two moments and best weights, and their copies in a checkpoint and its file.
    # A search tries wider networks, and blends several.
    copies = 60 if searching.is_search(spec) else 12
    work = 5 * min(1024 * unit_count(network), 2**24)  # outputs, deltas, targets, packing and predictions
    return int((copies * network.size + work) * dtype_of(spec).itemsize)


def _forecast_row_bytes(spec: pb.TrainingSpec, table: TableSize) -> int:
    """A forecasting fit copies the number columns as float64, with one more for the time step.

    The next fit's copy is made while the last one's is still held.
    """
    if not _may_forecast(spec, table):
        return 0
    return _PANEL_ROW_BYTES + 2 * 8 * (1 + sum(column.kind in NUMBER_KINDS for column in table.columns))


def _may_forecast(spec: pb.TrainingSpec, table: TableSize) -> bool:
    """Only the rows can tell whether it will. A sorted number seldom is a time, so it is not provided for."""
    if spec.time or spec.split == pb.SPLIT_TIME:
        return True
    if spec.split or spec.layers:
        return False
    return any(column.kind == pb.COLUMN_KIND_DATE for column in table.columns)
