"""Reads files and typed rows into typed columns, and new rows into a model's inputs.

A table reads the same in every form that it can be saved in, or is refused with the row, the column and the
option that settles it. No row is dropped and no column retyped in silence. New rows are read by the training
schema. Parsers are imported when a file first needs them.
"""

from backpropd.tables.batch import Batch, FindingTotals
from backpropd.tables.column_names import find_column
from backpropd.tables.conform import Conformer
from backpropd.tables.frame import Frame
from backpropd.tables.read import Reading, read_cells, read_file

__all__ = [
    "Batch",
    "Conformer",
    "FindingTotals",
    "Frame",
    "Reading",
    "find_column",
    "read_cells",
    "read_file",
]
