"""Prediction and evaluation."""

from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import aclosing

import numpy as np

from backprop import v1 as pb
from backprop.errors import BackpropError
from backprop.wire import Cells, decode_rows, encode_tensor
from backpropd.access import Role
from backpropd.core.predictions import Answer
from backpropd.core.service import Service
from backpropd.rpc.gate import Methods, shortened
from backpropd.rpc.streams import first_of, table_parts


def encode_answer(answer: Answer, readable: bool = False) -> pb.Prediction:
    signature = answer.source.model.signature
    reply = pb.Prediction(
        version=answer.source.version, task=signature.task, findings=answer.findings, kept=answer.kept
    )
    for field, output in zip(signature.targets, answer.outputs, strict=True):
        if output.ndim == 1:
            reply.targets.add(
                name=field.name, kind=field.kind, values=encode_tensor(output, readable=readable)
            )
            continue
        chosen = output.argmax(axis=1).astype(np.int32)
        reply.targets.add(
            name=field.name,
            kind=field.kind,
            values=encode_tensor(chosen, readable=readable),
            classes=field.levels,
            probabilities=encode_tensor(output, readable=readable),
            labels=[field.levels[index] for index in chosen.tolist()] if readable else None,
        )
    return reply


def _wants_readable(request: pb.PredictRequest) -> bool:
    return request.readable or bool(request.rows.records or request.rows.samples)


def prediction_methods(service: Service) -> Methods:
    predictions = service.predictions

    async def predict(request: pb.PredictRequest) -> pb.Prediction:
        source, readable = await predictions.load(request.model), _wants_readable(request)
        cells = decode_rows(request.rows)
        return await predictions.predict(source, cells, lambda answer: encode_answer(answer, readable))

    async def predict_batch(batch: pb.BatchPredictRequest) -> pb.BatchPredictResponse:
        requests, response = batch.requests[:], pb.BatchPredictResponse()
        results = [response.results.add() for _ in requests]
        by_model: defaultdict[str, list[tuple[int, Cells]]] = defaultdict(list)

        def settle(index: int, outcome: Answer | BackpropError) -> None:
            result = results[index]
            if isinstance(outcome, BackpropError):
                result.code, result.message, result.field = (
                    outcome.code,
                    shortened(outcome.message),
                    outcome.field,
                )
            else:
                result.prediction.CopyFrom(encode_answer(outcome, _wants_readable(requests[index])))

        async def answer(model: str, group: list[tuple[int, Cells]]) -> None:
            source = await predictions.load(model)
            each = [cells for _, cells in group]
            await predictions.predict_each(
                source, each, lambda place, outcome: settle(group[place][0], outcome)
            )

        for index, request in enumerate(requests):
            try:
                by_model[request.model].append((index, decode_rows(request.rows)))
            except BackpropError as error:
                settle(index, error)
        for model, group in by_model.items():
            try:
                await answer(model, group)
            except BackpropError as error:
                for index, _ in group:
                    settle(index, error)
        return response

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
        "BatchPredict": (Role.PREDICT, predict_batch),
        "StreamPredict": (Role.PREDICT, stream),
        "Evaluate": (Role.PREDICT, evaluate),
    }
