"""The Open Inference Protocol on HTTP, with the extension that puts tensors as bytes after the JSON."""

from typing import Any, TypeVar

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from backprop.errors import InvalidArgument
from backprop.wire import Array
from backpropd.api.http.bodies import RequestBody, receive_body, to_json
from backpropd.api.http.endpoint import Handler, HttpEndpoint, JsonResponse, Probe, header, json_response
from backpropd.api.open_inference import datatypes as tensors
from backpropd.api.open_inference.protocol import (
    Inference,
    OpenInference,
    Reply,
    check_request_parameters,
    check_tensor_parameters,
    server_metadata,
)
from backpropd.api.options import nearest, refuse_unknown
from backpropd.api.values import from_json
from backpropd.config.limits import Limits
from backpropd.core.access import Role
from backpropd.core.answers import NO_OPTIONS, OPTION_NAMES, checked_options
from backpropd.core.context import RequestContext
from backpropd.core.decoding import parse_json
from backpropd.core.service import Service

T = TypeVar("T")

_JSON_LENGTH = "inference-header-content-length"
_JSON_LENGTH_KEY = _JSON_LENGTH.encode()
_SHORT_HEADER = 2**12
# The protocol's members. KServe's client also repeats the model from the path.
_REQUEST_MEMBERS = frozenset({"id", "parameters", "inputs", "outputs", "model_name", "model_version"})
_INPUT_MEMBERS = frozenset({"name", "shape", "datatype", "parameters", "data"})
_OUTPUT_MEMBERS = frozenset({"name", "parameters"})
_KINDS = {str: "a string", list: "an array", dict: "an object", int: "a whole number", bool: "true or false"}


def inference_routes(service: Service) -> list[Route]:
    protocol = OpenInference(service.predictions)

    async def live(call: RequestContext, _: Request) -> Response:
        return json_response({"live": True})

    async def ready(call: RequestContext, _: Request) -> Response:
        is_ready = service.health.takes_calls
        return json_response({"live": True, "ready": is_ready}, 200 if is_ready else 503)

    async def about_server(call: RequestContext, _: Request) -> Response:
        return json_response(server_metadata())

    async def model_ready(call: RequestContext, request: Request) -> Response:
        is_ready = await protocol.is_ready(call, *_model(request))
        return json_response({"name": _model(request)[0], "ready": is_ready}, 200 if is_ready else 404)

    async def about_model(call: RequestContext, request: Request) -> Response:
        return json_response(await protocol.metadata(call, *_model(request)))

    async def infer(call: RequestContext, request: Request) -> Response:
        body = await receive_body(call, request, service.threads)
        size = body.size
        if size > 16 * _SHORT_HEADER and not body.is_compressed:
            size = _text_bytes(request, body, call.limits)
        return await protocol.infer(
            call, *_model(request), size, lambda: _read(request, body.read(), call.limits)
        )

    def model_routes(ending: str, name: str, handle: Handler, method: str) -> list[Route]:
        endpoint = HttpEndpoint(service, name, Role.PREDICT, handle)
        paths = (f"/v2/models/{{name}}{ending}", f"/v2/models/{{name}}/versions/{{version}}{ending}")
        return [Route(path, endpoint, methods=[method]) for path in paths]

    about = HttpEndpoint(service, "v2", Role.PREDICT, about_server)
    return [
        *model_routes("/infer", "v2_infer", infer, "POST"),
        *model_routes("/ready", "v2_model_ready", model_ready, "GET"),
        *model_routes("", "v2_model", about_model, "GET"),
        Route("/v2/health/live", Probe(service, "v2_live", live), methods=["GET"]),
        Route("/v2/health/ready", Probe(service, "v2_ready", ready), methods=["GET"]),
        *(Route(path, about, methods=["GET"]) for path in ("/v2", "/v2/")),
    ]


def _model(request: Request) -> tuple[str, str]:
    path = request.scope["path_params"]
    return path["name"], path.get("version", "")


def _text_bytes(request: Request, body: RequestBody, limits: Limits) -> int:
    """How much of a large body is text to decode. One binary block of numbers takes no decoding."""
    if (length := _json_length(request, body.size)) < _SHORT_HEADER:
        inputs = _member(parse_json(body.read()[:length], limits), "inputs", list)
        if len(inputs) == 1 and _member(inputs[0], "datatype", str) != "BYTES":
            return length
    return body.size


def _read(request: Request, body: bytes, limits: Limits) -> Inference[Response]:
    length = _json_length(request, len(body))
    content = parse_json(body[:length], limits)
    inputs = _member(content, "inputs", list)
    request_id = _member(content, "id", str, "")
    limits.check("columns", len(inputs), "inputs")
    request_parameters = _member(content, "parameters", dict, {})
    _check_members(content, _REQUEST_MEMBERS, "the request")
    if request_parameters:
        check_request_parameters(request_parameters)
    all_binary = bool(request_parameters) and _member(request_parameters, "binary_data_output", bool, False)
    binary = {}
    parameter_names: set[str] = set()
    for output in _member(content, "outputs", list, []):
        is_binary = all_binary
        if parameters := _member(output, "parameters", dict, {}):
            parameter_names.update(parameters)
            is_binary = _member(parameters, "binary_data", bool, all_binary)
        binary[_member(output, "name", str)] = is_binary
        _check_members(output, _OUTPUT_MEMBERS, "an output")
    if parameter_names:
        check_tensor_parameters(parameter_names, "outputs")
    return Inference(
        _arrays(inputs, body, length),
        list(binary),
        checked_options(*map(request_parameters.get, OPTION_NAMES)) if request_parameters else NO_OPTIONS,
        lambda reply: _response(reply, request_id, binary, all_binary),
    )


def _check_members(content: dict[str, Any], known: frozenset[str], place: str) -> None:
    if known.issuperset(content):
        return
    name = next(name for name in content if name not in known)
    if option := nearest(name, OPTION_NAMES):
        raise InvalidArgument(f"give {option!r} in the request's parameters, not beside them", name[:80])
    refuse_unknown([name], sorted(known), place)


def _member(parent: Any, key: str, kind: type[T], default: T | None = None) -> T:
    if not isinstance(parent, dict):
        raise InvalidArgument(f"expected an object, with {key!r} in it", key)
    if type(value := parent.get(key)) is kind:
        return value
    if value is None and default is not None:
        return default
    if value is None:
        raise InvalidArgument(f"{key!r} must be given, as {_KINDS[kind]}", key)
    raise InvalidArgument(f"{key!r} must be {_KINDS[kind]}", key)


def _json_length(request: Request, size: int) -> int:
    if not (declared := header(request, _JSON_LENGTH_KEY)):
        return size
    if not (declared.isdecimal() and len(declared) < 20 and int(declared) <= size):
        raise InvalidArgument(
            f"{_JSON_LENGTH} must be a number up to the body's {size:,} bytes", _JSON_LENGTH
        )
    return int(declared)


def _arrays(inputs: list[Any], body: bytes, json_length: int) -> list[tuple[str, Array]]:
    arrays = []
    end = json_length
    parameter_names: set[str] = set()
    for tensor in inputs:
        name = _member(tensor, "name", str)
        datatype = _member(tensor, "datatype", str)
        tensors.check_datatype(name, datatype)
        shape = _member(tensor, "shape", list)
        if not {int}.issuperset(map(type, shape)):
            raise tensors.fault(name, "must have a shape of whole numbers")
        parameters = _member(tensor, "parameters", dict, {})
        _check_members(tensor, _INPUT_MEMBERS, "an input")
        size = -1
        if parameters:
            parameter_names.update(parameters)
            size = _member(parameters, "binary_data_size", int, -1)
        if size < 0 or "data" in tensor:
            elements = from_json(_member(tensor, "data", list))
            if elements.ndim > 1 and elements.shape[0] != next(iter(shape), 1):
                raise tensors.fault(name, f"has {len(elements):,} nested rows, but shape {shape[:9]}")
        elif size > len(body) - end:
            raise tensors.fault(name, f"has {size:,} bytes, but only {len(body) - end:,} follow")
        else:
            elements = tensors.from_raw(name, datatype, body[end : end + size])
            end += size
        arrays.append((name, tensors.shaped(name, elements, shape)))
    if parameter_names:
        check_tensor_parameters(parameter_names, "inputs")
    if end < len(body):
        raise InvalidArgument(f"the body has {len(body) - end:,} bytes that no input claims", "inputs")
    return arrays


def _response(reply: Reply, request_id: str, binary: dict[str, bool], all_binary: bool) -> Response:
    outputs = []
    blocks = []
    for name, values, parameters in reply.outputs:
        output: dict[str, Any] = {
            "name": name,
            "datatype": tensors.DATATYPES[values.dtype],
            "shape": values.shape,
        }
        if binary.get(name, all_binary):
            blocks.append(tensors.to_raw(values))
            parameters = {**parameters, "binary_data_size": len(blocks[-1])}
        else:
            output["data"] = values.ravel()
        if parameters:
            output["parameters"] = parameters
        outputs.append(output)
    content: dict[str, Any] = {
        "model_name": reply.model_name,
        "model_version": reply.model_version,
        "id": request_id,
    }
    if reply.findings:
        content["parameters"] = {"findings": reply.findings}
    content["outputs"] = outputs
    text = to_json(content)
    if not blocks:
        return JsonResponse(text)
    return Response(
        b"".join([text, *blocks]), 200, {_JSON_LENGTH: str(len(text))}, "application/octet-stream"
    )
