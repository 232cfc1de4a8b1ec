"""Thresholds, intervals, reasons, drift and every kind of column, the same through each face."""

import grpc
import httpx
import numpy as np
import orjson
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

import backprop
from backprop import v1 as pb
from backprop.v1.prediction_pb2_grpc import PredictionServiceStub
from backprop.wire import decode_tensor
from backpropd.api.open_inference.inference import open_inference_pb2 as oip
from tests.e2e.customers import INPUTS, customers, records, train
from tests.e2e.test_inference import Refused, rpc

ROWS = records(customers(20, seed=3))


def from_message(prediction):
    [target] = prediction.targets
    values = decode_tensor(target.values)
    tensors = {"lower": target.lower, "upper": target.upper, "probabilities": target.probabilities}
    tensors |= {"base": target.explanation.base, "contributions": target.explanation.contributions}
    found = {name: decode_tensor(tensor) for name, tensor in tensors.items() if tensor.shape}
    found["prediction"] = np.array(target.classes)[values] if target.classes else values
    found |= {"threshold": target.threshold} if target.HasField("threshold") else {}
    found |= {"positive": target.positive} if target.positive else {}
    return found | ({"columns": target.explanation.columns[:]} if target.explanation.columns else {})


@pytest.fixture(scope="module")
def faces(server, bp):
    """Each takes a model, records and what is asked, and gives the answer's parts under the same names."""
    train(bp, "a-churn", epochs=20)
    train(bp, "a-spend", "spend", epochs=20)
    with server.channel() as channel, httpx.Client(base_url=server.http_url, trust_env=False) as http:
        stub = PredictionServiceStub(channel)

        def request(kind, model, rows, asks):
            return kind(model=model, rows=pb.Rows(records_json=orjson.dumps(rows)), **asks)

        def unary(model, rows, **asks):
            return from_message(stub.Predict(request(pb.PredictRequest, model, rows, asks)))

        def stream(model, rows, **asks):
            [reply] = stub.StreamPredict(iter([request(pb.StreamPredictRequest, model, rows, asks)]))
            return from_message(reply)

        def batch(model, rows, **asks):
            requests = [request(pb.PredictRequest, model, [row], own) for row in rows for own in (asks, {})]
            results = stub.BatchPredict(pb.BatchPredictRequest(requests=requests)).results
            if results[0].code:
                raise Refused(results[0].message)
            assert not any(result.code or result.prediction.targets[0].positive for result in results[1::2])
            each = [from_message(result.prediction) for result in results[::2]]
            arrays = [name for name, value in each[0].items() if isinstance(value, np.ndarray)]
            return each[0] | {name: np.concatenate([part[name] for part in each]) for name in arrays}

        def post(path, content, **query):
            reply = http.post(path, content=orjson.dumps(content), params=query)
            if not reply.is_success:
                raise Refused(reply.json()["error"])
            return reply.json()

        def from_json(reply):
            found = reply | reply.pop("explanation", {}) | {"prediction": reply["predictions"]}
            others = ("version", "findings", "classes", "predictions", "explanation")
            return {name: value for name, value in found.items() if name not in others}

        def json_body(model, rows, **asks):
            return from_json(post(f"/v1/models/{model}/predict", {"records": rows, **asks}))

        def json_query(model, rows, **asks):
            return from_json(post(f"/v1/models/{model}/predict", rows, **asks))

        def texts_of(rows):
            columns = {
                name: ["" if row[name] is None else str(row[name]) for row in rows] for name in rows[0]
            }
            return [
                ({"name": name, "datatype": "BYTES", "shape": [len(rows)]}, columns[name]) for name in columns
            ]

        def from_outputs(outputs):
            found = {}
            for name, shape, values, parameters in outputs:
                found[name] = np.reshape(values, shape)
                found |= {key: orjson.loads(text) for key, text in parameters.items() if key != "classes"}
            return found

        def v2_http(model, rows, **asks):
            inputs = [tensor | {"data": texts} for tensor, texts in texts_of(rows)]
            outputs = post(f"/v2/models/{model}/infer", {"inputs": inputs, "parameters": asks})["outputs"]
            return from_outputs((o["name"], o["shape"], o["data"], o.get("parameters", {})) for o in outputs)

        def v2_grpc(model, rows, **asks):
            inputs = [
                t | {"contents": {"bytes_contents": map(str.encode, texts)}} for t, texts in texts_of(rows)
            ]
            parameters = {
                name: oip.InferParameter(**{"bool_param" if name == "explain" else "double_param": value})
                for name, value in asks.items()
            }
            reply = rpc(channel, "ModelInfer", model_name=model, inputs=inputs, parameters=parameters)
            return from_outputs(
                (
                    output.name,
                    output.shape[:],
                    [v.decode() if isinstance(v, bytes) else v for v in output.contents.ListFields()[0][1]],
                    {key: value.string_param for key, value in output.parameters.items()},
                )
                for output in reply.outputs
            )

        yield [unary, stream, batch, json_body, json_query, v2_http, v2_grpc]


def agreed(faces, model, rows, **asks):
    expected, *others = (face(model, rows, **asks) for face in faces)
    for face, found in zip(faces[1:], others, strict=True):
        assert found.keys() == expected.keys(), face.__name__
        for name, value in expected.items():
            if np.asarray(value).dtype.kind == "f":
                tolerance = 1e-5 * np.abs(value).max() + 1e-6
                np.testing.assert_allclose(found[name], value, atol=tolerance, err_msg=face.__name__)
            else:
                np.testing.assert_array_equal(found[name], value, face.__name__)
    return expected


def test_a_call_that_asks_for_nothing_gets_nothing_more(faces):
    assert agreed(faces, "a-churn", ROWS).keys() == {"prediction", "probabilities"}
    assert agreed(faces, "a-spend", ROWS).keys() == {"prediction"}


def test_a_threshold_chooses_the_labels_and_reasons_add_up_to_the_probability(faces):
    found = agreed(faces, "a-churn", ROWS, threshold=0.05, explain=True)
    chance = found["probabilities"][:, ["No", "Yes"].index(found["positive"])]
    assert (found["threshold"], found["columns"]) == (0.05, INPUTS)
    assert ((chance >= 0.05) != (chance >= 0.5)).any()
    np.testing.assert_array_equal(found["prediction"] == found["positive"], chance >= 0.05)
    np.testing.assert_allclose(found["base"] + found["contributions"].sum(axis=1), chance, atol=1e-4)


def test_a_surer_interval_is_wider(faces):
    narrow, wide = (agreed(faces, "a-spend", ROWS, interval=level) for level in (0.5, 0.95))
    assert (np.diff([wide["lower"], narrow["lower"], narrow["upper"], wide["upper"]], axis=0) > 0).all()


@pytest.mark.parametrize(
    ("model", "asks", "cause"),
    [
        ("a-churn", {"threshold": 20.0}, "from 0 to 1"),
        ("a-spend", {"interval": 90.0}, "such as 0.9"),
        ("a-churn", {"interval": 0.9}, "interval"),
        ("a-spend", {"threshold": 0.5}, "threshold"),
    ],
)
def test_every_face_refuses_what_cannot_be_given(faces, model, asks, cause):
    for face in faces:
        with pytest.raises((Refused, grpc.RpcError), match=cause):
            face(model, ROWS, **asks)


def test_texts_and_numbers_with_words_reach_the_model_through_every_face(bp, faces, server):
    chance = np.random.default_rng(0)
    is_glad, is_new = chance.random((2, 600)) < [[0.5], [0.15]]
    fillers = chance.choice([f"word{number}" for number in range(200)], (600, 6))
    notes = [
        " ".join([*words, "splendid" if glad else "awful"])
        for words, glad in zip(fillers, is_glad, strict=True)
    ]
    ages = np.where(is_new, "NEW", chance.uniform(1, 9, 600).round(2).astype(str))
    table = pd.DataFrame(
        {"note": notes, "age": ages, "price": 10.0 * is_glad + 20 * is_new + chance.random(600)}
    )
    bp.train(table, "price", model="a-words").wait()

    unseen = [f"word1 word2 word3 word4 word5 word6 {mood}" for mood in ("awful", "splendid")]
    rows = [{"note": note, "age": age} for note in unseen for age in ("3", "NEW")]
    found = agreed(faces, "a-words", rows, explain=True)
    np.testing.assert_allclose(found["prediction"], [0.5, 20.5, 10.5, 30.5], atol=4)
    inputs = httpx.get(f"{server.http_url}/v2/models/a-words", trust_env=False).json()["inputs"]
    assert [tensor["datatype"] for tensor in inputs] == ["BYTES", "BYTES"]


def gauges(server, version):
    text = httpx.get(f"{server.http_url}/metrics", trust_env=False).text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return {(s.name, s.labels.get("column")): s.value for s in samples if s.labels.get("version") == version}


def test_every_faces_rows_count_once_towards_drift_and_evaluations_do_not(bp, faces, server):
    train(bp, "a-watched")
    assert bp.drift("a-watched").row_count == 0
    bp.evaluate("a-watched", customers())
    for seed, face in enumerate(faces):
        face("a-watched", records(customers(40, seed + 1)))
    usual = bp.drift("a-watched")
    assert usual.row_count == 40 * (len(faces) + 1), "the batch sends each row twice"
    assert gauges(server, "a-watched@1")["backprop_drifted_columns", None] == 0

    in_cents = customers(500, 9).eval("charges = charges * 100")
    assert [finding.columns for finding in bp.predict("a-watched", in_cents).findings].count(["charges"]) == 1
    for report in (bp.drift("a-watched"), bp.drift("a-watched", in_cents)):
        assert [column.name for column in report.columns if column.drifted] == ["charges"]
    shown = gauges(server, "a-watched@1")
    assert shown["backprop_drifted_columns", None] == 1
    assert shown["backprop_drift_score", "charges"] > shown["backprop_drift_score", "tenure"]


def test_a_large_sorted_file_is_sampled_evenly(bp, tmp_path):
    train(bp, "a-sampled")
    customers().sample(70_000, replace=True, random_state=0).sort_values("tenure").to_csv(
        tmp_path / "rows.csv", index=False
    )
    bp.predict("a-sampled", tmp_path / "rows.csv")
    report = bp.drift("a-sampled")
    assert 900 < report.row_count < 2300
    assert not any(column.drifted for column in report.columns)


def test_counts_outlive_their_server(start_server):
    server = start_server()
    with server.client() as bp:
        train(bp, "lasting")
        bp.predict("lasting", ROWS)
        server.stop()
        server.start()
        bp.predict("lasting", ROWS)
        assert bp.drift("lasting").row_count == 2 * len(ROWS)
        bp.models.delete("lasting")
        with pytest.raises(backprop.NotFound):
            bp.drift("lasting")
