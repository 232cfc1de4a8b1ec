"""Datasets, jobs, models, projects and events."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from google.protobuf.empty_pb2 import Empty

from backprop import v1 as pb
from backpropd.api.grpc.dispatch import Handler, Methods
from backpropd.api.grpc.streams import first_of, table_parts
from backpropd.core.access import Role
from backpropd.core.context import RequestContext
from backpropd.core.service import Service
from backpropd.core.uploads import file_chunks


def _deleting(delete: Callable[[RequestContext, str], Awaitable[None]]) -> Handler:
    async def handle(call: RequestContext, request: Any) -> Empty:
        await delete(call, request.name)
        return Empty()

    return handle


def dataset_methods(service: Service) -> Methods:
    datasets = service.datasets

    async def upload(call: RequestContext, requests: AsyncIterator[pb.UploadDatasetRequest]) -> pb.Dataset:
        first = await first_of(requests)
        return await datasets.upload(call, first, table_parts(first, requests))

    async def download(
        call: RequestContext, request: pb.DownloadDatasetRequest
    ) -> AsyncIterator[pb.DownloadDatasetResponse]:
        async with datasets.download(call, request.name, request.format) as path:
            async for chunk in file_chunks(path, service.threads):
                yield pb.DownloadDatasetResponse(chunk=chunk)

    return {
        "UploadDataset": (Role.TRAIN, upload),
        "DownloadDataset": (Role.TRAIN, download),
        "GetDataset": (Role.TRAIN, lambda call, request: datasets.get(call, request.name)),
        "ListDatasets": (Role.TRAIN, datasets.list),
        "DeleteDataset": (Role.TRAIN, _deleting(datasets.delete)),
    }


def job_methods(service: Service) -> Methods:
    jobs = service.jobs

    def watch(call: RequestContext, request: pb.WatchJobRequest) -> AsyncIterator[pb.WatchJobResponse]:
        return jobs.watch(call, request.name, None if request.skip_epochs else request.after_epoch)

    async def list_checkpoints(
        call: RequestContext, request: pb.ListCheckpointsRequest
    ) -> pb.ListCheckpointsResponse:
        return pb.ListCheckpointsResponse(checkpoints=await jobs.checkpoints(call, request.job))

    async def list_trials(call: RequestContext, request: pb.ListTrialsRequest) -> pb.ListTrialsResponse:
        return pb.ListTrialsResponse(trials=await jobs.trials(call, request.job))

    return {
        "CreateJob": (Role.TRAIN, jobs.create),
        "GetJob": (Role.TRAIN, lambda call, request: jobs.get(call, request.name)),
        "ListJobs": (Role.TRAIN, jobs.list),
        "WatchJob": (Role.TRAIN, watch),
        "CancelJob": (Role.TRAIN, lambda call, request: jobs.cancel(call, request.name)),
        "ResumeJob": (Role.TRAIN, lambda call, request: jobs.resume(call, request.name)),
        "DeleteJob": (Role.TRAIN, _deleting(jobs.delete)),
        "ListCheckpoints": (Role.TRAIN, list_checkpoints),
        "ListTrials": (Role.TRAIN, list_trials),
    }


def model_methods(service: Service) -> Methods:
    models = service.models

    async def export(
        call: RequestContext, request: pb.ExportVersionRequest
    ) -> AsyncIterator[pb.ExportVersionResponse]:
        async with models.export(call, request.name, request.format) as (version, path):
            async for chunk in file_chunks(path, service.threads):
                yield pb.ExportVersionResponse(chunk=chunk, version=version)

    async def import_version(
        call: RequestContext, requests: AsyncIterator[pb.ImportVersionRequest]
    ) -> pb.Version:
        first = await first_of(requests)

        async def chunks() -> AsyncIterator[bytes]:
            yield first.chunk
            async for request in requests:
                yield request.chunk

        return await models.import_version(call, first.model, chunks(), first.request_id)

    def describe(call: RequestContext, request: pb.DescribeVersionRequest) -> Awaitable[pb.Description]:
        return models.describe(call, request.name, neurons=request.neurons, member=request.member)

    def roll_back(call: RequestContext, request: pb.RollbackAliasRequest) -> Awaitable[pb.Model]:
        return models.roll_back(call, request.model, request.alias, request.request_id)

    return {
        "GetModel": (Role.PREDICT, lambda call, request: models.get(call, request.name)),
        "ListModels": (Role.PREDICT, models.list),
        "GetVersion": (Role.PREDICT, lambda call, request: models.get_version(call, request.name)),
        "ListVersions": (Role.PREDICT, models.list_versions),
        "DescribeVersion": (Role.TRAIN, describe),
        "ExportVersion": (Role.TRAIN, export),
        "ImportVersion": (Role.TRAIN, import_version),
        "PromoteVersion": (Role.ADMIN, models.promote),
        "RollbackAlias": (Role.ADMIN, roll_back),
        "DeleteAlias": (
            Role.ADMIN,
            lambda call, request: models.delete_alias(call, request.model, request.alias),
        ),
        "DeleteVersion": (Role.ADMIN, _deleting(models.delete_version)),
        # Most models need ADMIN, which the core checks.
        "DeleteModel": (Role.TRAIN, _deleting(models.delete)),
    }


def project_methods(service: Service) -> Methods:
    projects = service.projects
    # Changing a project also needs a token for the whole server, which the core checks.
    return {
        "CreateProject": (Role.ADMIN, lambda call, request: projects.create(call, request.project)),
        "GetProject": (Role.PREDICT, lambda call, request: projects.get(call, request.name)),
        "ListProjects": (Role.PREDICT, projects.list),
        "UpdateProject": (Role.ADMIN, projects.update),
        "DeleteProject": (Role.ADMIN, _deleting(projects.delete)),
    }


def event_methods(service: Service) -> Methods:
    return {"ListEvents": (Role.TRAIN, service.projects.events)}


def prune_methods(service: Service) -> Methods:
    return {"Prune": (Role.ADMIN, service.pruning.prune)}
