"""Datasets, jobs and models."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from google.protobuf.empty_pb2 import Empty

from backprop import v1 as pb
from backpropd.api.grpc.gate import Methods, WithToken
from backpropd.api.grpc.streams import first_of, table_parts
from backpropd.config.limits import MIB
from backpropd.core.access import Role
from backpropd.core.service import Service

# What an estimator that was given no name trains. Whoever may fit one must be able to clear it away.
_SCRATCH_MODEL = re.compile(r"sklearn-[0-9a-f]{16}")


def _deleting(delete: Callable[[str], Awaitable[None]]) -> Callable[[Any], Awaitable[Empty]]:
    async def handle(request: Any) -> Empty:
        await delete(request.name)
        return Empty()

    return handle


def dataset_methods(service: Service) -> Methods:
    datasets = service.datasets

    async def upload(requests: AsyncIterator[pb.UploadDatasetRequest]) -> pb.Dataset:
        first = await first_of(requests)
        parts = table_parts(first, requests)
        return await datasets.upload(
            parts, first.display_name, first.options, first.request_id, read_like=first.read_like
        )

    return {
        "UploadDataset": (Role.TRAIN, upload),
        "GetDataset": (Role.TRAIN, lambda request: datasets.get(request.name)),
        "ListDatasets": (Role.TRAIN, datasets.list),
        "DeleteDataset": (Role.TRAIN, _deleting(datasets.delete)),
    }


def job_methods(service: Service) -> Methods:
    jobs = service.jobs

    def create(request: pb.CreateJobRequest, token: str) -> Awaitable[pb.Job]:
        return jobs.create(request.job, request.request_id, service.access.caller_of(token))

    def watch(request: pb.WatchJobRequest) -> AsyncIterator[pb.WatchJobResponse]:
        return jobs.watch(request.name, None if request.skip_epochs else request.after_epoch)

    async def list_checkpoints(request: pb.ListCheckpointsRequest) -> pb.ListCheckpointsResponse:
        return pb.ListCheckpointsResponse(checkpoints=await jobs.checkpoints(request.job))

    async def list_trials(request: pb.ListTrialsRequest) -> pb.ListTrialsResponse:
        return pb.ListTrialsResponse(trials=await jobs.trials(request.job))

    return {
        "CreateJob": (Role.TRAIN, WithToken(create)),
        "GetJob": (Role.TRAIN, lambda request: jobs.get(request.name)),
        "ListJobs": (Role.TRAIN, jobs.list),
        "WatchJob": (Role.TRAIN, watch),
        "CancelJob": (Role.TRAIN, lambda request: jobs.cancel(request.name)),
        "ResumeJob": (Role.TRAIN, lambda request: jobs.resume(request.name)),
        "DeleteJob": (Role.TRAIN, _deleting(jobs.delete)),
        "ListCheckpoints": (Role.TRAIN, list_checkpoints),
        "ListTrials": (Role.TRAIN, list_trials),
    }


def model_methods(service: Service) -> Methods:
    models = service.models

    async def export(request: pb.ExportVersionRequest) -> AsyncIterator[pb.ExportVersionResponse]:
        async with models.export(request.name, request.format) as (version, path):
            with path.open("rb") as file:
                while chunk := await service.threads.compute(file.read, MIB):
                    yield pb.ExportVersionResponse(chunk=chunk, version=version)

    async def import_version(requests: AsyncIterator[pb.ImportVersionRequest]) -> pb.Version:
        first = await first_of(requests)

        async def chunks() -> AsyncIterator[bytes]:
            yield first.chunk
            async for request in requests:
                yield request.chunk

        return await models.import_version(first.model, chunks(), first.request_id)

    def describe(request: pb.DescribeVersionRequest) -> Awaitable[pb.Description]:
        return models.describe(request.name, neurons=request.neurons, member=request.member)

    def roll_back(request: pb.RollbackAliasRequest) -> Awaitable[pb.Model]:
        return models.roll_back(request.model, request.alias, request.request_id)

    async def delete(request: pb.DeleteModelRequest, token: str) -> Empty:
        if not _SCRATCH_MODEL.fullmatch(request.name):
            service.access.require(Role.ADMIN, token)
        await models.delete(request.name)
        return Empty()

    return {
        "GetModel": (Role.PREDICT, lambda request: models.get(request.name)),
        "ListModels": (Role.PREDICT, models.list),
        "GetVersion": (Role.PREDICT, lambda request: models.get_version(request.name)),
        "ListVersions": (Role.PREDICT, models.list_versions),
        "DescribeVersion": (Role.TRAIN, describe),
        "ExportVersion": (Role.TRAIN, export),
        "ImportVersion": (Role.TRAIN, import_version),
        "PromoteVersion": (Role.ADMIN, lambda request: models.promote(request.name, request.alias)),
        "RollbackAlias": (Role.ADMIN, roll_back),
        "DeleteAlias": (Role.ADMIN, lambda request: models.delete_alias(request.model, request.alias)),
        "DeleteVersion": (Role.ADMIN, _deleting(models.delete_version)),
        "DeleteModel": (Role.TRAIN, WithToken(delete)),
    }
