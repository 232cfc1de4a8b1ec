"""What callers can do with a prediction log."""

import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from backprop import v1 as pb
from backprop.errors import InvalidArgument, ResourceExhausted
from backprop.text import counted, quoted
from backpropd.core.context import RequestContext
from backpropd.core.datasets import DatasetService
from backpropd.core.log import open_log
from backpropd.core.log.metrics import CAUSES
from backpropd.core.log.recorder import LogRecorder
from backpropd.core.log.upkeep import LogUpkeep
from backpropd.core.uploads import UploadPart, Uploads, file_chunks
from backpropd.model.wording import finding
from backpropd.processes.threads import Threads
from backpropd.store import Store
from backpropd.store.models.logs import Logs
from backpropd.tables.parse.spelling import clean, loose

if TYPE_CHECKING:
    from backpropd.core.log.model_log import ModelLog

T = TypeVar("T")

_MAX_KEY_COLUMNS = 8
_LONGEST_NAME = 1000
_LONGEST_KEEP = 100 * 365 * 86_400


class LogService:
    def __init__(
        self,
        store: Store,
        recorder: LogRecorder,
        upkeep: LogUpkeep,
        uploads: Uploads,
        datasets: DatasetService,
        threads: Threads,
    ) -> None:
        self._store = store
        self._recorder = recorder
        self._upkeep = upkeep
        self._uploads = uploads
        self._datasets = datasets
        self._threads = threads

    async def enable(self, call: RequestContext, request: pb.EnableLogRequest) -> pb.Log:
        if request.HasField("keep") and not 1 <= request.keep <= _LONGEST_KEEP:
            raise InvalidArgument("keep must be from a second to 100 years", "keep")
        models = self._store.within(call.scope).models
        model = await self._threads.store(models.get, request.model)
        signature = (await self._threads.store(models.get_version, model.name)).signature
        key = _checked_key(request.key, signature)
        log = await self._threads.store(self._logs(call).enable, model.name, key, request.keep)
        trained = {field.name for field in (*signature.inputs, *signature.unused)}
        if strangers := [name for name in log.key if name not in trained]:
            message = (
                f"The training table had no column {quoted(*strangers)}. Only rows that bring it are logged."
            )
            log.findings.append(finding("key_not_trained", message, strangers))
        return log

    async def disable(self, call: RequestContext, request: pb.DisableLogRequest) -> pb.Log:
        log = await self._threads.store(self._logs(call).disable, request.model, delete=request.delete)
        await self._upkeep.show_scores()
        return log

    async def get(self, call: RequestContext, model: str) -> pb.Log:
        await self._threads.store(self._logs(call).settings, model)
        await self._recorder.save_everywhere()
        log = await self._threads.store(self._logs(call).get, model)
        log.findings.extend(_about_dropped(log))
        return log

    async def add_outcomes(
        self, call: RequestContext, request: pb.AddOutcomesRequest, parts: AsyncIterator[UploadPart]
    ) -> pb.AddOutcomesResponse:
        await self._threads.store(self._logs(call).settings, request.model)  # to refuse before the upload
        async with self._uploads.receive(call, parts, to_store=True) as upload:
            return await self._work(
                call, request.model, lambda log: log.add_outcomes(upload, request), upload.size
            )

    async def forget(
        self, call: RequestContext, request: pb.ForgetKeysRequest, parts: AsyncIterator[UploadPart]
    ) -> pb.ForgetKeysResponse:
        await self._threads.store(self._logs(call).settings, request.model)
        async with self._uploads.receive(call, parts) as upload:
            return await self._work(
                call, request.model, lambda log: log.forget(upload, request.options), upload.size
            )

    async def scores(self, call: RequestContext, request: pb.GetLiveScoresRequest) -> pb.LiveScores:
        if request.period not in pb.Period.values():
            raise InvalidArgument(f"{request.period} is not a known period", "period")
        logs = self._logs(call)
        scores = await self._work(call, request.model, lambda log: log.scores(request.period))
        if request.period in (pb.PERIOD_UNSPECIFIED, pb.PERIOD_WEEK):
            with suppress(ResourceExhausted):  # on a full disk, the gauges keep their last values
                await self._threads.store(logs.save_scores, request.model, scores)
            await self._upkeep.show_scores()
        scores.findings.extend(_about_dropped(await self._threads.store(logs.get, request.model)))
        return scores

    async def saved_scores(self, call: RequestContext, model: str) -> tuple[pb.Log, pb.LiveScores]:
        """The log, and its weekly scores as they were last worked out. It reads none of the rows."""
        log = await self._threads.store(self._logs(call).get, model)
        log.findings.extend(_about_dropped(log))
        return log, await self._threads.store(self._logs(call).saved_scores, model)

    async def create_dataset(self, call: RequestContext, request: pb.CreateLogDatasetRequest) -> pb.Dataset:
        async with self._new_file(call, request.model) as file:
            version = await self._work(call, request.model, lambda log: log.write_labelled(file, request))
            upload = pb.UploadDatasetRequest(
                display_name=f"log of {request.model}",
                options=request.options,
                request_id=request.request_id,
                read_like=version,
            )
            return await self._datasets.upload(call, upload, file_chunks(file, self._threads), request.model)

    @asynccontextmanager
    async def download(self, call: RequestContext, request: pb.DownloadLogRequest) -> AsyncIterator[Path]:
        """A file that lasts until the block ends."""
        async with self._new_file(call, request.model) as file:
            await self._work(call, request.model, lambda log: log.write_whole(file, request))
            yield file

    @asynccontextmanager
    async def _new_file(self, call: RequestContext, model: str) -> AsyncIterator[Path]:
        self._store.disk.require_room((await self._threads.store(self._logs(call).get, model)).size_bytes)
        with tempfile.TemporaryDirectory(dir=self._store.scratch) as folder:
            yield Path(folder, "log.parquet")

    async def _work(
        self, call: RequestContext, model: str, work: "Callable[[ModelLog], T]", upload_bytes: int = 0
    ) -> T:
        """This server's latest rows are saved first, so that a caller finds what it has just asked."""
        size = (await self._threads.store(self._logs(call).get, model)).size_bytes + upload_bytes
        await self._recorder.save_everywhere()

        def run() -> T:
            with open_log(self._store, call.scope, model) as log:
                return work(log)

        return await self._threads.for_input(size)(run)

    def _logs(self, call: RequestContext) -> Logs:
        return self._store.within(call.scope).logs


def _checked_key(given: Sequence[str], signature: pb.Signature) -> list[str]:
    """With the training table's spelling of the columns that it has."""
    if len(given) > _MAX_KEY_COLUMNS:
        raise InvalidArgument(f"a key has at most {_MAX_KEY_COLUMNS} columns, not {len(given):,}", "key")
    names = [field.name for field in (*signature.inputs, *signature.targets, *signature.unused)]
    spellings = {loose(name): name for name in names}
    key = [name if name in names else spellings.get(loose(name), clean(name)) for name in given]
    for name in key:
        if not 0 < len(name) <= _LONGEST_NAME or key.count(name) > 1:
            raise InvalidArgument(
                f"the key's columns must have names, each once, unlike {quoted(name)}", "key"
            )
        if any(field.name == name for field in signature.targets):
            raise InvalidArgument(f"{quoted(name)} is the target, which callers do not know", "key")
    return key


def _about_dropped(log: pb.Log) -> Iterator[pb.Finding]:
    for cause, rows in sorted(log.dropped.items()):
        message = f"The log has dropped {counted(rows, 'prediction')}, because {CAUSES[cause]}."
        yield finding("predictions_dropped", message, log.key if cause == "no_key" else ())
