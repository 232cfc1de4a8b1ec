"""A model's prediction log: its outcomes, its live scores, and its rows as a table."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Any, Unpack, overload

from google.protobuf.timestamp_pb2 import Timestamp

from backprop import v1 as pb
from backprop.calls.link import Reply
from backprop.calls.modes import Mode, Remote, operation
from backprop.data.sources import Data, OnProgress, messages, source_of
from backprop.datasets import Dataset
from backprop.downloads import format_of, save
from backprop.errors import InvalidArgument
from backprop.keywords import FileOptions, seconds
from backprop.options import as_seconds, build, check_names, read_options
from backprop.resource import Name, new_request_id
from backprop.views import Finding, Metrics, View

Moment = datetime | date | timedelta | str  # a duration means so long ago


class Log(View):
    model: str
    enabled: bool
    key: list[str]
    keep: float
    row_count: int
    outcome_count: int
    size_bytes: int
    dropped: dict[str, int]
    findings: list[Finding]


class AddedOutcomes(View):
    key_count: int
    matched_count: int
    unmatched_count: int
    findings: list[Finding]


class Forgotten(View):
    row_count: int
    outcome_count: int
    datasets: list[str]


class LiveScore(View):
    version: str
    start: datetime
    row_count: int
    logged_row_count: int
    outcome_share: float
    metrics: Metrics | None
    standard_error: Metrics | None
    baseline: Metrics | None
    reported: Metrics | None
    fallen: str


class LiveScores(View, Sequence[LiveScore]):
    """A sequence of the scores of each version and period, oldest first."""

    scores: list[LiveScore]
    recent: list[LiveScore]
    findings: list[Finding]
    serving: list[str]

    def __len__(self) -> int:
        return len(self._message.scores)

    def __iter__(self) -> Iterator[LiveScore]:
        return iter(self.scores)

    @overload
    def __getitem__(self, index: int) -> LiveScore: ...

    @overload
    def __getitem__(self, index: slice) -> list[LiveScore]: ...

    def __getitem__(self, index: int | slice) -> LiveScore | list[LiveScore]:
        return self.scores[index]


class Logs(Remote[Mode]):
    """`enable`, `disable` and `forget` need the role `admin`, and the others `train`."""

    @operation
    async def enable(
        self, model: Name, key: str | Sequence[str] | None = None, keep: float | str | timedelta | None = None
    ) -> Log:
        """Log the model's predictions under `key`, one or more columns that callers send with each row.

        Rows are kept for `keep`, which is "90d" for a new log. What is not given stays as it is.
        """
        kept = None if keep is None else as_seconds(keep, "keep")
        return Log(await self._link.call(build(pb.EnableLogRequest, model=model, key=key, keep=kept), pb.Log))

    @operation
    async def disable(self, model: Name, *, delete: bool = False) -> Log:
        """Stop logging. The rows stay until they expire, unless told to `delete` them."""
        return Log(await self._link.call(build(pb.DisableLogRequest, model=model, delete=delete), pb.Log))

    @operation
    async def get(self, model: Name) -> Log:
        """Its settings, what it holds, and how many rows it has had to drop."""
        return Log(await self._link.call(build(pb.GetLogRequest, model=model), pb.Log))

    @operation
    async def outcomes(
        self,
        model: Name,
        data: Data,
        *,
        on_progress: OnProgress | None = None,
        **options: Unpack[FileOptions],
    ) -> AddedOutcomes:
        """Send a table of keys and true targets. Each belongs to the first prediction for its key."""
        first = build(pb.AddOutcomesRequest, model=model, request_id=new_request_id())
        return AddedOutcomes(await self._send(first, data, pb.AddOutcomesResponse, on_progress, options))

    @operation
    async def forget(self, model: Name, keys: Data, **options: Unpack[FileOptions]) -> Forgotten:
        """Remove these keys' predictions and outcomes for good.

        `keys` is a list, with a tuple for each key of several columns, or a table of the key's columns.
        """
        if _is_list_of_keys(keys):
            log = await self._link.call(build(pb.GetLogRequest, model=model), pb.Log)
            keys = [_as_record(key, log.key) for key in keys]
            if not keys:
                return Forgotten(pb.ForgetKeysResponse())
        first = build(pb.ForgetKeysRequest, model=model)
        return Forgotten(await self._send(first, keys, pb.ForgetKeysResponse, None, options))

    @operation
    async def scores(self, model: Name, period: str = "week") -> LiveScores:
        """How right each version was in each "day", "week" or "month", beside the score that it reported."""
        request = build(pb.GetLiveScoresRequest, model=model, period=period)
        return LiveScores(await self._wait_for(request, pb.LiveScores))

    @operation
    async def dataset(
        self,
        model: Name,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        **options: Unpack[FileOptions],
    ) -> Dataset[Mode]:
        """Store the logged rows that have an outcome, to evaluate, compare, measure drift or train on.

        `since` and `until` bound the time of the predictions. A time without a zone is in UTC.
        """
        check_names(options, FileOptions)
        request = build(
            pb.CreateLogDatasetRequest,
            model=model,
            options=read_options(options),
            request_id=new_request_id(),
            **_span(since, until),
        )
        return Dataset(self._link, await self._wait_for(request, pb.Dataset))

    @operation
    async def download(
        self,
        model: Name,
        path: str | os.PathLike[str],
        *,
        since: Moment | None = None,
        until: Moment | None = None,
    ) -> Path | str:
        """Write every logged row to a .parquet file, with its time, version, answer and any outcome."""
        format_of(path, {".parquet": None})
        request = build(pb.DownloadLogRequest, model=model, **_span(since, until))
        return await save(self._link, request, pb.DownloadLogResponse, path)

    async def _wait_for(self, request: Any, reply: type[Reply]) -> Reply:
        """A large log takes longer than a unary call's deadline."""
        return await self._link.send(type(request), lambda: iter([request]), reply, True)

    async def _send(
        self,
        first: Any,
        data: Data,
        reply: type[Reply],
        on_progress: OnProgress | None,
        options: Mapping[str, Any],
    ) -> Reply:
        check_names(options, FileOptions)
        first.options.CopyFrom(read_options(options))
        source = source_of(data)
        return await self._link.send(
            type(first), lambda: messages(first, source, on_progress), reply, source.is_repeatable
        )


def _is_list_of_keys(keys: Data) -> bool:
    return isinstance(keys, list | tuple | set | frozenset | range) or len(getattr(keys, "shape", ())) == 1


def _as_record(key: Any, columns: Sequence[str]) -> Mapping[str, Any]:
    if isinstance(key, Mapping):
        return key
    cells = list(key) if isinstance(key, Iterable) and not isinstance(key, str) else [key]
    if len(cells) != len(columns):
        raise InvalidArgument(f"a key has a value for each of {', '.join(columns)}, unlike {key!r}", "keys")
    return dict(zip(columns, cells, strict=True))


def _span(since: Moment | None, until: Moment | None) -> dict[str, Timestamp]:
    given = {"since": since, "until": until}
    return {name: _timestamp(moment, name) for name, moment in given.items() if moment is not None}


def _timestamp(moment: Moment, field: str) -> Timestamp:
    if isinstance(moment, str):
        moment = _parsed(moment, field)
    if isinstance(moment, timedelta):
        moment = datetime.now(UTC) - moment
    if not isinstance(moment, date):
        raise InvalidArgument(f"{field} must be a date, a time or a duration, not {moment!r}", field)
    stamp = Timestamp()
    stamp.FromDatetime(moment if isinstance(moment, datetime) else datetime.combine(moment, time()))
    return stamp


def _parsed(text: str, field: str) -> datetime | timedelta:
    try:
        return timedelta(seconds=seconds(text)) if text[-1:] in "wdhmns" else datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise InvalidArgument(f"{field} must be like 2024-07-01 or 30d, not {text!r}", field) from None
