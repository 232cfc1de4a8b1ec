"""Plain JSON: records in, labels and probabilities out. `openapi.json` describes it."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from backprop import v1 as pb
from backpropd.api.http.bodies import receive_body, to_json
from backpropd.api.http.endpoint import HttpEndpoint, JsonResponse, remedies_as_json
from backpropd.api.http.records import cells_from, unwrapped
from backpropd.api.options import refuse_unknown
from backpropd.core.access import Role
from backpropd.core.answers import NO_OPTIONS, OPTION_NAMES, Answer, PredictionOptions, checked_options
from backpropd.core.context import RequestContext
from backpropd.core.decoding import parse_json
from backpropd.core.predictions import DecodedRequest
from backpropd.core.service import Service


def prediction_routes(service: Service) -> list[Route]:
    predictions = service.predictions

    async def predict(call: RequestContext, request: Request) -> Response:
        body = await receive_body(call, request, service.threads)

        def decode(signature: pb.Signature) -> "DecodedRequest[bytes]":
            rows, options = unwrapped(parse_json(body.read(), call.limits), signature)
            return cells_from(rows, signature), _reply, _options(request, options)

        reference = request.path_params["reference"]
        loaded = await predictions.chooser.choose(call, reference, body.size, lambda own: decode(own)[0])
        reply = await predictions.decode_and_predict(
            call, loaded, body.size, partial(decode, loaded.model.signature)
        )
        return JsonResponse(reply)

    async def description(call: RequestContext, _: Request) -> Response:
        return FileResponse(Path(__file__).with_name("openapi.json"))

    return [
        Route(
            "/v1/models/{reference}/predict",
            HttpEndpoint(service, "predict", Role.PREDICT, predict, OPTION_NAMES),
            methods=["POST"],
        ),
        Route("/openapi.json", HttpEndpoint(service, "openapi", Role.PREDICT, description), methods=["GET"]),
    ]


def _options(request: Request, body_options: dict[str, Any]) -> PredictionOptions:
    """The options beside the rows, and those in the query, which a bare list or record has to use."""
    if not body_options and not request.scope["query_string"]:
        return NO_OPTIONS
    refuse_unknown(body_options, OPTION_NAMES, "the body")
    given = dict(body_options)
    for name, text in request.query_params.items():
        given[name] = text
        with suppress(orjson.JSONDecodeError):
            given[name] = orjson.loads(text.lower())
    return checked_options(**given)


def _reply(answer: Answer) -> bytes:
    each = [_target_members(answer, index) for index in range(len(answer.outputs))]
    reply: dict[str, Any] = {"version": answer.loaded.version}
    if len(each) == 1:
        reply |= each[0]
    else:
        names = [field.name for field in answer.loaded.model.signature.targets]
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


def _target_members(answer: Answer, index: int) -> dict[str, Any]:
    target = answer.loaded.targets[index]
    rule = answer.rules[index]
    members: dict[str, Any] = {"predictions": np.ascontiguousarray(answer.values(index))}
    if len(target.labels):
        members |= {"classes": target.labels, "probabilities": answer.outputs[index]}
    if target.expected:
        members["expected"] = target.expected_values(answer.outputs[index])
    if rule.threshold is not None:
        members["threshold"] = rule.threshold
    if rule.positive is not None and (answer.shapley_values or rule.threshold is not None):
        members["positive"] = target.labels[rule.positive]
    if answer.intervals:
        members["lower"], members["upper"] = answer.intervals[index]
    if answer.shapley_values:
        base, contributions = answer.shapley_values[index]
        columns = [field.name for field in answer.loaded.model.signature.inputs]
        members["explanation"] = {"columns": columns, "base": base, "contributions": contributions}
    return members
