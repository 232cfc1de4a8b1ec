"""Client streams whose first message carries the settings, and all of whose messages may carry content."""

from collections.abc import AsyncIterator
from typing import TypeVar

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.core.uploads import UploadPart

Request = TypeVar("Request")
TableRequest = (
    pb.UploadDatasetRequest
    | pb.StreamPredictRequest
    | pb.EvaluateRequest
    | pb.CompareRequest
    | pb.MeasureDriftRequest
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
