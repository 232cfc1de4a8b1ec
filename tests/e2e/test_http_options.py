"""A mistyped option is refused, with the nearest name, and never ignored."""

import grpc
import httpx
import pytest

from backpropd.api.open_inference.inference import open_inference_pb2 as oip
from tests.e2e.customers import INPUTS, customers, records, train
from tests.e2e.pages import visitor

ROW = records(customers(1))[0]
PREDICT = "/v1/models/o-churn/predict"
INFER = "/v2/models/o-churn/infer"
TENSOR = {"name": "rows", "datatype": "BYTES", "shape": [1, len(INPUTS)], "data": list(ROW.values())}


@pytest.fixture(scope="module")
def http(server, bp):
    train(bp, "o-churn")
    with httpx.Client(base_url=server.http_url, trust_env=False) as client:
        yield client


@pytest.mark.parametrize(
    ("path", "body", "advice"),
    [
        (f"{PREDICT}?treshold=0.9", [ROW], "did you mean 'threshold'?"),
        (f"{PREDICT}?Threshold=0.9", ROW, "did you mean 'threshold'?"),
        (f"{PREDICT}?cutoff=0.9", ROW, "it takes 'threshold', 'interval', 'explain'"),
        (PREDICT, {"records": [ROW], "treshold": 0.9}, "did you mean 'threshold'?"),
        (PREDICT, {"instances": [ROW], "explan": True}, "did you mean 'explain'?"),
        (PREDICT, {"dataframe_records": [ROW], "params": {"intervall": 0.9}}, "did you mean 'interval'?"),
        (PREDICT, {"records": [ROW], "instances": [ROW]}, "no option 'instances'"),
        (f"{INFER}?threshold=0.9", {"inputs": [TENSOR]}, "no option 'threshold' in the query"),
        (INFER, {"inputs": [TENSOR], "parameters": {"treshold": 0.9}}, "did you mean 'threshold'?"),
        (INFER, {"inputs": [TENSOR], "paramters": {"threshold": 0.9}}, "did you mean 'parameters'?"),
        (INFER, {"inputs": [TENSOR], "threshold": 0.9}, "in the request's parameters"),
        (INFER, {"inputs": [TENSOR | {"parameters": {"threshold": 0.9}}]}, "in the request's parameters"),
        (INFER, {"inputs": [TENSOR | {"parameters": {f"p{n}": 1}} for n in range(101)]}, "at most 100"),
        (INFER, {"inputs": [TENSOR], "outputs": [{"name": "prediction", "params": {}}]}, "'parameters'"),
    ],
)
def test_a_prediction_with_an_unknown_option_is_refused(http, path, body, advice):
    reply = http.post(path, json=body)
    assert reply.status_code == 400
    assert advice in reply.json()["error"]


@pytest.mark.parametrize(
    "path", ["/metrics", "/openapi.json", "/v2", "/v2/models/o-churn", "/jobs", "/models"]
)
def test_every_other_route_refuses_an_unknown_query(http, path):
    assert http.get(path).status_code == 200
    assert http.get(path, params={"verison": 1}).status_code == 400


def test_a_probe_is_answered_whatever_its_query(http):
    assert http.get("/healthz?verbose=1").is_success


def test_a_form_with_an_unknown_field_is_refused(server, http):
    with visitor(server) as web:
        reply = web.post("/models/o-churn/1/predict", data={"treshold": "0.9"})
    assert reply.status_code == 400
    assert "did you mean &#39;threshold&#39;?" in reply.text


@pytest.mark.parametrize(
    "body",
    [
        {"records": [ROW | {"treshold": 1}], "threshold": 0.9},
        {"instances": [ROW], "signature_name": "serving_default", "parameters": {"threshold": 0.9}},
        {"dataframe_records": [ROW], "params": {"threshold": 0.9}},
    ],
)
def test_extra_columns_and_other_tools_members_are_allowed(http, body):
    assert http.post(PREDICT, json=body).json()["threshold"] == 0.9


def test_the_inference_protocol_allows_a_clients_own_parameters(http):
    own = {"priority": 1, "timeout": 10, "sequence_id": 3, "content_type": "pd", "internal_id": "a"}
    assert http.post(INFER, json={"inputs": [TENSOR], "parameters": own}).is_success


def test_the_inference_protocol_refuses_a_mistyped_parameter_on_grpc_too(server, http):
    contents = {"bytes_contents": [str(value or "").encode() for value in ROW.values()]}
    tensor = {"name": "rows", "datatype": "BYTES", "shape": TENSOR["shape"], "contents": contents}
    request = oip.ModelInferRequest(model_name="o-churn", inputs=[tensor])
    request.parameters["treshold"].double_param = 0.9
    with server.channel() as channel, pytest.raises(grpc.RpcError, match="did you mean 'threshold'"):
        channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")(request.SerializeToString())
