"""Resolves references and keeps their models loaded. A reference is stale only while the database is down."""

import asyncio
import math
import time
from collections import OrderedDict
from collections.abc import Awaitable
from typing import NamedTuple

from backprop import v1 as pb
from backprop.errors import Unavailable
from backpropd.core.context import RequestContext
from backpropd.model import Model
from backpropd.model.decisions import Decisions
from backpropd.model.signature import Target, targets_of
from backpropd.processes.threads import Threads
from backpropd.store import Scope, Store
from backpropd.store.models.logs import key_columns
from backpropd.store.models.versions import ResolvedVersion, Route
from backpropd.tables import Conformer
from backpropd.tables.frame import has_texts
from backpropd.tables.written import WrittenColumns

_MAX_NAMES = 10_000
_LOOKUP_TIMEOUT_SECONDS = 2
_OVERHEAD_BYTES = 64 * 1024  # a loaded model's Python objects
_BYTES_PER_SIGNATURE_BYTE = 20  # categories become dictionaries of Python strings


class LoadedVersion(NamedTuple):
    version: str
    model: Model
    conformer: Conformer
    targets: list[Target]
    multiplications: int  # for one row
    size: int
    decisions: Decisions
    input_count: int
    has_texts: bool
    row_numbers: int  # how many numbers a row's plain answer has
    blank_prediction: bytes  # a serialized Prediction with the fields that all its replies share
    project: str
    log_key: tuple[str, ...] = ()  # the key's columns, while the model's predictions are logged
    written: WrittenColumns | None = None  # what the log keeps beside the inputs

    def with_log_key(self, key: tuple[str, ...]) -> "LoadedVersion":
        if not key:
            return self._replace(log_key=(), written=None)
        signature = self.model.signature
        unused = [
            field.name
            for field in signature.unused
            if field.kind != pb.COLUMN_KIND_DROPPED and field.name not in self.model.spec.drop
        ]
        return self._replace(log_key=key, written=WrittenColumns([*key, *unused], signature))


ProjectReference = tuple[str, str]  # a project, and a reference to one of its versions


class Resolver:
    def __init__(self, store: Store, threads: Threads) -> None:
        self._store = store
        self._threads = threads
        self._known: dict[ProjectReference, tuple[int | None, Route]] = {}
        self._marker: int | None = None
        self._marker_read_at = -math.inf
        self._next_lookups: dict[ProjectReference, asyncio.Task[Route]] = {}
        self._running_lookups: dict[ProjectReference, asyncio.Task[Route]] = {}

    async def resolve(self, call: RequestContext, reference: str) -> Route:
        key = call.project, reference
        known = self._known.get(key)
        if known and (marker := self._change_marker(call.began)) is not None:
            if marker == known[0]:
                return known[1]
            # Running jobs commit several times a second. A hop to a thread after each would raise the p99.
            if resolved := self._store.within(call.scope).models.route_nonblocking(reference):
                self._known[key] = marker, resolved
                return resolved
        # A query that is already under way may be too old for this caller, so callers share the next one.
        if key not in self._next_lookups:
            self._next_lookups[key] = asyncio.create_task(self._look_up(key))
        lookup = self._next_lookups[key]
        if known and not (await asyncio.wait([lookup], timeout=_LOOKUP_TIMEOUT_SECONDS))[0]:
            return known[1]  # a database that does not answer counts as down
        return await asyncio.shield(lookup)

    def _change_marker(self, as_of: float) -> int | None:
        """One reading serves all the calls that began before it was taken."""
        if self._marker_read_at <= as_of:
            self._marker_read_at = time.perf_counter()
            self._marker = self._store.database.change_marker()
        return self._marker

    async def _look_up(self, key: ProjectReference) -> Route:
        project, reference = key
        models = self._store.within(Scope(project)).models
        if earlier := self._running_lookups.get(key):
            await asyncio.wait([earlier])
        self._running_lookups[key] = self._next_lookups.pop(key)
        try:
            marker = self._store.database.change_marker()
            resolved = await self._threads.lookup(models.route, reference)
        except Unavailable:
            # Nothing can be promoted while the database is down, so the last known version is served.
            if key not in self._known:
                raise
            return self._known[key][1]
        except Exception:
            self._known.pop(key, None)
            raise
        finally:
            del self._running_lookups[key]
        if len(self._known) >= _MAX_NAMES:
            self._known.clear()
        self._known[key] = marker, resolved
        return resolved


class ModelCache:
    """An LRU cache, bounded by memory. A model that fails to load is tried again by the next call."""

    def __init__(self, store: Store, threads: Threads, most_bytes: int) -> None:
        self._store = store
        self._resolver = Resolver(store, threads)
        self._threads = threads
        self._free_bytes = most_bytes
        self._loaded: OrderedDict[str, LoadedVersion] = OrderedDict()
        self._loading: dict[str, asyncio.Task[LoadedVersion]] = {}

    async def get(self, call: RequestContext, reference: str) -> LoadedVersion:
        """The version that the reference means, which is never its canary."""
        return await self.load(call, (await self.route(call, reference)).version)

    def route(self, call: RequestContext, reference: str) -> Awaitable[Route]:
        return self._resolver.resolve(call, reference)

    async def load(self, call: RequestContext | None, version: ResolvedVersion) -> LoadedVersion:
        """`call` is then counted under this version in the metrics."""
        if call:
            name = version.name
            call.version = name if call.version in (None, name) else ""
        if loaded := self._loaded.get(version.blob):
            self._loaded.move_to_end(version.blob)
        else:
            if version.blob not in self._loading:
                self._loading[version.blob] = asyncio.create_task(self._load_and_keep(version))
            loaded = await asyncio.shield(self._loading[version.blob])
        if loaded.log_key != (key := key_columns(version.log_key)):
            loaded = loaded.with_log_key(key)
            if version.blob in self._loaded:
                self._loaded[version.blob] = loaded
        return loaded

    async def _load_and_keep(self, version: ResolvedVersion) -> LoadedVersion:
        try:
            loaded = await self._threads.compute(self._load, version)
        finally:
            del self._loading[version.blob]
        self._free_bytes -= loaded.size
        while self._free_bytes < 0 and self._loaded:
            self._free_bytes += self._loaded.popitem(last=False)[1].size
        self._loaded[version.blob] = loaded
        return loaded

    def _load(self, version: ResolvedVersion) -> LoadedVersion:
        model = Model.from_tensors(self._store.within(Scope(version.project)).models.load(version))
        signature = model.signature
        size = model.nbytes + _OVERHEAD_BYTES + _BYTES_PER_SIGNATURE_BYTE * signature.ByteSize()
        targets = targets_of(signature)
        return LoadedVersion(
            version=version.name,
            model=model,
            conformer=Conformer(signature),
            targets=targets,
            multiplications=model.multiplications,
            size=size,
            decisions=Decisions(model),
            input_count=len(signature.inputs),
            has_texts=any(map(has_texts, signature.inputs)),
            row_numbers=sum(1 + len(target.labels) for target in targets),
            blank_prediction=pb.Prediction(
                version=version.name,
                task=signature.task,
                targets=[{"name": f.name, "kind": f.kind, "classes": f.levels} for f in signature.targets],
            ).SerializeToString(),
            project=version.project,
        )
