"""Thresholds, intervals, reasons, drift and every kind of column, the same through each transport."""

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
from tests.e2e.pages import visitor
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


def from_json(reply):
    found = reply | reply.pop("explanation", {}) | {"prediction": reply["predictions"]}
    others = ("version", "findings", "classes", "predictions", "explanation")
    return {name: value for name, value in found.items() if name not in others}


def from_outputs(outputs):
    found = {}
    for name, shape, values, parameters in outputs:
        found[name] = np.reshape(values, shape)
        found |= {key: orjson.loads(text) for key, text in parameters.items() if key != "classes"}
    return found


def request(kind, model, rows, options):
    return kind(model=model, rows=pb.Rows(records_json=orjson.dumps(rows)), **options)


def texts_of(rows):
    columns = {name: ["" if row[name] is None else str(row[name]) for row in rows] for name in rows[0]}
    return [({"name": name, "datatype": "BYTES", "shape": [len(rows)]}, columns[name]) for name in columns]


class Transports:
    """Each method takes a model, records and options, and gives the answer's parts under the same names."""

    def __init__(self, channel, http):
        self._channel = channel
        self._stub = PredictionServiceStub(channel)
        self._http = http

    def unary(self, model, rows, **options):
        return from_message(self._stub.Predict(request(pb.PredictRequest, model, rows, options)))

    def stream(self, model, rows, **options):
        [reply] = self._stub.StreamPredict(iter([request(pb.StreamPredictRequest, model, rows, options)]))
        return from_message(reply)

    def kept_stream(self, model, rows, **options):
        message = pb.StreamBatchPredictRequest(requests=[request(pb.PredictRequest, model, rows, options)])
        [reply] = self._stub.StreamBatchPredict(iter([message]))
        [result] = reply.results
        if result.code:
            raise Refused(result.message)
        return from_message(result.prediction)

    def batch(self, model, rows, **options):
        requests = [request(pb.PredictRequest, model, [row], own) for row in rows for own in (options, {})]
        results = self._stub.BatchPredict(pb.BatchPredictRequest(requests=requests)).results
        if results[0].code:
            raise Refused(results[0].message)
        assert not any(result.code or result.prediction.targets[0].positive for result in results[1::2])
        each = [from_message(result.prediction) for result in results[::2]]
        arrays = [name for name, value in each[0].items() if isinstance(value, np.ndarray)]
        return each[0] | {name: np.concatenate([part[name] for part in each]) for name in arrays}

    def json_body(self, model, rows, **options):
        return from_json(self._post(f"/v1/models/{model}/predict", {"records": rows, **options}))

    def json_query(self, model, rows, **options):
        return from_json(self._post(f"/v1/models/{model}/predict", rows, **options))

    def v2_http(self, model, rows, **options):
        inputs = [tensor | {"data": texts} for tensor, texts in texts_of(rows)]
        outputs = self._post(f"/v2/models/{model}/infer", {"inputs": inputs, "parameters": options})[
            "outputs"
        ]
        return from_outputs((o["name"], o["shape"], o["data"], o.get("parameters", {})) for o in outputs)

    def v2_grpc(self, model, rows, **options):
        inputs = [t | {"contents": {"bytes_contents": map(str.encode, texts)}} for t, texts in texts_of(rows)]
        parameters = {
            name: oip.InferParameter(**{"bool_param" if name == "explain" else "double_param": value})
            for name, value in options.items()
        }
        reply = rpc(self._channel, "ModelInfer", model_name=model, inputs=inputs, parameters=parameters)
        return from_outputs(
            (
                output.name,
                output.shape[:],
                [v.decode() if isinstance(v, bytes) else v for v in output.contents.ListFields()[0][1]],
                {key: value.string_param for key, value in output.parameters.items()},
            )
            for output in reply.outputs
        )

    def _post(self, path, content, **query):
        reply = self._http.post(path, content=orjson.dumps(content), params=query)
        if not reply.is_success:
            raise Refused(reply.json()["error"])
        return reply.json()


@pytest.fixture(scope="module")
def transports(server, bp):
    train(bp, "a-churn", epochs=20)
    train(bp, "a-spend", "spend", epochs=20)
    with server.channel() as channel, httpx.Client(base_url=server.http_url, trust_env=False) as http:
        by = Transports(channel, http)
        yield [
            by.unary,
            by.stream,
            by.kept_stream,
            by.batch,
            by.json_body,
            by.json_query,
            by.v2_http,
            by.v2_grpc,
        ]


def agreed(transports, model, rows, **options):
    expected, *others = (transport(model, rows, **options) for transport in transports)
    for transport, found in zip(transports[1:], others, strict=True):
        assert found.keys() == expected.keys(), transport.__name__
        for name, value in expected.items():
            if np.asarray(value).dtype.kind == "f":
                tolerance = 1e-5 * np.abs(value).max() + 1e-6
                np.testing.assert_allclose(found[name], value, atol=tolerance, err_msg=transport.__name__)
            else:
                np.testing.assert_array_equal(found[name], value, transport.__name__)
    return expected


def test_a_call_that_asks_for_nothing_gets_nothing_more(transports):
    assert agreed(transports, "a-churn", ROWS).keys() == {"prediction", "probabilities"}
    assert agreed(transports, "a-spend", ROWS).keys() == {"prediction"}


def test_a_threshold_chooses_the_labels_and_reasons_add_up_to_the_probability(transports):
    found = agreed(transports, "a-churn", ROWS, threshold=0.05, explain=True)
    probability = found["probabilities"][:, ["No", "Yes"].index(found["positive"])]
    assert (found["threshold"], found["columns"]) == (0.05, INPUTS)
    assert ((probability >= 0.05) != (probability >= 0.5)).any()
    np.testing.assert_array_equal(found["prediction"] == found["positive"], probability >= 0.05)
    np.testing.assert_allclose(found["base"] + found["contributions"].sum(axis=1), probability, atol=1e-4)


def test_a_surer_interval_is_wider(transports):
    narrow, wide = (agreed(transports, "a-spend", ROWS, interval=level) for level in (0.5, 0.95))
    assert (np.diff([wide["lower"], narrow["lower"], narrow["upper"], wide["upper"]], axis=0) > 0).all()


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("a-churn", {"threshold": 20.0}, "from 0 to 1"),
        ("a-spend", {"interval": 90.0}, "such as 0.9"),
        ("a-churn", {"interval": 0.9}, "interval"),
        ("a-spend", {"threshold": 0.5}, "threshold"),
    ],
)
def test_every_transport_refuses_what_cannot_be_given(transports, model, options, cause):
    for transport in transports:
        with pytest.raises((Refused, grpc.RpcError), match=cause):
            transport(model, ROWS, **options)


def test_texts_and_numbers_with_words_reach_the_model_through_every_transport(bp, transports, server):
    random = np.random.default_rng(0)
    is_glad, is_new = random.random((2, 600)) < [[0.5], [0.15]]
    fillers = random.choice([f"word{number}" for number in range(200)], (600, 6))
    notes = [
        " ".join([*words, "splendid" if glad else "awful"])
        for words, glad in zip(fillers, is_glad, strict=True)
    ]
    ages = np.where(is_new, "NEW", random.uniform(1, 9, 600).round(2).astype(str))
    table = pd.DataFrame(
        {"note": notes, "age": ages, "price": 10.0 * is_glad + 20 * is_new + random.random(600)}
    )
    bp.train(table, "price", model="a-words").wait()

    unseen = [f"word1 word2 word3 word4 word5 word6 {mood}" for mood in ("awful", "splendid")]
    rows = [{"note": note, "age": age} for note in unseen for age in ("3", "NEW")]
    found = agreed(transports, "a-words", rows, explain=True)
    np.testing.assert_allclose(found["prediction"], [0.5, 20.5, 10.5, 30.5], atol=4)
    inputs = httpx.get(f"{server.http_url}/v2/models/a-words", trust_env=False).json()["inputs"]
    assert [tensor["datatype"] for tensor in inputs] == ["BYTES", "BYTES"]


def gauges(server, version):
    text = httpx.get(f"{server.http_url}/metrics", trust_env=False).text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return {(s.name, s.labels.get("column")): s.value for s in samples if s.labels.get("version") == version}


def test_every_transports_rows_count_once_towards_drift_and_evaluations_do_not(bp, transports, server):
    train(bp, "a-watched")
    assert bp.drift("a-watched").row_count == 0
    bp.evaluate("a-watched", customers())
    for seed, transport in enumerate(transports):
        transport("a-watched", records(customers(40, seed + 1)))
    usual = bp.drift("a-watched")
    assert usual.row_count == 40 * (len(transports) + 1), "the batch sends each row twice"
    assert gauges(server, "a-watched@1")["backprop_drifted_columns", None] == 0
    assert gauges(server, "a-watched@1")["backprop_serious_drift", None] == 0

    in_cents = customers(500, 9).eval("charges = charges * 100")
    assert [finding.columns for finding in bp.predict("a-watched", in_cents).findings].count(["charges"]) == 1
    for report in (bp.drift("a-watched"), bp.drift("a-watched", in_cents)):
        assert [column.name for column in report.columns if column.drifted] == ["charges"]
    shown = gauges(server, "a-watched@1")
    assert shown["backprop_drifted_columns", None] == shown["backprop_serious_drift", None] == 1
    assert shown["backprop_drift_score", "charges"] > shown["backprop_drift_score", "tenure"]


def test_what_is_tried_on_the_dashboard_does_not_count_towards_drift(server, bp):
    train(bp, "a-tried")
    with visitor(server) as web:
        assert web.post("/models/a-tried/1/predict", data={}).is_success
        web.get("/models/a-tried/1/trace")  # this predicts some rows of the table, to choose one
        assert web.post("/models/a-tried/1/download", content=customers().to_csv(index=False)).is_success
    assert bp.drift("a-tried").row_count == 0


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


def test_an_answer_that_does_not_fit_into_a_batchs_reply_is_not_counted(start_server):
    server = start_server(max_message_bytes=100_000)
    with server.client() as bp, server.channel() as channel:
        train(bp, "crowded")
        requests = [
            request(pb.PredictRequest, "crowded", ROWS[:1], {"readable": True, "explain": True})
        ] * 300
        results = (
            PredictionServiceStub(channel).BatchPredict(pb.BatchPredictRequest(requests=requests)).results
        )
        answered = sum(not result.code for result in results)
        assert 0 < answered < len(requests)
        assert bp.drift("crowded").row_count == answered
