"""What the protocol's calls mean for a model of columns and labels."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

import orjson

from backprop import v1 as pb
from backprop.errors import InvalidArgument, NotFound
from backprop.wire import Array, Cells
from backpropd.api.open_inference.datatypes import DATATYPES, fault
from backpropd.api.options import nearest, refuse_misspelt
from backpropd.api.values import as_column, by_position
from backpropd.config.faults import advice
from backpropd.core.answers import OPTION_NAMES, Answer, PredictionOptions
from backpropd.core.context import RequestContext
from backpropd.core.predictions import DecodedRequest, PredictionService
from backpropd.model.signature import MATRIX, matrix_columns
from backpropd.tables.frame import has_codes, has_numbers, has_texts

T = TypeVar("T")
Inputs = Sequence[tuple[str, Array]]

# Triton's extensions. Ignoring them would give the caller something other than it asked for.
_UNSUPPORTED = ("classification", "shared_memory_region")
_REQUEST_PARAMETERS = (*OPTION_NAMES, "binary_data_output")
_TENSOR_PARAMETERS = ("binary_data", "binary_data_size")
_MAX_PARAMETERS = 100
_FEW_ROWS = 16  # so few are read more quickly as records than as columns


class Output(NamedTuple):
    name: str
    values: Array
    parameters: Mapping[str, Any] = {}  # each a text of JSON


class Inference(NamedTuple, Generic[T]):
    """A decoded request, and how to frame its reply. No `wanted` outputs means all."""

    inputs: Inputs
    wanted: Sequence[str]
    options: PredictionOptions
    write: Callable[["Reply"], T]


class Reply(NamedTuple):
    model_name: str
    model_version: str
    outputs: Sequence[Output]
    findings: str


@cache
def server_metadata() -> dict[str, Any]:
    from importlib.metadata import version  # slow to import

    return {"name": "backpropd", "version": version("backpropd"), "extensions": ["binary_tensor_data"]}


def check_request_parameters(names: Collection[str]) -> None:
    """The protocol lets clients add parameters of their own, such as Triton's `priority`."""
    _check_count(names)
    refuse_misspelt(names, _REQUEST_PARAMETERS, "the request's parameters")


def check_tensor_parameters(names: Collection[str], field: str) -> None:
    """Takes the names of all the "inputs" or all the "outputs" at once, which bounds the work."""
    _check_count(names)
    for name in names:
        if name in _TENSOR_PARAMETERS:
            continue
        if name in _UNSUPPORTED:
            raise InvalidArgument(f"the parameter {name!r} is not supported", field)
        if option := nearest(name, OPTION_NAMES):
            raise InvalidArgument(f"give {option!r} in the request's parameters, not a tensor's", field)
    refuse_misspelt(names, _TENSOR_PARAMETERS, "a tensor's parameters")


def _check_count(names: Collection[str]) -> None:
    """Each unknown name is compared with ours, which takes time."""
    if len(names) > _MAX_PARAMETERS:
        raise InvalidArgument(f"give at most {_MAX_PARAMETERS} parameters, not {len(names):,}", "parameters")


class OpenInference:
    def __init__(self, predictions: PredictionService) -> None:
        self._predictions = predictions

    async def is_ready(self, call: RequestContext, name: str, version: str) -> bool:
        try:
            await self._predictions.load(call, _reference(name, version))
        except NotFound:
            return False
        return True

    async def metadata(self, call: RequestContext, name: str, version: str) -> dict[str, Any]:
        loaded = await self._predictions.load(call, _reference(name, version))
        signature = loaded.model.signature
        inputs = [
            _tensor_metadata(f.name, "BYTES" if has_codes(f) or has_texts(f) else "FP64")
            for f in signature.inputs
        ]
        if columns := matrix_columns(signature):
            inputs = [_tensor_metadata(MATRIX, "FP64", len(columns))]
        outputs = []
        for target in loaded.targets:
            classes = len(target.labels)
            outputs.append(
                _tensor_metadata(target.prediction, DATATYPES[target.labels.dtype] if classes else "FP64")
            )
            if classes:
                outputs.append(
                    _tensor_metadata(
                        target.probabilities, DATATYPES[loaded.model.main.members.dtype], classes
                    )
                )
        name, _, number = loaded.version.partition("@")
        described = {"name": name, "versions": [number], "platform": "backprop"}
        return described | {"inputs": inputs, "outputs": outputs}

    async def infer(
        self, call: RequestContext, name: str, version: str, text_bytes: int, read: Callable[[], Inference[T]]
    ) -> T:
        """`read` decodes the request, which holds about so much text. It may be called twice."""
        loaded = await self._predictions.chooser.choose(
            call, _reference(name, version), text_bytes, lambda signature: _cells(signature, read()[0])
        )

        def decode() -> "DecodedRequest[T]":  # quoted, or each call would build the type
            inputs, wanted, options, write = read()
            return (
                _cells(loaded.model.signature, inputs),
                lambda answer: write(_reply(answer, wanted)),
                options,
            )

        return await self._predictions.decode_and_predict(call, loaded, text_bytes, decode)


def _reference(name: str, version: str) -> str:
    if version and "@" in name:
        raise InvalidArgument(f"{name[:160]!r} already names a version; leave the other out", "model_version")
    return f"{name}@{version}" if version else name


def _tensor_metadata(name: str, datatype: str, *width: int) -> dict[str, Any]:
    return {"name": name, "datatype": datatype, "shape": [-1, *width]}


def _cells(signature: pb.Signature, inputs: Inputs) -> Cells:
    if not inputs:
        raise InvalidArgument("the request has no inputs", "inputs")
    first_name, first = inputs[0]
    if len(inputs) == 1:
        width = math.prod(first.shape[1:])
        if width > 1:
            return by_position(first.reshape(len(first), width))
        if all(
            field.name != first_name for field in (*signature.inputs, *signature.targets, *signature.unused)
        ):
            is_one_row = first.ndim == 1 and first.size and len(signature.inputs) > 1
            return by_position(first[None] if is_one_row else first.reshape(-1, 1))
    for name, array in inputs:
        if math.prod(array.shape[1:]) != 1:
            raise fault(
                name, f"is one of several, so it must be [rows] or [rows, 1], not {list(array.shape)}"
            )
        if array.size != first.size:
            raise fault(name, f"has {array.size:,} rows, but {first_name[:80]!r} has {first.size:,}")
    if 0 < first.size <= _FEW_ROWS and (records := _as_records(signature, inputs)):
        return Cells(records=records)
    return Cells(columns=[(name, as_column(array.ravel())) for name, array in inputs])


def _as_records(signature: pb.Signature, inputs: Inputs) -> list[dict[str, Any]]:
    """The inputs as records, or an empty list if records would be read differently from the columns.

    That is so if inputs are repeated or matched by position, or if floats stand for categories.
    """
    arrays = dict(inputs)
    if len(arrays) < len(inputs) or not all(
        (array := arrays.get(field.name)) is not None
        and not (array.dtype.kind == "f" and not has_numbers(field))
        for field in signature.inputs
    ):
        return []
    rows = zip(*[array.ravel().tolist() for array in arrays.values()], strict=True)
    return [dict(zip(arrays, row, strict=True)) for row in rows]


def _reply(answer: Answer, wanted: Sequence[str]) -> Reply:
    outputs = _outputs(answer, wanted)
    if wanted and not (len(wanted) == len(outputs) == 1 and outputs[0].name == wanted[0]):
        offered = {output.name: output for output in outputs}
        for name in wanted:
            if name not in offered:
                known = ", ".join(repr(output.name) for output in _outputs(answer, ()))[:500]
                raise InvalidArgument(f"there is no output {name[:80]!r}, only {known}", "outputs")
        outputs = [offered[name] for name in dict.fromkeys(wanted)]
    model, _, number = answer.loaded.version.partition("@")
    return Reply(model, number, outputs, "\n".join(map(_finding_text, answer.findings)))


def _outputs(answer: Answer, wanted: Sequence[str]) -> list[Output]:
    """At least the outputs that are wanted. Labels take work, so they are left out unless they are."""
    outputs = []
    for index, target in enumerate(answer.loaded.targets):
        if not wanted or target.prediction in wanted:
            outputs.append(Output(target.prediction, answer.values(index), _label_parameters(answer, index)))
        if len(target.labels):
            outputs.append(
                Output(target.probabilities, answer.outputs[index], {"classes": target.classes_json})
            )
        suffix = target.prediction.removeprefix("prediction")
        if answer.intervals:
            lower, upper = answer.intervals[index]
            outputs += [Output(f"lower{suffix}", lower), Output(f"upper{suffix}", upper)]
        if answer.shapley_values:
            base, contributions = answer.shapley_values[index]
            columns = orjson.dumps([field.name for field in answer.loaded.model.signature.inputs]).decode()
            outputs += [
                Output(f"base{suffix}", base),
                Output(f"contributions{suffix}", contributions, {"columns": columns}),
            ]
    return outputs


def _label_parameters(answer: Answer, index: int) -> dict[str, str]:
    rule = answer.rules[index]
    about = {}
    if rule.positive is not None and (answer.shapley_values or rule.threshold is not None):
        about["positive"] = orjson.dumps(answer.loaded.targets[index].labels.tolist()[rule.positive]).decode()
    if rule.threshold is not None:
        about["threshold"] = repr(float(rule.threshold))
    return about


def _finding_text(finding: pb.Finding) -> str:
    return f"{finding.message} ({advice(finding.remedies)})" if finding.remedies else finding.message
