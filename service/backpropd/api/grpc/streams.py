"""Client streams whose first message carries the settings, and all of whose messages may carry content."""

from collections.abc import AsyncIterator
from typing import TypeVar

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.core.uploads import SentTable, UploadPart

Request = TypeVar("Request")
MeasuringRequest = pb.EvaluateRequest | pb.CompareRequest | pb.MeasureDriftRequest
TableRequest = (
    MeasuringRequest
    | pb.UploadDatasetRequest
    | pb.StreamPredictRequest
    | pb.AddOutcomesRequest
    | pb.ForgetKeysRequest
)


async def first_of(requests: AsyncIterator[Request]) -> Request:
    async for request in requests:
        return request
    raise InvalidArgument("the stream ended without a message")


async def table_parts(first: TableRequest, rest: AsyncIterator[TableRequest]) -> AsyncIterator[UploadPart]:
    request: TableRequest | None = first
    while request is not None:
        if content := request.WhichOneof("content"):
            yield getattr(request, content)
        request = await anext(rest, None)


async def sent_or_stored(first: MeasuringRequest, rest: AsyncIterator[MeasuringRequest]) -> SentTable | str:
    """The stream's table, or the name of the dataset that it gives instead."""
    parts = table_parts(first, rest)
    if not first.dataset:
        return SentTable(parts, first.options)
    if await anext(parts, None) is not None or first.options.ListFields():
        raise InvalidArgument("a dataset has already been read, so it takes no rows or options", "dataset")
    return first.dataset
