"""The Open Inference Protocol, in each way that a tensor can travel. tests/interop has the real clients."""

import struct
from functools import partial

import grpc
import httpx
import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backpropd.api.open_inference.inference import open_inference_pb2 as oip
from tests.e2e.customers import columns, customers, train, train_on_array

TABLE = customers(30)
COLUMNS = columns(TABLE)
DATATYPES = {"f2": "FP16", "f4": "FP32", "f8": "FP64", "i2": "INT16", "i8": "INT64", "u1": "UINT8"}
DATATYPES |= {"b1": "BOOL", "O": "BYTES"}
DTYPES = {name: code for code, name in DATATYPES.items()}
FIELDS = {"FP32": "fp32", "FP64": "fp64", "INT16": "int", "INT64": "int64", "UINT8": "uint", "BOOL": "bool"}
FIELDS |= {"BYTES": "bytes"}
JSON_LENGTH = "Inference-Header-Content-Length"


class Refused(Exception):
    pass


def about(name, array):
    return {"name": name, "datatype": DATATYPES[array.dtype.str[1:]], "shape": array.shape}


def pack(array):
    if array.dtype != object:
        return array.tobytes()
    return b"".join(struct.pack("<I", len(text)) + text for text in map(str.encode, array.flat))


def unpack(raw, datatype):
    if datatype != "BYTES":
        return np.frombuffer(raw, DTYPES[datatype])
    end = 4 + int.from_bytes(raw[:4], "little")
    return [raw[4:end].decode(), *unpack(raw[end:], datatype)] if raw else []


def rpc(channel, method, **fields):
    request, reply = (getattr(oip, method + end) for end in ("Request", "Response"))
    call = channel.unary_unary(f"/inference.GRPCInferenceService/{method}")
    try:
        return reply.FromString(call(request(**fields).SerializeToString()))
    except grpc.RpcError as error:
        raise Refused(f"{error.code().name}: {error.details()}") from None


def over_grpc(channel, is_raw, model, inputs, version="", outputs=()):
    tensors = []
    raw = []
    for name, array in inputs.items():
        tensors.append(tensor := about(name, array))
        if is_raw(array):
            raw.append(pack(array))
        else:
            values = [cell.encode() if isinstance(cell, str) else cell for cell in array.ravel().tolist()]
            tensor["contents"] = {f"{FIELDS[tensor['datatype']]}_contents": values}
    named = {"model_name": model, "model_version": version, "outputs": [{"name": name} for name in outputs]}
    reply = rpc(channel, "ModelInfer", **named, id="7", inputs=tensors, raw_input_contents=raw)
    assert (reply.id, bool(reply.raw_output_contents)) == ("7", bool(raw))
    found = {"version": f"{reply.model_name}@{reply.model_version}"}
    found |= {name: value.string_param for name, value in reply.parameters.items()}
    for index, output in enumerate(reply.outputs):
        if raw:
            values = unpack(reply.raw_output_contents[index], output.datatype)
        else:
            values = getattr(output.contents, f"{FIELDS[output.datatype]}_contents")
            values = [cell.decode() if isinstance(cell, bytes) else cell for cell in values]
        found[output.name] = np.array(values, DTYPES[output.datatype]).reshape(output.shape)
        found |= {name: value.string_param for name, value in output.parameters.items()}
    return found


def over_http(http, is_raw, model, inputs, version="", outputs=()):
    tensors = []
    raw = []
    for name, array in inputs.items():
        raw += [pack(array)] * is_raw(array)
        elements = (
            {"parameters": {"binary_data_size": len(raw[-1])}} if is_raw(array) else {"data": array.tolist()}
        )
        tensors.append(about(name, array) | elements)
    asked = {"inputs": tensors, "outputs": [{"name": name} for name in outputs]}
    text = orjson.dumps(asked | {"id": "7", "parameters": {"binary_data_output": bool(raw)}})
    path = f"/v2/models/{model}{f'/versions/{version}' * bool(version)}/infer"
    response = http.post(
        path, content=b"".join([text, *raw]), headers={JSON_LENGTH: str(len(text))} if raw else {}
    )
    if response.is_error:
        raise Refused(f"{response.status_code}: {response.json()['error']}")
    end = int(response.headers[JSON_LENGTH]) if raw else None
    reply = orjson.loads(response.content[:end])
    assert reply["id"] == "7"
    found = {"version": f"{reply['model_name']}@{reply['model_version']}"} | reply.get("parameters", {})
    for output in reply["outputs"]:
        if raw:
            start = end
            end = end + output["parameters"].pop("binary_data_size")
            output["data"] = unpack(response.content[start:end], output["datatype"])
        found[output["name"]] = np.array(output["data"], DTYPES[output["datatype"]]).reshape(output["shape"])
        found |= output.get("parameters", {})
    return found


@pytest.fixture(scope="module")
def matrix(bp):
    train(bp, "i-churn")
    train(bp, "i-both", ["churn", "late"])
    train(bp, "i-spend", "spend")
    return train_on_array(bp, "i-array")[:20]


@pytest.fixture(scope="module")
def channel(server, matrix):
    with server.channel() as channel:
        yield channel


@pytest.fixture(scope="module")
def http(server, matrix):
    with httpx.Client(base_url=server.http_url, trust_env=False) as client:
        yield client


@pytest.fixture(
    params=[f"{transport} {form}" for transport in ("gRPC", "HTTP") for form in ("raw", "typed", "mixed")]
)
def infer(request, channel, http):
    transport, form = request.param.split()

    def is_raw(array):
        return array.dtype == np.float16 or form == "raw" or (form == "mixed" and array.dtype != object)

    return partial(over_grpc, channel, is_raw) if transport == "gRPC" else partial(over_http, http, is_raw)


def assert_same(found, expected):
    assert (found["version"], orjson.loads(found["classes"])) == (expected.version, expected.classes)
    assert found["prediction"].tolist() == expected.values.tolist()
    np.testing.assert_allclose(found["probabilities"], expected.probabilities, atol=1e-5)


@pytest.mark.parametrize("shape", [[1], [16, 1], [30], [30, 1]], ids=str)
def test_a_tensor_a_column_gets_the_sdks_answers(bp, infer, shape):
    rows = shape[0]
    inputs = {name: values[:rows].reshape(shape) for name, values in reversed(COLUMNS.items())}
    assert_same(infer("i-churn", inputs | {"extra": np.arange(rows)}), bp.predict("i-churn", TABLE[:rows]))


def test_one_tensor_of_any_datatype_gets_the_sdks_answers(bp, infer, matrix):
    for dtype in DATATYPES.keys() - {"O"}:
        rows = np.abs(3 * matrix).astype(dtype)
        assert_same(infer("i-array", {"input-0": rows}), bp.predict("i-array", rows))
    expected = bp.predict("i-array", matrix)
    assert_same(infer("i-array", {"x": matrix.astype(str).astype(object)}), expected)
    assert_same(infer("i-array", {"x": matrix.reshape(-1, 2, 2)}), expected)
    assert_same(infer("i-array", {"x": matrix[0]}), bp.predict("i-array", matrix[:1]))
    assert infer("i-array", {"x": matrix[:0]})["probabilities"].shape == (0, 3)


def test_bfloat16_is_read(bp, channel, matrix):
    upper = matrix.view("u4") >> 16
    tensor = {"name": "x", "datatype": "BF16", "shape": matrix.shape}
    reply = rpc(
        channel,
        "ModelInfer",
        model_name="i-array",
        inputs=[tensor],
        raw_input_contents=[pack(upper.astype("u2"))],
    )
    assert (
        reply.raw_output_contents[1]
        == bp.predict("i-array", (upper << 16).view("f4")).probabilities.tobytes()
    )


@pytest.mark.parametrize("model", ["i-churn", "i-both", "i-spend", "i-array"])
def test_metadata_is_enough_to_make_a_call_and_says_what_comes_back(channel, http, model):
    described = http.get(f"/v2/models/{model}").json()
    assert rpc(channel, "ModelMetadata", name=model) == oip.ModelMetadataResponse(**described)
    inputs = {
        tensor["name"]: np.full(
            [5, *tensor["shape"][1:]],
            {"BYTES": "true", "FP64": 1e9}[tensor["datatype"]],
            DTYPES[tensor["datatype"]],
        )
        for tensor in described["inputs"]
    }
    found = over_grpc(channel, lambda _: True, model, inputs, *described["versions"])
    outputs = [about(name, array) for name, array in found.items() if isinstance(array, np.ndarray)]
    assert [output | {"shape": [-1, *output["shape"][1:]]} for output in outputs] == described["outputs"]


def test_outputs_are_chosen_by_name(bp, infer):
    found = infer("i-both", COLUMNS, "latest", ["prediction_late"])
    assert found.keys() - {"findings"} == {"version", "prediction_late"}
    assert found["prediction_late"].tolist() == bp.predict("i-both", TABLE).values[:, 1].tolist()
    np.testing.assert_allclose(infer("i-spend@1", COLUMNS)["prediction"], bp.predict("i-spend", TABLE).values)


def test_an_unseen_category_is_answered_and_named(infer):
    assert "'contract'" in infer("i-churn", COLUMNS | {"contract": np.full(30, "Weekly", object)})["findings"]


def test_a_wrong_call_is_refused_with_its_cause(infer, matrix):
    for cause, *call in [
        ("no model named 'i-absent'", "i-absent", COLUMNS),
        ("no version 9", "i-churn", COLUMNS, "9"),
        ("already names a version", "i-churn@1", COLUMNS, "2"),
        ("no output 'label', only 'prediction', 'probabilities'", "i-churn", COLUMNS, "", ["label"]),
        ("no inputs", "i-churn", {}),
        ("missing columns 'charges'", "i-churn", {"tenure": COLUMNS["tenure"]}),
        ("'town' has 2 rows, but 'tenure' has 30", "i-churn", COLUMNS | {"town": COLUMNS["town"][:2]}),
        ("'tenure' is one of several", "i-churn", COLUMNS | {"tenure": np.ones((15, 2))}),
        ("row 1, column 'tenure'", "i-churn", COLUMNS | {"tenure": np.full(30, "abc", object)}),
        ("3 columns without names", "i-array", {"x": matrix[:, :3]}),
    ]:
        with pytest.raises(Refused, match=f"^(NOT_FOUND|INVALID_ARGUMENT|400|404): .*{cause}"):
            infer(*call)


@pytest.mark.parametrize(
    ("changes", "raw", "cause"),
    [
        ({"datatype": "FLOAT"}, [bytes(16)], "datatype 'FLOAT'"),
        ({}, [bytes(15)], "not a whole number of FP32"),
        ({}, [bytes(20)], "5 elements, which is not shape"),
        ({}, [bytes(16)] * 2, "there are 2 raw ones"),
        ({"shape": [-1, -4]}, [bytes(16)], "not shape"),
        ({"shape": [2**62, 0]}, [b""], "whose rows no model takes"),
        ({"contents": {"fp64_contents": [1] * 4}}, [], "takes fp32_contents, not fp64_contents"),
        ({"datatype": "FP16"}, [], "only be sent raw"),
        ({"datatype": "BYTES"}, [b"\x09\0\0\0abc"], "cut short"),
        ({"datatype": "BYTES"}, [b"\x01\0\0\0\xff"], "not UTF-8"),
    ],
)
def test_a_tensor_whose_parts_disagree_is_refused(channel, changes, raw, cause):
    tensor = {"name": "x", "datatype": "FP32", "shape": [1, 4]} | changes
    with pytest.raises(Refused, match=f"^INVALID_ARGUMENT: .*{cause}"):
        rpc(channel, "ModelInfer", model_name="i-array", inputs=[tensor], raw_input_contents=raw)


@settings(max_examples=200)
@given(data=st.data())
def test_any_json_gets_an_answer_or_a_refusal(http, data):
    words = ["BYTES", "INT8", "BF16", "prediction", "binary_data_size", "binary_data", "name", "0"]
    scalars = st.sampled_from([None, True, -1, 0, 1, 4, 16, 2**63, 0.5, 1e300, *words])
    values = st.recursive(
        scalars, lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(words), inner)
    )

    def changed(sound, *more):
        return sound | data.draw(st.dictionaries(st.sampled_from([*sound, *more]), values, max_size=2))

    tensor = changed({"name": "x", "datatype": "FP32", "shape": [1, 4], "data": [1, 2, 3, 4]}, "parameters")
    text = orjson.dumps(changed({"inputs": [tensor]}, "id", "outputs", "parameters", "other"))
    body = text + bytes(data.draw(st.sampled_from([0, 16])))
    length = data.draw(st.sampled_from([len(text), -1, 999]))
    reply = http.post("/v2/models/i-array/infer", content=body, headers={JSON_LENGTH: str(length)})
    assert reply.status_code in (200, 400)


def test_health_tells_the_server_from_a_model(channel, http):
    assert rpc(channel, "ServerLive").live
    assert rpc(channel, "ServerReady").ready
    assert rpc(channel, "ServerMetadata") == oip.ServerMetadataResponse(**http.get("/v2").json())
    for version, is_ready in (("1", True), ("latest", True), ("2", False)):
        assert rpc(channel, "ModelReady", name="i-array", version=version).ready == is_ready
        assert http.get(f"/v2/models/i-array/versions/{version}/ready").is_success == is_ready
