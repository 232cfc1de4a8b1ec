"""Plain JSON: records in, labels and probabilities out. `openapi.json` describes it."""

from pathlib import Path
from typing import Any

import numpy as np
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from backprop.errors import InvalidArgument
from backprop.wire import Cells
from backpropd.api.http.bodies import parse_json, read_decompressed, to_json
from backpropd.api.http.endpoint import Endpoint
from backpropd.api.open_inference.datatypes import by_position, from_json
from backpropd.core.access import Role
from backpropd.core.predictions import Answer
from backpropd.core.service import Service


def prediction_routes(service: Service) -> list[Route]:
    predictions = service.predictions

    async def predict(request: Request) -> Response:
        body = await read_decompressed(request, service)
        source = await predictions.load(request.path_params["reference"])
        cells = await predictions.decode(len(body), lambda: _cells(parse_json(body)))
        return Response(await predictions.predict(source, cells, _reply), media_type="application/json")

    async def description(_: Request) -> Response:
        return FileResponse(Path(__file__).with_name("openapi.json"))

    return [
        Route(
            "/v1/models/{reference}/predict",
            Endpoint(service, "predict", Role.PREDICT, predict),
            methods=["POST"],
        ),
        Route("/openapi.json", Endpoint(service, "openapi", Role.PREDICT, description), methods=["GET"]),
    ]


def _cells(content: Any) -> Cells:
    if isinstance(content, dict):  # A cell is never a list, so a column may be named "records".
        content = content["records"] if isinstance(content.get("records"), list) else [content]
    kinds = set(map(type, content)) if isinstance(content, list) else None
    if kinds is not None and kinds <= {dict}:
        return Cells(records=content)
    if kinds != {list}:
        raise InvalidArgument(
            'send {"records": [...]}, where all are objects from column name to value, or all are arrays',
            "records",
        )
    for number, row in enumerate(content, 1):
        if len(row) != len(content[0]):
            raise InvalidArgument(f"row {number} has {len(row)} values, not {len(content[0])}", "records")
    if (matrix := from_json(content)).ndim != 2:
        raise InvalidArgument("a row must hold single values, not arrays", "records")
    return by_position(matrix)


def _reply(answer: Answer) -> bytes:
    each = []
    for target, output in zip(answer.source.targets, answer.outputs, strict=True):
        shares = {"classes": target.labels, "probabilities": output} if output.ndim == 2 else {}
        each.append({"predictions": np.ascontiguousarray(target.values(output)), **shares})
    reply: dict[str, Any] = {"version": answer.source.version}
    if len(each) == 1:
        reply |= each[0]
    else:
        names = [field.name for field in answer.source.model.signature.targets]
        reply["targets"] = dict(zip(names, each, strict=True))
    reply["findings"] = [
        {"code": finding.code, "message": finding.message, "columns": finding.columns[:]}
        for finding in answer.findings
    ]
    return to_json(reply)
