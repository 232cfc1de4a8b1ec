"""Pruning a project."""

import math
import time
from collections.abc import AsyncIterator, Sequence

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.config.cancellation import check_cancelled
from backpropd.core.context import RequestContext
from backpropd.processes.threads import Threads
from backpropd.store import Store
from backpropd.store.prune import Candidate

_DEFAULT_SECONDS = 90 * 24 * 3600
_REPLY_ITEMS = 100


class PruneService:
    def __init__(self, store: Store, threads: Threads) -> None:
        self._store = store
        self._threads = threads

    async def prune(self, call: RequestContext, request: pb.PruneRequest) -> AsyncIterator[pb.PruneResponse]:
        seconds = request.older_than if request.HasField("older_than") else _DEFAULT_SECONDS
        if not 0 <= seconds < math.inf:
            raise InvalidArgument(f"older_than must be 0 or more seconds, not {seconds:g}", "older_than")
        cutoff = time.time() - seconds
        pruning = self._store.within(call.scope).pruning
        candidates = await self._threads.store(pruning.plan, cutoff)
        if only := set(request.only):
            candidates = [candidate for candidate in candidates if candidate.name in only]

        def remove(batch: Sequence[Candidate]) -> pb.PruneResponse:
            reply = pb.PruneResponse()
            for candidate in batch:
                check_cancelled()
                if request.dry_run or pruning.remove(candidate, cutoff):
                    getattr(reply, candidate.kind).add(name=candidate.name, size_bytes=candidate.size_bytes)
                    reply.size_bytes += candidate.size_bytes
            return reply

        for start in range(0, len(candidates), _REPLY_ITEMS):
            yield await self._threads.store(remove, candidates[start : start + _REPLY_ITEMS])
