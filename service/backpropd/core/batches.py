"""Reading a call's rows as batches of a model's inputs."""

from collections.abc import Iterator, Sequence

from backprop import v1 as pb
from backprop.wire import Cells
from backpropd.config.limits import Limits
from backpropd.core.cache import LoadedVersion
from backpropd.core.uploads import Upload
from backpropd.tables import Batch
from backpropd.tables.formats.wire_rows import row_count
from backpropd.tables.report import Reporter


def conform(
    loaded: LoadedVersion, cells: Cells, limits: Limits, *, labelled: bool = False, first_row: int = 1
) -> Batch:
    """For a version with a prediction log, the batch also has the written cells that the log needs."""
    _check_records(loaded, cells, limits)
    batch = loaded.conformer.cells(cells, labelled=labelled, first_row=first_row)
    if loaded.written is None:
        return batch
    inputs, targets, kept, findings, unseen, _, _ = batch
    return Batch(inputs, targets, kept, findings, unseen, loaded.written.of_cells(cells, unseen))


def screened(loaded: LoadedVersion, cells: Cells, limits: Limits, reporter: Reporter) -> Batch | None:
    """As `conform`, without the rows that cannot be read. None if that is all of them."""
    _check_records(loaded, cells, limits)
    batch, rows = loaded.conformer.screened_cells(cells, reporter)
    if batch is None or loaded.written is None:
        return batch
    written = loaded.written.of_cells(cells, batch.unseen)
    if rows is not None:
        written = {name: [texts[row] for row in rows.tolist()] for name, texts in written.items()}
    return batch._replace(written=written)


def _check_records(loaded: LoadedVersion, cells: Cells, limits: Limits) -> None:
    if len(cells.records) > 1:  # a record may leave cells out, and each of those becomes a missing value
        size = 4 * len(cells.records) * loaded.input_count
        limits.check("message_bytes", size, "bytes in the rows once their gaps are filled")


def upload_batches(
    loaded: LoadedVersion,
    upload: Upload,
    read_options: pb.ReadOptions,
    *,
    labelled: bool = False,
    keep: Sequence[str] = (),
    keep_inputs: bool = False,
    reporter: Reporter | None = None,
) -> Iterator[Batch]:
    if upload.file:
        yield from loaded.conformer.file(
            upload.file,
            read_options,
            upload.limits,
            upload.scratch,
            labelled=labelled,
            keep=keep,
            keep_inputs=keep_inputs,
            written=loaded.written,
            reporter=reporter,
        )
        return
    first_row = 1
    for cells in upload.cells(again=True):
        yield conform(loaded, cells, upload.limits, labelled=labelled, first_row=first_row)
        first_row += row_count(cells)
