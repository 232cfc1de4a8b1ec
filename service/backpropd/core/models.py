"""Looking at, releasing, exporting and importing models."""

import json
import re
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError

from backprop import v1 as pb
from backprop.errors import DataLoss, InvalidArgument
from backpropd.config.names import checked
from backpropd.core.access import Role
from backpropd.core.cache import ModelCache
from backpropd.core.context import RequestContext
from backpropd.core.lineage import check_tags
from backpropd.core.uploads import Uploads
from backpropd.core.versions import publication
from backpropd.evaluation.row_record import without_record
from backpropd.model import Model
from backpropd.model.inspection.describe import describe
from backpropd.model.inspection.series_charts import SeriesCharts, without_charts
from backpropd.model.stored import as_array
from backpropd.processes.threads import Threads
from backpropd.store import Store
from backpropd.store.blobs.tensors import read_tensors, write_tensors
from backpropd.store.database.migrations.scored_on import add_scored_on
from backpropd.store.models.models import Models

_EVALUATION = "exported.evaluation"
_NOTES = "exported.findings"  # a Version with the findings, the lineage, the tags and the name
# The name of an estimator's unnamed model. A token that may fit one must also be able to delete it.
_SCRATCH_MODEL = re.compile(r"sklearn-[0-9a-f]{16}")


class ModelService:
    def __init__(self, store: Store, cache: ModelCache, uploads: Uploads, threads: Threads) -> None:
        self._store = store
        self._cache = cache
        self._uploads = uploads
        self._threads = threads

    async def get(self, call: RequestContext, name: str) -> pb.Model:
        return await self._threads.store(self._records(call).get, name)

    async def list(self, call: RequestContext, request: pb.ListModelsRequest) -> pb.ListModelsResponse:
        return await self._threads.store(self._records(call).list, request)

    async def delete(self, call: RequestContext, name: str) -> None:
        if not _SCRATCH_MODEL.fullmatch(name):
            call.caller.require(Role.ADMIN)
        await self._threads.store(self._records(call).delete, name)

    async def get_version(self, call: RequestContext, reference: str) -> pb.Version:
        version = await self._threads.store(self._records(call).get_version, reference)
        if version.lineage.requested_spec.layers:
            del version.lineage.requested_spec.layers[:]
        return version

    async def list_versions(
        self, call: RequestContext, request: pb.ListVersionsRequest
    ) -> pb.ListVersionsResponse:
        return await self._threads.store(self._records(call).list_versions, request)

    async def delete_version(self, call: RequestContext, name: str) -> None:
        await self._threads.store(self._records(call).delete_version, name)

    async def promote(self, call: RequestContext, request: pb.PromoteVersionRequest) -> pb.Model:
        return await self._threads.store(
            self._records(call).promote,
            request.name,
            request.alias,
            share=request.share if request.HasField("share") else 1.0,
            force=request.force,
            replaces=request.replaces,
        )

    async def roll_back(
        self, call: RequestContext, model: str, alias: str = "", request_id: str = ""
    ) -> pb.Model:
        return await self._threads.store(self._records(call).roll_back, model, alias, request_id)

    async def delete_alias(self, call: RequestContext, model: str, alias: str) -> pb.Model:
        return await self._threads.store(self._records(call).delete_alias, model, alias)

    async def describe(
        self, call: RequestContext, reference: str, *, neurons: bool = False, member: int = 0
    ) -> pb.Description:
        model = (await self._cache.get(call, reference)).model
        return await self._threads.compute(describe, model, call.limits, neurons=neurons, member=member)

    async def series_charts(self, call: RequestContext, reference: str) -> SeriesCharts | None:
        call.caller.require(Role.TRAIN)  # they show training rows
        return SeriesCharts.of((await self._cache.get(call, reference)).model)

    @asynccontextmanager
    async def export(
        self, call: RequestContext, reference: str, form: pb.ExportFormat
    ) -> AsyncIterator[tuple[str, Path]]:
        """The version's name, and a file that lasts until the block ends."""
        if form not in pb.ExportFormat.values():
            raise InvalidArgument(f"{form} is not a known format", "format")
        version, model, *_ = await self._cache.get(call, reference)
        record = await self._threads.store(self._records(call).get_version, version)
        write, form_name = (
            (_write_onnx, "ONNX") if form == pb.EXPORT_FORMAT_ONNX else (_write_native, "safetensors")
        )
        with tempfile.TemporaryDirectory(dir=self._store.scratch) as folder:
            await self._threads.for_input(model.nbytes)(write, record, model, Path(folder, "export"))
            await self._threads.store(self._records(call).record_export, record, form_name)
            yield version, Path(folder, "export")

    async def import_version(
        self, call: RequestContext, name: str, chunks: AsyncIterator[bytes], request_id: str = ""
    ) -> pb.Version:
        checked(name, "model")
        async with self._uploads.receive(call, chunks, to_store=True) as upload:
            assert upload.file
            return await self._threads.for_input(upload.size)(
                self._import, call, name, upload.file, request_id
            )

    def _records(self, call: RequestContext) -> Models:
        return self._store.within(call.scope).models

    def _import(self, call: RequestContext, name: str, file: Path, request_id: str) -> pb.Version:
        try:
            tensors = without_charts(read_tensors(file, "model"))
            scores = tensors.pop(_EVALUATION, np.empty(0)).tobytes()
            evaluation = pb.Evaluation.FromString(scores) if scores else None
            notes = pb.Version.FromString(tensors.pop(_NOTES, np.empty(0)).tobytes())
        except (DataLoss, DecodeError) as error:
            raise InvalidArgument("this is not a whole model file in the native format", "chunk") from error
        if evaluation:
            add_scored_on(evaluation)
        version, _ = publication(name, tensors, evaluation=evaluation, findings=notes.findings)
        check_tags(notes.tags)
        version.tags.update(notes.tags)
        version.lineage.CopyFrom(_imported_lineage(notes, call.caller.name))
        call.limits.check("parameters", version.parameter_count, "parameters")
        return self._records(call).publish(version, tensors, request_id, pb.ACTION_IMPORT)


def _imported_lineage(notes: pb.Version, importer: str) -> pb.Lineage:
    lineage = notes.lineage
    for name in (
        lineage.dataset,
        lineage.validation_dataset,
        lineage.data_hash,
        lineage.validation_data_hash,
    ):
        if name:  # the store searches by these
            checked(name, "the file's lineage")
    lineage.imported_from = notes.name
    lineage.importer = importer
    return lineage


def _write_onnx(record: pb.Version, model: Model, file: Path) -> None:
    import onnx  # slow to import

    from backpropd.model.export import to_onnx

    lineage = MessageToDict(record.lineage, preserving_proto_field_name=True)
    properties = {"lineage": json.dumps(lineage), "tags": json.dumps(dict(record.tags), sort_keys=True)}
    notes = onnx.ModelProto(metadata_props=[{"key": key, "value": text} for key, text in properties.items()])
    # Messages merge when their bytes are joined.
    file.write_bytes(to_onnx(model, record.name, record.findings) + notes.SerializeToString())


def _write_native(record: pb.Version, model: Model, file: Path) -> None:
    for evaluation in (record.evaluation, *record.evaluation.others):
        for target in evaluation.targets:  # these are the targets and dates of single rows
            del target.actual[:], target.predicted[:], target.times[:]
    about = pb.Version(name=record.name, findings=record.findings, lineage=record.lineage, tags=record.tags)
    notes = {_EVALUATION: record.evaluation, _NOTES: about}
    tensors = without_charts(without_record(model.tensors()))
    write_tensors(file, tensors | {name: as_array(note) for name, note in notes.items()}, "model")
