"""Shared counts under labels that are known only at run time, such as a model's name.

Each process hands out the slots of its own row. A slot holds a serial number, its labels and its counts.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from operator import add, sub

from backpropd.processes.counters import SharedCounters

Labels = tuple[str, ...]

_LABEL_NUMBERS = 32  # room for 256 bytes of labels
_FIRST_COUNT = 1 + _LABEL_NUMBERS
_IDLE_SECONDS = 3600  # after so long unused, a slot may be given to other labels
_SEARCH_SECONDS = 10  # between two searches for idle slots


@dataclass(slots=True)
class _Slot:
    index: int
    counts: memoryview
    used_at: float


class LabelledCounts:
    """Only the event loop may use it. Labels are ASCII, without line breaks."""

    def __init__(self, counters: SharedCounters, name: str, slots: int, size: int) -> None:
        self._length = _FIRST_COUNT + size
        self._memory = counters.counts(name, slots * self._length)
        self._own: dict[Labels, _Slot] = {}
        self._next_search = 0.0
        self._last_read: dict[tuple[int, int], list[int]] = {}
        self._totals: dict[Labels, list[int]] = {}
        self._last_serial = 0
        # A process continues with the slots of the one that it replaces.
        for index, serial, labels, _ in self._taken(self._memory.own):
            self._own[labels] = self._slot(index, time.perf_counter())
            self._last_serial = max(self._last_serial, serial)
        self._free = sorted({*range(slots)} - {slot.index for slot in self._own.values()}, reverse=True)

    def own(self, labels: Labels, now: float) -> memoryview | None:
        """This process's counts under the labels, or None if it has no room. `now` is by `perf_counter`."""
        slot = self._own.get(labels) or self._take(labels, now)
        if slot is None:
            return None
        slot.used_at = now
        return slot.counts

    def totals(self) -> dict[Labels, list[int]]:
        """Summed over the processes. A total never falls, even if one process has reused its slot."""
        totals: dict[Labels, list[int]] = {}
        read = {}
        for process, row in enumerate(self._memory.by_process):
            for _, serial, labels, counts in self._taken(row):
                zeros = [0] * len(counts)
                growth = map(sub, counts, self._last_read.get((process, serial), zeros))
                before = totals.get(labels) or self._totals.get(labels, zeros)
                totals[labels] = list(map(add, before, growth))
                read[process, serial] = counts
        self._last_read = read
        self._totals = totals
        return totals

    def _take(self, labels: Labels, now: float) -> _Slot | None:
        if not self._free and now >= self._next_search:
            self._next_search = now + _SEARCH_SECONDS
            idle = [old for old, slot in self._own.items() if now - slot.used_at > _IDLE_SECONDS]
            self._free = [self._own.pop(old).index for old in idle]
        if not self._free:
            return None
        slot = self._own[labels] = self._slot(self._free.pop(), now)
        numbers = self._numbers(self._memory.own, slot.index)
        numbers[0] = 0  # so that a reader skips it while it changes
        content = numbers[1:].cast("B")
        content[:] = "\n".join(labels).encode().ljust(len(content), b"\0")
        self._last_serial += 1
        numbers[0] = self._last_serial
        return slot

    def _slot(self, index: int, now: float) -> _Slot:
        return _Slot(index, self._numbers(self._memory.own, index)[_FIRST_COUNT:], now)

    def _numbers(self, row: memoryview, index: int) -> memoryview:
        return row[index * self._length : (index + 1) * self._length]

    def _taken(self, row: memoryview) -> Iterator[tuple[int, int, Labels, list[int]]]:
        """The index, serial number, labels and counts of each slot that is in use."""
        for index, serial in enumerate(row[:: self._length]):
            if serial:
                numbers = self._numbers(row, index)
                text = numbers[1:_FIRST_COUNT].tobytes().rstrip(b"\0").decode()
                counts = numbers[_FIRST_COUNT:].tolist()
                if numbers[0] == serial:
                    yield index, serial, tuple(text.split("\n")), counts
