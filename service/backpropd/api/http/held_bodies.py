"""Bounds the large request bodies that all of a server's processes hold. The longest silent make room."""

import time
from typing import Protocol

from backpropd.config.limits import FULL_MESSAGES_AT_ONCE, Limits
from backpropd.core.board import Board

_SILENT_SECONDS = 0.1


class Holder(Protocol):
    heard_at: float

    @property
    def is_unfinished(self) -> bool: ...

    def make_room(self) -> None:
        """Refuse its request, and let go of the body."""


class HeldBodies:
    def __init__(self, board: Board, limits: Limits) -> None:
        self._room = FULL_MESSAGES_AT_ONCE * limits.message_bytes
        self._held, self._silent = board.amount("bytes of bodies"), board.amount("bytes of silent bodies")
        self._sizes: dict[Holder, int] = {}

    def hold(self, holder: Holder, size: int) -> None:
        self._held.own += size - self._sizes.get(holder, 0)
        self._sizes[holder] = size
        silent_elsewhere = self._silent.total - self._silent.own  # those go at their process's next look
        others = [other for other in self._unfinished() if other is not holder]
        self._refuse_until([*others, holder], self._room + silent_elsewhere)

    def let_go(self, holder: Holder) -> None:
        if holder in self._sizes:
            self._held.own -= self._sizes.pop(holder)

    def look_for_silence(self) -> None:
        since = time.monotonic() - _SILENT_SECONDS
        silent = [holder for holder in self._unfinished() if holder.heard_at < since]
        self._refuse_until(silent, self._room)
        self._silent.own = sum(self._sizes.get(holder, 0) for holder in silent)

    def _unfinished(self) -> list[Holder]:
        return sorted((each for each in self._sizes if each.is_unfinished), key=lambda each: each.heard_at)

    def _refuse_until(self, holders: list[Holder], room: int) -> None:
        for holder in holders:
            if self._held.total <= room:
                return
            holder.make_room()
