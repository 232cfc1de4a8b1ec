"""Progress on stderr: a live bar on a terminal, or a line every few seconds when redirected."""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from backprop.cli.output import print_stderr
from backprop.cli.results import leaderboard
from backprop.scores import LABELS, score_text
from backprop.text import counted, duration, number, size

if TYPE_CHECKING:
    from backprop.jobs import Job
    from backprop.views import Progress

_LOG_SECONDS = 5.0
_MAX_CURVE_POINTS = 1000


class _Display:
    """Shows nothing, and does not import Rich, until `delay` seconds have passed.

    It is thread-safe, because an upload calls `show` from its own thread.
    """

    def __init__(self, delay: float) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._due = time.monotonic() + (delay if self._is_terminal else _LOG_SECONDS)
        self._bar: Any = None
        self._lock = threading.Lock()

    def show(self, share_done: float | None, text: str, below: str = "") -> None:
        """`below` holds extra lines under the bar. They are shown only on a terminal."""
        with self._lock:
            if time.monotonic() < self._due:
                return
            if not self._is_terminal:
                print_stderr(text)
                self._due = time.monotonic() + _LOG_SECONDS
                return
            if self._bar is None:
                self._bar = _bar()
            self._bar.tasks[0].total = None if share_done is None else 1.0
            self._bar.update(0, completed=share_done or 0.0, description=text, below=below)
            self._bar.start()

    def close(self) -> None:
        with self._lock:
            self._due = math.inf
            if self._bar:
                self._bar.stop()


def _bar() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
    from rich.table import Column
    from rich.text import Text

    class Bar(Progress):
        def get_renderables(self) -> Iterator[Any]:
            yield from super().get_renderables()
            for below in filter(None, (task.fields.get("below") for task in self.tasks)):
                yield Text.from_ansi(below, no_wrap=True, overflow="ellipsis")

    console = Console(stderr=True)
    console.width -= 3  # Room for the terminal's "^C", which would otherwise wrap and leave the bar behind.
    bar = Bar(
        BarColumn(12, complete_style="cyan", pulse_style="cyan", table_column=Column(min_width=12)),
        TaskProgressColumn(table_column=Column(min_width=4)),
        TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)),
        console=console,
        transient=True,
        expand=True,
        redirect_stdout=False,
    )
    bar.add_task("")
    return bar


class TableProgress:
    """Callbacks for the SDK, which share one bar."""

    def __init__(self, display: _Display) -> None:
        self._display = display
        self._has_rows = False

    def on_upload(self, done: int, total: int | None) -> None:
        if self._has_rows:
            return
        if done == total:
            self._display.show(None, f"the server is reading {size(done)}")
        elif total:
            self._display.show(done / total, f"uploading {size(done)} of {size(total)}")
        else:
            self._display.show(None, f"uploading {size(done)}")

    def on_rows(self, done: int, total: int | None) -> None:
        self._has_rows = True
        self._display.show(done / total if total else None, f"predicted {counted(done, 'row')}")


@contextmanager
def scoring_progress() -> Iterator[TableProgress]:
    with closing(_Display(delay=0.05)) as display:
        yield TableProgress(display)


@contextmanager
def upload_progress() -> Iterator[Callable[[int, int | None], None]]:
    """Yields an `on_progress` for the SDK."""
    with scoring_progress() as progress:
        yield progress.on_upload


def follow(job: "Job") -> list[Any]:
    """Show a job's progress until it ends. Returns its epochs, downsampled evenly for the loss curve."""
    kept: list[Any] = []
    stride = 1
    with closing(_Display(delay=0.0)) as display:
        for epochs in job.updates():
            kept += [epoch for epoch in epochs if (epoch.epoch - 1) % stride == 0]
            while len(kept) > _MAX_CURVE_POINTS:
                kept = kept[::2]
                stride *= 2
            is_training = job.connected and job.state == "running"
            share = job.progress.fraction if is_training and job.progress else None
            display.show(share, status(job), leaderboard(job.progress.leaders if job.progress else []))
    return kept


def status(job: "Job") -> str:
    """One line on what the job is doing."""
    if not job.connected:
        return "waiting for the server to come back"
    if job.state == "queued":
        return f"queued, number {job.queue_position} in line" if job.queue_position else "queued"
    progress = job.progress
    is_running = job.state == "running"
    if progress and (progress.trials or progress.leaders):
        return _search_status(progress, is_running)
    if not progress or not progress.epochs:
        return "starting" if is_running else ""
    if progress.stage and is_running:
        return f"{progress.stage} · {duration(progress.seconds_left)} left"
    return _epoch_status(progress, is_running)


def _search_status(progress: "Progress", is_running: bool) -> str:
    parts = [counted(progress.trials, "trial")]
    if progress.stage:
        parts.append(progress.stage)
    if progress.leaders and progress.leaders[0].score is not None:
        best = progress.leaders[0]
        parts.append(f"best {LABELS.get(best.score_name, '')} {score_text(best.score_name, best.score)}")
    if is_running:
        parts.append(f"{duration(progress.seconds_left)} left")
    return " · ".join(parts)


def _epoch_status(progress: "Progress", is_running: bool) -> str:
    parts = [f"epoch {progress.epoch:,}/{progress.epochs:,}"]
    if is_running:
        parts.append(f"{duration(progress.seconds_left)} left")
    losses = [number(loss, 3) for loss in (progress.train_loss, progress.validation_loss) if loss is not None]
    if losses:
        parts.append("loss " + ", val ".join(losses))
    if progress.metric is not None:
        parts.append(f"{LABELS[progress.metric_name]} {score_text(progress.metric_name, progress.metric)}")
    rate = progress.rows_per_second
    parts.append(f"{rate / 1000:,.0f}k rows/s" if rate >= 10_000 else f"{rate:,.0f} rows/s")
    return " · ".join(parts)
