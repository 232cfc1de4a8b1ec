"""Prediction and evaluation."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.api.answers import encode_answer
from backpropd.api.gate import Gate
from backpropd.api.grpc.batches import BatchCall, result_of, wants_readable
from backpropd.api.grpc.dispatch import EachMessage, Methods
from backpropd.api.grpc.streams import first_of, sent_or_stored, table_parts
from backpropd.core.access import Role
from backpropd.core.answers import requested_options
from backpropd.core.context import RequestContext
from backpropd.core.predictions import Reporting
from backpropd.core.service import Service


def prediction_methods(service: Service) -> Methods:
    handlers = _Handlers(service)
    return {
        "Predict": (Role.PREDICT, handlers.predict),
        "BatchPredict": (Role.PREDICT, handlers.batch_predict),
        "StreamBatchPredict": (Role.PREDICT, EachMessage(handlers.kept_stream_message)),
        "StreamPredict": (Role.PREDICT, handlers.stream_predict),
        "Evaluate": (Role.PREDICT, handlers.evaluate),
        "Compare": (Role.PREDICT, handlers.compare),
        "MeasureDrift": (Role.PREDICT, handlers.measure_drift),
    }


def _report(version: str, report: pb.TableReport) -> pb.Prediction:
    return pb.Prediction(version=version, report=report)


class _Handlers:
    def __init__(self, service: Service) -> None:
        self._predictions = service.predictions
        self._evaluations = service.evaluations
        self._predict_gate = Gate(service, "Predict", Role.PREDICT)
        self._batch_gate = Gate(service, "BatchPredict", Role.PREDICT)

    async def predict(
        self, call: RequestContext, request: pb.PredictRequest, reply: pb.Prediction | None = None
    ) -> pb.Prediction:
        loaded = await self._predictions.chooser.choose_for_rows(call, request.model, request.rows)
        readable = wants_readable(request)
        return await self._predictions.predict_rows(
            call,
            loaded,
            request.rows,
            lambda answer: encode_answer(answer, readable, reply),
            requested_options(request),
        )

    async def batch_predict(
        self, call: RequestContext, batch: pb.BatchPredictRequest | pb.StreamBatchPredictRequest
    ) -> pb.BatchPredictResponse:
        return await BatchCall(call, self._predictions, batch.requests).answer()

    async def kept_stream_message(
        self, stream_call: RequestContext, batch: pb.StreamBatchPredictRequest
    ) -> pb.BatchPredictResponse:
        """A call of its own: a Predict if it holds one request, and otherwise a BatchPredict."""
        requests = batch.requests
        is_single = len(requests) == 1
        gate = self._predict_gate if is_single else self._batch_gate
        call = gate.open(stream_call)
        try:
            if is_single:
                reply = pb.BatchPredictResponse()
                await self.predict(call, requests[0], reply.results.add().prediction)
            else:
                reply = await self.batch_predict(call, batch)
        except asyncio.CancelledError:
            gate.cancelled(call)
            raise
        except Exception as error:
            if not is_single:
                raise  # this ends the stream, and counts as the stream's failure
            return pb.BatchPredictResponse(results=[result_of(gate.failed(call, error))])
        gate.succeeded(call)
        return reply

    async def stream_predict(
        self, call: RequestContext, requests: AsyncIterator[pb.StreamPredictRequest]
    ) -> AsyncIterator[pb.Prediction]:
        first = await first_of(requests)
        parts = table_parts(first, requests)
        options = requested_options(first)
        reporting = Reporting(first.reject_rows, _report) if first.report or first.reject_rows else None
        replies = self._predictions.stream(
            call, first.model, parts, first.options, first.keep, encode_answer, options, reporting
        )
        async with aclosing(replies):
            async for reply in replies:
                yield reply

    async def evaluate(
        self, call: RequestContext, requests: AsyncIterator[pb.EvaluateRequest]
    ) -> pb.Evaluation:
        first = await first_of(requests)
        return await self._evaluations.evaluate(call, first.model, await sent_or_stored(first, requests))

    async def compare(
        self, call: RequestContext, requests: AsyncIterator[pb.CompareRequest]
    ) -> pb.Comparison:
        first = await first_of(requests)
        return await self._evaluations.compare(call, first.models, await sent_or_stored(first, requests))

    async def measure_drift(
        self, call: RequestContext, requests: AsyncIterator[pb.MeasureDriftRequest]
    ) -> pb.Drift:
        first = await first_of(requests)
        if not first.recent:
            return await self._evaluations.drift(call, first.model, await sent_or_stored(first, requests))
        if first.dataset or await anext(table_parts(first, requests), None) is not None:
            raise InvalidArgument("ask for recent calls or send rows, not both", "recent")
        return await self._evaluations.recent_drift(call, first.model)
