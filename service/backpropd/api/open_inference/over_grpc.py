"""The Open Inference Protocol on gRPC."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from backprop.errors import InvalidArgument
from backprop.wire import Array
from backpropd.api.grpc.dispatch import Methods
from backpropd.api.open_inference import datatypes as tensors
from backpropd.api.open_inference.inference import open_inference_pb2 as oip
from backpropd.api.open_inference.protocol import (
    Inference,
    OpenInference,
    Reply,
    check_request_parameters,
    check_tensor_parameters,
    server_metadata,
)
from backpropd.core.access import Role
from backpropd.core.answers import NO_OPTIONS, OPTION_NAMES, PredictionOptions, checked_options
from backpropd.core.context import RequestContext
from backpropd.core.service import Service

# For each datatype, its field of typed contents and that field's own type.
_CONTENTS = {
    "BOOL": ("bool_contents", "?"),
    **dict.fromkeys(("INT8", "INT16", "INT32"), ("int_contents", "i4")),
    "INT64": ("int64_contents", "i8"),
    **dict.fromkeys(("UINT8", "UINT16", "UINT32"), ("uint_contents", "u4")),
    "UINT64": ("uint64_contents", "u8"),
    "FP32": ("fp32_contents", "f4"),
    "FP64": ("fp64_contents", "f8"),
    "BYTES": ("bytes_contents", "O"),
}


def inference_services(service: Service) -> dict[str, Methods]:
    protocol = OpenInference(service.predictions)

    async def live(call: RequestContext, _: oip.ServerLiveRequest) -> oip.ServerLiveResponse:
        return oip.ServerLiveResponse(live=True)

    async def ready(call: RequestContext, _: oip.ServerReadyRequest) -> oip.ServerReadyResponse:
        return oip.ServerReadyResponse(ready=service.health.takes_calls)

    async def about_server(call: RequestContext, _: oip.ServerMetadataRequest) -> oip.ServerMetadataResponse:
        return oip.ServerMetadataResponse(**server_metadata())

    async def model_ready(call: RequestContext, request: oip.ModelReadyRequest) -> oip.ModelReadyResponse:
        return oip.ModelReadyResponse(ready=await protocol.is_ready(call, request.name, request.version))

    async def about_model(
        call: RequestContext, request: oip.ModelMetadataRequest
    ) -> oip.ModelMetadataResponse:
        return oip.ModelMetadataResponse(**await protocol.metadata(call, request.name, request.version))

    async def infer(call: RequestContext, request: oip.ModelInferRequest) -> oip.ModelInferResponse:
        inputs = request.inputs
        raw = request.raw_input_contents[:]
        is_one_block = len(inputs) == len(raw) == 1 and inputs[0].datatype != "BYTES"
        call.limits.check("columns", len(inputs), "inputs")

        def read() -> "Inference[oip.ModelInferResponse]":
            input_tensors = inputs[:]
            outputs = request.outputs[:]
            _check_parameters(input_tensors, "inputs")
            _check_parameters(outputs, "outputs")
            return Inference(
                list(_arrays(input_tensors, raw)),
                [output.name for output in outputs],
                _options(request.parameters),
                lambda reply: _response(reply, request.id, as_raw=bool(raw)),
            )

        text_bytes = 0 if is_one_block else request.ByteSize()
        return await protocol.infer(call, request.model_name, request.model_version, text_bytes, read)

    methods: Methods = {
        "ServerLive": (Role.ANYONE, live),
        "ServerReady": (Role.ANYONE, ready),
        "ServerMetadata": (Role.PREDICT, about_server),
        "ModelReady": (Role.PREDICT, model_ready),
        "ModelMetadata": (Role.PREDICT, about_model),
        "ModelInfer": (Role.PREDICT, infer),
    }
    return {"inference.GRPCInferenceService": methods}


def _check_parameters(of_tensors: list[Any], field: str) -> None:
    if names := {name for tensor in of_tensors for name in tensor.parameters}:
        check_tensor_parameters(names, field)


def _options(parameters: Mapping[str, oip.InferParameter]) -> PredictionOptions:
    if not parameters:
        return NO_OPTIONS
    check_request_parameters(parameters)
    given = {
        name: value
        for name in OPTION_NAMES
        if name in parameters
        for _, value in parameters[name].ListFields()
    }
    return checked_options(**given)


def _arrays(
    inputs: list[oip.ModelInferRequest.InferInputTensor], raw: list[bytes]
) -> Iterator[tuple[str, Array]]:
    """The protocol wants all inputs raw or none, but kserve's client mixes them."""
    is_raw = [bool(raw) and not tensor.contents.ListFields() for tensor in inputs]
    if raw and sum(is_raw) != len(raw):
        is_raw = [not tensor.HasField("contents") for tensor in inputs]
        if sum(is_raw) != len(raw):
            problem = f"{sum(is_raw)} inputs have no contents, but there are {len(raw)} raw ones"
            raise InvalidArgument(problem, "raw_input_contents")
    blocks = iter(raw)
    for tensor, has_block in zip(inputs, is_raw, strict=True):
        name = tensor.name
        datatype = tensor.datatype
        tensors.check_datatype(name, datatype)
        elements = tensors.from_raw(name, datatype, next(blocks)) if has_block else _typed(tensor)
        yield name, tensors.shaped(name, elements, tensor.shape[:])


def _typed(tensor: oip.ModelInferRequest.InferInputTensor) -> Array:
    if tensor.datatype not in _CONTENTS:
        raise tensors.fault(tensor.name, f"is {tensor.datatype}, which can only be sent raw")
    field, dtype = _CONTENTS[tensor.datatype]
    for filled, _ in tensor.contents.ListFields():
        if filled.name != field:
            raise tensors.fault(tensor.name, f"is {tensor.datatype}, so it takes {field}, not {filled.name}")
    values = getattr(tensor.contents, field)
    return tensors.from_texts(tensor.name, values) if dtype == "O" else np.array(values, dtype)


def _response(reply: Reply, request_id: str, as_raw: bool) -> oip.ModelInferResponse:
    response = oip.ModelInferResponse(
        model_name=reply.model_name, model_version=reply.model_version, id=request_id
    )
    if reply.findings:
        response.parameters["findings"].string_param = reply.findings
    for name, values, about in reply.outputs:
        datatype = tensors.DATATYPES[values.dtype]
        output = response.outputs.add(name=name, datatype=datatype, shape=values.shape)
        for key, text in about.items():
            output.parameters[key].string_param = text
        if as_raw:
            response.raw_output_contents.append(tensors.to_raw(values))
        else:
            elements = values.ravel().tolist()
            contents = getattr(output.contents, _CONTENTS[datatype][0])
            contents.extend(map(str.encode, elements) if datatype == "BYTES" else elements)
    return response
