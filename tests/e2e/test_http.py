"""Plain JSON, as curl sends it."""

import gzip
import json
import socket

import httpx
import numpy as np
import orjson
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backpropd.api.ports import listening_socket
from backpropd.config.settings import Address
from backpropd.core.access import Role, add_token
from tests.e2e.customers import INPUTS, customers, records, train, train_on_array

ROWS = records(customers(100))
PATH = "/v1/models/{reference}/predict"


@pytest.fixture(scope="module")
def http(server, bp):
    train(bp, "h-churn")
    with httpx.Client(base_url=server.http_url, trust_env=False) as client:
        yield client


@pytest.fixture(scope="module")
def post(http):
    """Returns the status and the reply, whose members must be those of the server's OpenAPI description."""
    schemas = http.get("/openapi.json").json()["components"]["schemas"]

    def post(content, reference="h-churn", **headers):
        body = content if isinstance(content, bytes) else orjson.dumps(content)
        reply = http.post(PATH.format(reference=reference), content=body, headers=headers)
        schema, more = (
            (schemas["Reply"], schemas["Answers"]["properties"])
            if reply.is_success
            else (schemas["Error"], {})
        )
        assert set(schema["required"]) <= reply.json().keys() <= {*schema["properties"], *more}
        return reply.status_code, reply.json()

    return post


@pytest.mark.parametrize(
    ("content", "count"),
    [({"records": ROWS}, 100), (ROWS[:3], 3), (ROWS[0], 1), ([list(row.values()) for row in ROWS], 100)],
    ids=["records", "a bare list", "a bare record", "by position"],
)
def test_json_gets_the_sdks_answers(bp, post, content, count):
    expected = bp.predict("h-churn", customers(100)[:count])
    status, reply = post(content)
    assert (status, reply["version"], reply["classes"]) == (200, "h-churn@1", ["No", "Yes"])
    assert reply["predictions"] == expected.values.tolist()
    np.testing.assert_allclose(reply["probabilities"], expected.probabilities, atol=1e-5)


TABLE = customers(100)[INPUTS]
LISTS = [list(row.values()) for row in ROWS]


@pytest.mark.parametrize(
    "body",
    [
        json.dumps([{name: np.nan if cell is None else cell for name, cell in row.items()} for row in ROWS]),
        json.dumps({"instances": ROWS}),
        json.dumps({"instances": LISTS}),
        json.dumps({"dataframe_records": ROWS}),
        json.dumps({"dataframe_split": {"columns": INPUTS[::-1], "data": [row[::-1] for row in LISTS]}}),
        json.dumps({"inputs": {name: [row[name] for row in ROWS] for name in INPUTS}}),
        TABLE.to_json(date_format="iso"),
        TABLE.to_json(date_format="iso", orient="split"),
        TABLE.assign(joined=(TABLE["joined"] - pd.Timestamp(0)).dt.total_seconds() * 1000).to_json(),
    ],
    ids=[
        "NaN",
        "instances",
        "arrays",
        "MLflow",
        "split",
        "columns",
        "pandas",
        "pandas split",
        "milliseconds",
    ],
)
def test_other_tools_bodies_get_the_same_answers(post, body):
    status, reply = post(body.encode())
    assert status == 200, reply
    np.testing.assert_allclose(reply["probabilities"], post(ROWS)[1]["probabilities"], atol=1e-5)


def test_nan_inside_a_text_stays_and_infinity_is_no_gap(post):
    _, reply = post(json.dumps(ROWS[0] | {"tenure": np.nan, "contract": "NaN a month"}).encode())
    assert "'NaN a month'" in reply["findings"][0]["message"]
    status, reply = post(json.dumps(ROWS[0] | {"tenure": np.nan, "charges": np.inf}).encode())
    assert (status, "column 'charges'" in reply["error"]) == (400, True)


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="this machine has no IPv6")
def test_an_ipv6_listener_takes_ipv4_callers_too():
    with listening_socket(Address("::ffff:127.0.0.1", 0)) as listener:
        socket.create_connection(("127.0.0.1", listener.getsockname()[1])).close()


def test_labels_keep_their_type_and_several_targets_their_names(bp, post):
    matrix = train_on_array(bp, "h-array")
    _, reply = post(matrix.tolist(), "h-array@1")
    assert (reply["classes"], reply["predictions"]) == (
        [3, 10, 62],
        bp.predict("h-array", matrix).values.tolist(),
    )
    np.testing.assert_allclose(reply["expected"], np.dot(reply["probabilities"], [3, 10, 62]), rtol=1e-5)

    train(bp, "h-both", ["churn", "late"])
    targets = post(ROWS, "h-both")[1]["targets"]
    assert list(map(str, targets["late"]["classes"])) == ["False", "True"]
    both = np.array([targets[name]["predictions"] for name in ("churn", "late")], object)
    assert both.T.tolist() == bp.predict("h-both", ROWS).values.tolist()

    train(bp, "h-numbers", ["spend", "plan"])
    targets = post(ROWS, "h-numbers")[1]["targets"]
    assert targets["spend"] == {"predictions": bp.predict("h-numbers", ROWS).values[:, 0].tolist()}


def test_an_unseen_category_is_answered_and_named(post):
    status, reply = post(ROWS[0] | {"contract": "Weekly"})
    assert (status, [finding["columns"] for finding in reply["findings"]]) == (200, [["contract"]])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"tenure=3", "not JSON"),
        (b'{"tenure": NaN', "not JSON"),
        ("text", '{"records": [...]}'),
        ([ROWS[0], [1]], '{"records": [...]}'),
        ({"records": []}, "no rows"),
        ([[1, 2], [1]], "row 2 has 1 values, not 2"),
        ([[1, "a"]], "2 columns without names"),
        ({"dataframe_split": {"columns": ["a"], "data": [[1, 2]]}}, "row 1 has 2 values, not 1"),
        ({"tenure": [1, 2], "charges": [1]}, "the same number of rows"),
        ({"tenure": {"0": 1}, "charges": {"1": 1}}, "the same rows"),
        ({"tenure": 3}, "'charges'"),
        ([ROWS[0], ROWS[0] | {"tenure": "abc"}], "row 2, column 'tenure'"),
    ],
)
def test_a_bad_body_is_refused_with_its_cause(post, content, cause):
    status, reply = post(content)
    assert status == 400
    assert cause in reply["error"]


def test_what_is_not_there_is_a_404_in_json(http, post):
    assert post(ROWS[0], "h-chrun") == (
        404,
        {"error": "no model named 'h-chrun'; did you mean 'h-churn'?", "field": "model"},
    )
    assert "/openapi.json" in http.post("/v1/predict").json()["error"]


@settings(max_examples=100)
@given(data=st.data())
def test_any_json_gets_an_answer_or_a_refusal(http, data):
    scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=5)
    keys = st.sampled_from([*ROWS[0], "records", "dataframe_split", "columns", "data"])
    values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=6) | st.dictionaries(keys, inner))
    content = data.draw(values | st.dictionaries(keys, values).map(lambda changes: ROWS[0] | changes))
    assert http.post(PATH.format(reference="h-churn"), content=orjson.dumps(content)).status_code in (
        200,
        400,
    )


@pytest.mark.parametrize(
    "headers", [{"host": "shop.example"}, {"origin": "https://shop.example"}, {"origin": "null"}]
)
def test_a_web_page_cannot_call_a_server_without_tokens(http, post, headers):
    assert post(ROWS[0], **headers)[0] == 403
    assert http.post("/v2/models/h-churn/infer", headers=headers).status_code == 403
    assert post(ROWS[0], origin=str(http.base_url))[0] == 200


def test_a_body_may_be_compressed(post):
    packed = gzip.compress(orjson.dumps(ROWS))
    how = {"content-encoding": "gzip"}
    assert post(packed, **how) == post(ROWS)
    assert "cut short" in post(packed[:-9], **how)[1]["error"]
    assert "not gzip" in post(ROWS, **how)[1]["error"]


def test_tokens_and_the_size_limit_guard_every_route(start_server, tmp_path):
    token = add_token(tmp_path / "tokens", Role.PREDICT, "")
    server = start_server(tokens_file=tmp_path / "tokens", max_message_bytes=10_000)
    posts = ["/v1/models/m/predict", "/v2/models/m/infer", "/v2/models/m/versions/1/infer"]
    gets = ["/openapi.json", "/v2/", "/v2/models/m", "/v2/models/m/ready", "/v2/models/m/versions/1"]
    with httpx.Client(base_url=server.http_url, trust_env=False) as http:
        assert {reply.status_code for reply in [*map(http.post, posts), *map(http.get, gets)]} == {401}
        assert all(http.get(f"/v2/health/{probe}").json()[probe] for probe in ("live", "ready"))
        http.headers["authorization"] = f"Bearer {token}"
        assert [http.get(path).status_code for path in gets] == [200, 200, 404, 404, 404]
        large = b" " * 10_001
        for path in posts:
            for content, encoding in (
                (large, "identity"),
                (iter([large]), "identity"),
                (gzip.compress(large), "gzip"),
            ):
                reply = http.post(path, content=content, headers={"content-encoding": encoding})
                assert reply.status_code == 413
                assert "--max-message-bytes" in reply.json()["error"]
