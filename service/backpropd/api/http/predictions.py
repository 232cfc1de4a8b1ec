"""Plain JSON: records in, labels and probabilities out. `openapi.json` describes it."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from backpropd.api.http.bodies import receive_body, to_json
from backpropd.api.http.endpoint import Endpoint, JsonResponse, remedies_as_json
from backpropd.api.http.records import cells_from, unwrapped
from backpropd.api.options import refuse_unknown
from backpropd.core.access import Role
from backpropd.core.answers import ASK_NAMES, PLAIN, Answer, Asks, checked_asks
from backpropd.core.decoding import parse_json
from backpropd.core.predictions import Question
from backpropd.core.service import Service


def prediction_routes(service: Service) -> list[Route]:
    predictions = service.predictions

    async def predict(request: Request) -> Response:
        body = await receive_body(request, service)
        source = await predictions.load(request.path_params["reference"])

        def read() -> "Question[bytes]":
            signature = source.model.signature
            rows, options = unwrapped(parse_json(body.read(), service.limits), signature)
            return cells_from(rows, signature), _reply, _asks(request, options)

        reply = await predictions.read_and_predict(source, body.size, read)
        return JsonResponse(reply)

    async def description(_: Request) -> Response:
        return FileResponse(Path(__file__).with_name("openapi.json"))

    return [
        Route(
            "/v1/models/{reference}/predict",
            Endpoint(service, "predict", Role.PREDICT, predict, ASK_NAMES),
            methods=["POST"],
        ),
        Route("/openapi.json", Endpoint(service, "openapi", Role.PREDICT, description), methods=["GET"]),
    ]


def _asks(request: Request, body_options: dict[str, Any]) -> Asks:
    """From beside the rows, or from the query, which also suits a bare list or record."""
    if not body_options and not request.scope["query_string"]:
        return PLAIN
    refuse_unknown(body_options, ASK_NAMES, "the body")
    given = {name: body_options.get(name) for name in ASK_NAMES}
    for name, text in request.query_params.items():
        given[name] = text
        with suppress(orjson.JSONDecodeError):
            given[name] = orjson.loads(text.lower())
    return checked_asks(**given)


def _reply(answer: Answer) -> bytes:
    each = [_of_target(answer, index) for index in range(len(answer.outputs))]
    reply: dict[str, Any] = {"version": answer.source.version}
    if len(each) == 1:
        reply |= each[0]
    else:
        names = [field.name for field in answer.source.model.signature.targets]
        reply["targets"] = dict(zip(names, each, strict=True))
    reply["findings"] = [
        {
            "code": finding.code,
            "message": finding.message,
            "columns": finding.columns[:],
            "serious": finding.serious,
            "remedies": remedies_as_json(finding.remedies),
        }
        for finding in answer.findings
    ]
    return to_json(reply)


def _of_target(answer: Answer, index: int) -> dict[str, Any]:
    target, rule = answer.source.targets[index], answer.rules[index]
    members: dict[str, Any] = {"predictions": np.ascontiguousarray(answer.values(index))}
    if len(target.labels):
        members |= {"classes": target.labels, "probabilities": answer.outputs[index]}
    if target.expected:
        members["expected"] = target.expected_values(answer.outputs[index])
    if rule.threshold is not None:
        members["threshold"] = rule.threshold
    if rule.positive is not None and (answer.reasons or rule.threshold is not None):
        members["positive"] = target.labels[rule.positive]
    if answer.intervals:
        members["lower"], members["upper"] = answer.intervals[index]
    if answer.reasons:
        base, contributions = answer.reasons[index]
        columns = [field.name for field in answer.source.model.signature.inputs]
        members["explanation"] = {"columns": columns, "base": base, "contributions": contributions}
    return members
