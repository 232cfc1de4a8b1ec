"""Prediction and evaluation."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from backprop import v1 as pb
from backpropd.api.grpc.answers import encode_answer, wants_readable
from backpropd.api.grpc.batches import Batch
from backpropd.api.grpc.gate import Methods
from backpropd.api.grpc.streams import first_of, table_parts
from backpropd.core.access import Role
from backpropd.core.service import Service


def prediction_methods(service: Service) -> Methods:
    predictions = service.predictions

    async def predict(request: pb.PredictRequest) -> pb.Prediction:
        source, readable = await predictions.load(request.model), wants_readable(request)
        cells = await predictions.cells_of(request.rows)
        return await predictions.predict(source, cells, lambda answer: encode_answer(answer, readable))

    async def stream(requests: AsyncIterator[pb.StreamPredictRequest]) -> AsyncIterator[pb.Prediction]:
        first = await first_of(requests)
        parts = table_parts(first, requests)
        async with aclosing(
            predictions.stream(first.model, parts, first.options, first.keep, encode_answer)
        ) as replies:
            async for reply in replies:
                yield reply

    async def evaluate(requests: AsyncIterator[pb.EvaluateRequest]) -> pb.Evaluation:
        first = await first_of(requests)
        return await predictions.evaluate(first.model, table_parts(first, requests), first.options)

    return {
        "Predict": (Role.PREDICT, predict),
        "BatchPredict": (Role.PREDICT, lambda batch: Batch(predictions, batch).answer()),
        "StreamPredict": (Role.PREDICT, stream),
        "Evaluate": (Role.PREDICT, evaluate),
    }
