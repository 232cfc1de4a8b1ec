"""Prediction and evaluation."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.api.answers import encode_answer
from backpropd.api.grpc.batches import BatchCall, result_of, wants_readable
from backpropd.api.grpc.gate import EachMessage, Methods
from backpropd.api.grpc.streams import first_of, table_parts
from backpropd.core.access import Role
from backpropd.core.answers import asks_of
from backpropd.core.calls import Calls
from backpropd.core.service import Service


def prediction_methods(service: Service) -> Methods:
    predictions = service.predictions
    lone, shared = (Calls(service.metrics, name, Role.PREDICT) for name in ("Predict", "BatchPredict"))

    async def predict(request: pb.PredictRequest, reply: pb.Prediction | None = None) -> pb.Prediction:
        source, readable = await predictions.load(request.model), wants_readable(request)
        return await predictions.predict_rows(
            source, request.rows, lambda answer: encode_answer(answer, readable, reply), asks_of(request)
        )

    async def as_a_call(batch: pb.StreamBatchPredictRequest) -> pb.BatchPredictResponse:
        """Answered, logged and counted as a Predict if it holds one request, or else as a BatchPredict."""
        requests = batch.requests
        calls = lone if len(requests) == 1 else shared
        began = calls.begin()
        try:
            if calls is lone:
                reply = pb.BatchPredictResponse()
                await predict(requests[0], reply.results.add().prediction)
            else:
                reply = await BatchCall(service, requests).answer()
        except asyncio.CancelledError:
            calls.cancelled(began)
            raise
        except Exception as error:
            if calls is shared:
                raise  # which ends the stream, and is counted as its failure
            return pb.BatchPredictResponse(results=[result_of(calls.failed(began, error))])
        calls.succeeded(began)
        return reply

    async def stream(requests: AsyncIterator[pb.StreamPredictRequest]) -> AsyncIterator[pb.Prediction]:
        first = await first_of(requests)
        parts = table_parts(first, requests)
        async with aclosing(
            predictions.stream(first.model, parts, first.options, first.keep, encode_answer, asks_of(first))
        ) as replies:
            async for reply in replies:
                yield reply

    async def evaluate(requests: AsyncIterator[pb.EvaluateRequest]) -> pb.Evaluation:
        first = await first_of(requests)
        return await predictions.evaluate(first.model, table_parts(first, requests), first.options)

    async def compare(requests: AsyncIterator[pb.CompareRequest]) -> pb.Comparison:
        first = await first_of(requests)
        return await predictions.compare(first.models, table_parts(first, requests), first.options)

    async def measure_drift(requests: AsyncIterator[pb.MeasureDriftRequest]) -> pb.Drift:
        first = await first_of(requests)
        parts = table_parts(first, requests)
        if first.recent and await anext(parts, None) is not None:
            raise InvalidArgument("ask for recent calls or send rows, not both", "recent")
        return await predictions.drift(first.model, None if first.recent else parts, first.options)

    return {
        "Predict": (Role.PREDICT, predict),
        "BatchPredict": (Role.PREDICT, lambda batch: BatchCall(service, batch.requests).answer()),
        "StreamBatchPredict": (Role.PREDICT, EachMessage(as_a_call)),
        "StreamPredict": (Role.PREDICT, stream),
        "Evaluate": (Role.PREDICT, evaluate),
        "Compare": (Role.PREDICT, compare),
        "MeasureDrift": (Role.PREDICT, measure_drift),
    }
