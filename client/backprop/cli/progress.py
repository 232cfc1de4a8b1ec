"""Progress on stderr: a live bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from backprop.cli.output import duration, note, size
from backprop.text import number

if TYPE_CHECKING:
    from backprop.jobs import Job

Show = Callable[[float | None, str], None]

_LOG_SECONDS = 5.0


@contextmanager
def _display(delay: float) -> Iterator[Show]:
    """Yields `show(share done, words)`. For quick work, nothing appears and Rich is not loaded."""
    is_terminal = sys.stderr.isatty()
    due = time.monotonic() + (delay if is_terminal else _LOG_SECONDS)
    bar: Any = None

    def show(share: float | None, words: str) -> None:
        nonlocal bar, due
        if time.monotonic() < due:
            return
        if not is_terminal:
            note(words)
            due = time.monotonic() + _LOG_SECONDS
            return
        bar = bar or stack.enter_context(_bar())
        bar.tasks[0].total = None if share is None else 1.0
        bar.update(0, completed=share or 0.0, description=words)

    with ExitStack() as stack:
        yield show


def _bar() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
    from rich.table import Column

    bar = Progress(
        BarColumn(16, complete_style="cyan", pulse_style="cyan", table_column=Column(min_width=16)),
        TaskProgressColumn(table_column=Column(min_width=4)),
        TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)),
        console=Console(stderr=True),
        transient=True,
        expand=True,
        redirect_stdout=False,
    )
    bar.add_task("")
    return bar


@contextmanager
def uploading() -> Iterator[Callable[[int, int | None], None]]:
    """Yields an `on_progress` for the SDK."""
    with _display(delay=0.05) as show:

        def on_progress(done: int, total: int | None) -> None:
            if done == total:
                show(None, f"the server is reading {size(done)}")
            else:
                show(
                    total and done / total,
                    f"uploading {size(done)}" + (f" of {size(total)}" if total else ""),
                )

        yield on_progress


def follow(job: "Job") -> list[Any]:
    """Show a job until it ends. Returns its epochs, thinned evenly to what a curve needs."""
    kept: list[Any] = []
    stride = 1
    with _display(delay=0.0) as show:
        for epochs in job.updates():
            kept += [epoch for epoch in epochs if (epoch.epoch - 1) % stride == 0]
            while len(kept) > 1000:
                kept, stride = kept[::2], stride * 2
            is_training = job.connected and job.state == "running"
            show(job.progress.fraction if is_training and job.progress else None, status(job))
    return kept


def status(job: "Job") -> str:
    if not job.connected:
        return "waiting for the server to come back"
    if job.state == "queued":
        return f"queued, number {job.queue_position} in line" if job.queue_position else "queued"
    if not (progress := job.progress):
        return "starting" if job.state == "running" else ""
    parts = [f"epoch {progress.epoch:,}/{progress.epochs:,}"]
    if job.state == "running":
        parts.append(f"{duration(progress.seconds_left)} left")
    scores = {progress.metric_name: progress.metric, "loss": progress.train_loss}
    scores["validation"] = progress.validation_loss
    parts += [f"{name} {number(score, 3)}" for name, score in scores.items() if score is not None]
    return " · ".join([*parts, f"{progress.rows_per_second:,.0f} rows/s"])
