"""Chooses the version that answers a prediction call: the alias's own, or its canary."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from random import random
from typing import TypeVar

import xxhash

from backprop import v1 as pb
from backprop.errors import BackpropError
from backprop.wire import Cells
from backpropd.core.cache import LoadedVersion, ModelCache
from backpropd.core.context import RequestContext
from backpropd.core.decoding import BRIEF_BYTES, INLINE_BYTES, cells_of
from backpropd.processes.threads import Threads
from backpropd.store.models.versions import ResolvedVersion, Route
from backpropd.tables.parse.pieces import sliced
from backpropd.tables.written import key_texts

T = TypeVar("T")


def draw(route: Route, key: str = "") -> ResolvedVersion:
    """A key always draws the same, in every process and release, and stays with a canary whose share grows.

    The canary's name is in the hash, so that it is not the same keys that try every new version.
    """
    if route.canary is None:
        return route.version
    if key:
        point = xxhash.xxh3_64_intdigest(f"{route.canary.name} {key}".encode(errors="surrogatepass")) / 2**64
    else:
        point = random()
    return route.canary if point < route.share else route.version


class VersionChooser:
    """A reply names one version, so a call of several rows goes by the key of its first.

    A call with a key is decoded twice while a canary runs, since its reading depends on the version.
    """

    def __init__(self, cache: ModelCache, threads: Threads) -> None:
        self._cache = cache
        self._threads = threads

    async def choose(
        self, call: RequestContext, reference: str, text_bytes: int, read: Callable[[pb.Signature], Cells]
    ) -> LoadedVersion:
        """`read` decodes the call's rows, which hold about so much text."""
        route = await self._cache.route(call, reference)
        key = ""
        if _goes_by_key(route):
            own = await self._cache.load(None, route.version)
            key = await self._decoding(text_bytes, lambda: _first_key(own, lambda: read(own.model.signature)))
        return await self._cache.load(call, draw(route, key))

    async def choose_for_rows(self, call: RequestContext, reference: str, rows: pb.Rows) -> LoadedVersion:
        route = await self._cache.route(call, reference)
        key = (await self._keys(call, route, {0: rows}))[0] if _goes_by_key(route) else ""
        return await self._cache.load(call, draw(route, key))

    async def choose_each(
        self, call: RequestContext, reference: str, requests: Mapping[int, pb.PredictRequest]
    ) -> dict[ResolvedVersion, set[int]]:
        """For independent requests by their indexes: each version that answers some, and which."""
        route = await self._cache.route(call, reference)
        if route.canary is None:
            return {route.version: set(requests)}
        keys = {}
        if _goes_by_key(route):
            keys = await self._keys(call, route, {index: each.rows for index, each in requests.items()})
        chosen: defaultdict[ResolvedVersion, set[int]] = defaultdict(set)
        for index in requests:
            chosen[draw(route, keys.get(index, ""))].add(index)
        return chosen

    def load(self, call: RequestContext, version: ResolvedVersion) -> Awaitable[LoadedVersion]:
        return self._cache.load(call, version)

    async def _keys(
        self, call: RequestContext, route: Route, tables: Mapping[int, pb.Rows]
    ) -> dict[int, str]:
        own = await self._cache.load(None, route.version)

        def read_keys() -> dict[int, str]:
            return {
                index: _first_key(own, partial(cells_of, rows, call.limits)) for index, rows in tables.items()
            }

        return await self._decoding(sum(rows.ByteSize() for rows in tables.values()), read_keys)

    async def _decoding(self, text_bytes: int, work: Callable[[], T]) -> T:
        if text_bytes < INLINE_BYTES:
            return work()
        return await (self._threads.heavy if text_bytes > BRIEF_BYTES else self._threads.compute)(work)


def _goes_by_key(route: Route) -> bool:
    return route.canary is not None and route.version.log_key is not None


def _first_key(loaded: LoadedVersion, read: Callable[[], Cells]) -> str:
    """Empty if the row has none. Rows that cannot be read are refused by the version that gets them."""
    assert loaded.written
    try:
        matrix, columns, records, _ = read()
        if columns:
            written = loaded.written.of_pieces({name: sliced(piece, 0, 1) for name, piece in columns})
        else:
            written = loaded.written.of_cells(Cells(None if matrix is None else matrix[:1], (), records[:1]))
    except (BackpropError, RecursionError):
        return ""
    return key_texts(written.get(name) or [""] for name in loaded.log_key)[0]
