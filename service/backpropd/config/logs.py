"""Logging: readable on a terminal, one JSON object a line anywhere else."""

import logging
import os
import sys
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class _Stderr:
    """A log that cannot be written, as on a full disk, must not fail the call that it is about."""

    def info(self, line: str) -> None:
        with suppress(OSError):
            os.write(sys.stderr.fileno(), f"{line}\n".encode(errors="replace"))

    debug = warning = error = info


def configure(level: str) -> None:
    stamps: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        _add_request_id,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        structlog.processors.format_exc_info,
    ]
    render: list[Processor] = (
        [
            _escape_controls,
            structlog.dev.ConsoleRenderer(repr_native_str=True, sort_keys=False, pad_event_to=20),
        ]
        if sys.stderr.isatty()
        else [structlog.processors.JSONRenderer(ensure_ascii=True)]
    )
    structlog.configure(
        processors=stamps + render,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Stderr(),
        cache_logger_on_first_use=True,
    )
    libraries = logging.StreamHandler()
    formatter = structlog.stdlib.ProcessorFormatter
    libraries.setFormatter(
        formatter(foreign_pre_chain=stamps, processors=[formatter.remove_processors_meta, *render])
    )
    logging.basicConfig(handlers=[libraries], level=logging.WARNING, force=True)
    logging.captureWarnings(True)


def with_cause(error: BaseException) -> str:
    """The error with the driver's own message. This is for operators, and never shown to callers."""
    cause = str(getattr(error.__cause__, "orig", error.__cause__) or "").strip().partition("\n")[0]
    return f"{error} ({cause})" if cause else str(error)


def _add_request_id(_logger: Any, _level: str, event: EventDict) -> EventDict:
    if request := request_id.get():
        event["request"] = request
    return event


def _escape_controls(_logger: Any, _level: str, event: EventDict) -> EventDict:
    """The console renderer escapes all values but these two, and either may hold a user's text."""
    for key in ("event", "exception"):
        if key in event:
            event[key] = "\n    ".join(repr(line)[1:-1] for line in str(event[key]).splitlines())
    return event
