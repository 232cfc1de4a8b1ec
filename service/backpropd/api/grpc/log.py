"""The prediction log."""

from collections.abc import AsyncIterator

from backprop import v1 as pb
from backpropd.api.grpc.dispatch import Methods
from backpropd.api.grpc.streams import first_of, table_parts
from backpropd.core.access import Role
from backpropd.core.context import RequestContext
from backpropd.core.service import Service
from backpropd.core.uploads import file_chunks


def log_methods(service: Service) -> Methods:
    log = service.log

    async def add_outcomes(
        call: RequestContext, requests: AsyncIterator[pb.AddOutcomesRequest]
    ) -> pb.AddOutcomesResponse:
        first = await first_of(requests)
        return await log.add_outcomes(call, first, table_parts(first, requests))

    async def forget(
        call: RequestContext, requests: AsyncIterator[pb.ForgetKeysRequest]
    ) -> pb.ForgetKeysResponse:
        first = await first_of(requests)
        return await log.forget(call, first, table_parts(first, requests))

    async def download(
        call: RequestContext, request: pb.DownloadLogRequest
    ) -> AsyncIterator[pb.DownloadLogResponse]:
        async with log.download(call, request) as path:
            async for chunk in file_chunks(path, service.threads):
                yield pb.DownloadLogResponse(chunk=chunk)

    return {
        "EnableLog": (Role.ADMIN, log.enable),
        "DisableLog": (Role.ADMIN, log.disable),
        "GetLog": (Role.TRAIN, lambda call, request: log.get(call, request.model)),
        "AddOutcomes": (Role.TRAIN, add_outcomes),
        "ForgetKeys": (Role.ADMIN, forget),
        "GetLiveScores": (Role.TRAIN, log.scores),
        "CreateLogDataset": (Role.TRAIN, log.create_dataset),
        "DownloadLog": (Role.TRAIN, download),
    }
