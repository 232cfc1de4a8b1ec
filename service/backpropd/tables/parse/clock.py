"""The local clock of a date column, which is known from the UTC offsets that its training table had.

Daily cycles follow the clock on the wall, so a column that was written with offsets is held on that clock.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.text import quoted
from backprop.wire import NO_ZONE, Array
from backpropd.tables.parse.dates import UNKNOWN_ZONE

Spans = Sequence[pb.OffsetSpan]
UNSETTLED_TIME_ZONE = "unsettled_time_zone"

_DAY = 86_400
_YEAR = 31_556_952
_SUMMER_TIME = 3600
_MAX_GAP = 62 * _DAY  # a longer pause in the rows might hide a whole summer
_MARGIN = 8 * _DAY  # summer time begins and ends on a Sunday, whose date moves by up to a week
_YEARS_AHEAD = 30
_MAX_SPANS = 1000
_MAX_HELD_KEYS = 10_000

# An offset and a time are packed into one integer key, which sorts by the offset first.
_TIME_BITS = 42
_TIME_ZERO = 2 ** (_TIME_BITS - 1)
_BUCKET_BITS = 21  # 24 days, which is under _MAX_GAP


def mixes_zones(spans: Spans) -> bool:
    """Whether the column held the times of several places, so that a time does not tell its offset."""
    return any(span.start == span.end for span in spans)


def offset_text(offset: int) -> str:
    hours, minutes = divmod(abs(offset) // 60, 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"


def clock_name(field: pb.Field) -> str:
    offsets = [offset_text(offset) for offset in sorted({span.offset for span in field.utc_offsets})]
    if not offsets:
        return "UTC or no zone"
    if mixes_zones(field.utc_offsets):
        return f"the local times of several zones, from UTC{offsets[0]} to {offsets[-1]}"
    return f"local time at UTC{' and '.join(offsets)}"


def clock_text(seconds: float) -> str:
    return str(np.datetime64(math.floor(seconds), "s"))


class _Unsettled(NamedTuple):
    instant: float
    written: int
    offset: int  # at which it was read


class ClockLog:
    """Notes the first time of a column that its clock does not settle."""

    def __init__(self) -> None:
        self.unsettled: _Unsettled | None = None

    def add(self, instant: float, offset: int) -> None:
        """Hears of each time and the offset at which it was read. Only a SpanLog needs those."""

    def add_many(self, instants: Array, offsets: Array) -> None:
        """As `add`."""

    def findings(self, field: pb.Field) -> list[pb.Finding]:
        if not self.unsettled:
            return []
        instant, written, offset = self.unsettled
        if written == UNKNOWN_ZONE:
            example = f"{clock_text(instant)}, in a zone of an unknown name,"
        else:
            example = clock_text(instant + written) + offset_text(written)
        message = (
            f"column {quoted(field.name)} was learnt in {clock_name(field)}, and training does not settle "
            f"the local time of some rows: {example} was read as {clock_text(instant + offset)}. "
            "If that is wrong, send local times without a zone"
        )
        return [pb.Finding(code=UNSETTLED_TIME_ZONE, message=message, columns=[field.name])]


class SpanLog(ClockLog):
    """Also gathers which offset held when. `spans` are those that the column starts with."""

    def __init__(self, spans: Spans) -> None:
        super().__init__()
        self._earlier = list(spans)
        self._keys: list[int] = []
        self._max_keys = _MAX_HELD_KEYS

    def add(self, instant: float, offset: int) -> None:
        self._keys.append((offset << _TIME_BITS) + _TIME_ZERO + math.floor(instant))
        if len(self._keys) > self._max_keys:
            self._keys = _thinned(np.array(self._keys))
            self._max_keys = 2 * len(self._keys) + _MAX_HELD_KEYS

    def add_many(self, instants: Array, offsets: Array) -> None:
        seconds = np.floor(instants).clip(-_TIME_ZERO, _TIME_ZERO - 1).astype(np.int64)
        self._keys += _thinned((offsets.astype(np.int64) << _TIME_BITS) + _TIME_ZERO + seconds)

    def add_spans(self, spans: Spans) -> None:
        for span in spans:
            start, end = np.clip([span.start, span.end], -_TIME_ZERO, _TIME_ZERO)
            instants = np.append(np.arange(start, end, _MAX_GAP), end - 1)
            self.add_many(instants, np.full(len(instants), span.offset))

    def complete(self, field: pb.Field) -> None:
        spans = self._spans()
        del field.utc_offsets[:]
        field.utc_offsets.extend(spans)

    def _spans(self) -> list[pb.OffsetSpan]:
        """Empty for a column in UTC. Times that contradict the earlier spans do not change them."""
        self.add_spans(self._earlier)
        keys = np.unique(np.array(self._keys, np.int64))
        offsets = keys >> _TIME_BITS
        if not offsets.any():
            return []
        times = (keys & (2**_TIME_BITS - 1)) - _TIME_ZERO
        firsts, lasts = _run_ends(np.diff(keys) > _MAX_GAP)
        runs = np.stack([times[firsts], times[lasts] + 1, offsets[firsts]], axis=1)
        runs = runs[np.argsort(runs[:, 0])]
        overlap = (runs[1:, 0] < runs[:-1, 1]).any()
        is_one_place = not overlap and np.ptp(offsets) <= _SUMMER_TIME and len(runs) <= _MAX_SPANS
        if is_one_place and not mixes_zones(self._earlier):
            return [pb.OffsetSpan(start=start, end=end, offset=own) for start, end, own in runs.tolist()]
        if self._earlier and not mixes_zones(self._earlier):
            return self._earlier
        return [pb.OffsetSpan(offset=offset) for offset in np.unique(offsets)[:_MAX_SPANS].tolist()]


def _run_ends(breaks: Array) -> tuple[Array, Array]:
    """The first and the last index of each run, given which neighbours are in different runs."""
    return np.flatnonzero(np.append(True, breaks)), np.flatnonzero(np.append(breaks, True))


def _thinned(keys: Array) -> list[int]:
    """The first and last key of each bucket, which give the same spans as all the keys."""
    if not len(keys):
        return []
    keys = np.sort(keys)
    return list(keys[np.concatenate(_run_ends(np.diff(keys >> _BUCKET_BITS) > 0))].tolist())


class Clock:
    """Puts zoned times on a column's clock. Without spans, it keeps every time as it is written.

    It never changes, so threads may share it.
    """

    def __init__(self, spans: Spans) -> None:
        self._seen = {span.offset for span in spans}
        # Step i ends at edge i. The odd steps are settled, and each even one is the gap after such a step.
        self._edges: list[int] = []
        self._offsets = [spans[0].offset if spans else 0]
        for start, end, offset in () if mixes_zones(spans) else _settled_spans(spans):
            start = max([start, *self._edges[-1:]])
            if start < end:
                self._edges += [start, end]
                self._offsets += [offset, offset]
        self._edge_array = np.array(self._edges, np.float64)

    def _offset(self, step: int, written: int) -> tuple[int, bool]:
        """The offset at which to read a time, and whether training settles it."""
        expected = self._offsets[step]
        # UTC is sent from everywhere, so it is no sign of a local time, even in London.
        is_local = written != 0 and written in self._seen
        if step % 2:
            return expected, written == expected or not is_local
        if not self._edges or written in self._seen:
            return written, is_local
        may_be_seasonal = written != 0 and all(abs(written - seen) <= _SUMMER_TIME for seen in self._seen)
        return (written if may_be_seasonal else expected), False

    def cell(self, instant: float, written: int, log: ClockLog | None) -> float:
        """The time on the clock, for seconds since 1970 in UTC that were written with that offset."""
        if written == UNKNOWN_ZONE:
            offset, is_settled = 0, False
        else:
            offset, is_settled = self._offset(bisect_right(self._edges, instant), written)
        if log and written != UNKNOWN_ZONE:
            log.add(instant, offset)
        if log and not is_settled and not log.unsettled:
            log.unsettled = _Unsettled(instant, written, offset)
        return instant + offset

    def vector(self, instants: Array, written: Array, log: ClockLog | None) -> Array:
        """As `cell`, which is asked once for each step and offset. A time with NO_ZONE stays as it is."""
        is_zoned = (written != NO_ZONE) & ~np.isnan(instants)
        if not is_zoned.all():
            values = instants.copy()
            values[is_zoned] = self.vector(instants[is_zoned], written[is_zoned], log)
            return values
        offsets = written
        if self._seen:
            steps = np.searchsorted(self._edge_array, instants, "right")
            _, rows, codes = np.unique((steps << 32) + written, return_index=True, return_inverse=True)
            pairs = zip(instants[rows].tolist(), written[rows].tolist(), strict=True)
            shifts = [round(self.cell(instant, own, log) - instant) for instant, own in pairs]
            offsets = np.array(shifts, np.int32).take(codes)
        if log:
            log.add_many(instants, offsets)
        return np.add(instants, offsets)


def _settled_spans(spans: Spans) -> Iterator[tuple[int, int, int]]:
    """The spans of training, and then those of its last year, repeated in the years to come."""
    yield from ((span.start, span.end, span.offset) for span in spans)
    last_year = [span for span in spans if span.end > spans[-1].end - _YEAR]
    for shift in range(_YEAR, _YEARS_AHEAD * _YEAR, _YEAR):
        yield from (
            (span.start + shift + _MARGIN, span.end + shift - _MARGIN, span.offset) for span in last_year
        )


def written_offsets(spans: Spans, values: Array) -> tuple[Array, Array]:
    """The offsets that times on this clock had, or NO_ZONE for those outside the spans.

    The two answers differ in the hour that repeats when summer time ends.
    """
    offsets = np.array([span.offset for span in spans], np.int32)
    earlier = np.searchsorted([span.end + span.offset for span in spans], values, "right")
    later = np.searchsorted([span.start + span.offset for span in spans], values, "right") - 1
    is_inside = earlier <= later
    return (
        np.where(is_inside, offsets.take(earlier, mode="clip"), NO_ZONE),
        np.where(is_inside, offsets.take(later, mode="clip"), NO_ZONE),
    )
