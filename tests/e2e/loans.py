"""Loans with the columns that a prediction log has to keep, and ways to ask about them."""

import httpx
import numpy as np
import pandas as pd
from sklearn import metrics

from backpropd.api.open_inference.inference import open_inference_pb2 as oip

INPUTS = ["amount", "town", "day"]


def loans(rows, seed, flipped=False):
    random = np.random.default_rng(seed)
    amount = random.uniform(1, 9, rows).round(2)
    town = random.choice(["Leeds", "York", "Hull"], rows)
    risk = amount - 5 + 2 * (town == "Hull") + random.logistic(size=rows)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 300, rows), "D")
    return pd.DataFrame(
        {
            "loan": [f"L{seed}-{number}" for number in range(rows)],
            "amount": amount,
            "town": town,
            "day": days.strftime("%Y-%m-%d"),
            "bad": np.where((risk > 0) != flipped, "yes", "no"),
        }
    )


def train_and_log(bp, model, **settings):
    version = bp.train(loans(600, 0), "bad", model=model, epochs=30, split="random").wait()
    bp.log.enable(model, **{"key": "loan"} | settings)
    return version


def over_sdk(server, model, rows, **access):
    with server.client(**access) as bp:
        return bp.predict(model, rows.drop(columns="bad")).probabilities[:, 1]


def over_json(server, model, rows):
    body = {"records": rows.drop(columns="bad").to_dict("records")}
    reply = httpx.post(f"{server.http_url}/v1/models/{model}/predict", json=body, trust_env=False)
    return np.array(reply.raise_for_status().json()["probabilities"], np.float32)[:, 1]


def over_inference_http(server, model, rows):
    inputs = [
        {
            "name": name,
            "datatype": "FP64" if name == "amount" else "BYTES",
            "shape": [len(rows)],
            "data": [*rows[name]],
        }
        for name in ("loan", *INPUTS)
    ]
    body = {"inputs": inputs, "outputs": [{"name": "probabilities"}]}
    reply = httpx.post(f"{server.http_url}/v2/models/{model}/infer", json=body, trust_env=False)
    return np.array(reply.raise_for_status().json()["outputs"][0]["data"], np.float32)[1::2]


def over_inference_grpc(server, model, rows):
    request = oip.ModelInferRequest(model_name=model, outputs=[{"name": "probabilities"}])
    request.inputs.add(
        name="amount", datatype="FP64", shape=[len(rows)], contents={"fp64_contents": rows.amount}
    )
    for name in ("loan", "town", "day"):
        contents = {"bytes_contents": [cell.encode() for cell in rows[name]]}
        request.inputs.add(name=name, datatype="BYTES", shape=[len(rows)], contents=contents)
    with server.channel() as channel:
        reply = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")(request.SerializeToString())
    reply = oip.ModelInferResponse.FromString(reply)
    if reply.raw_output_contents:
        return np.frombuffer(reply.raw_output_contents[0], np.float32)[1::2]
    return np.array(reply.outputs[0].contents.fp32_contents, np.float32)[1::2]


INTERFACES = [over_sdk, over_json, over_inference_http, over_inference_grpc]


def assert_scores_equal_scikit_learn(score, rows, probabilities):
    is_bad = (rows.bad == "yes").to_numpy()
    probabilities = np.asarray(probabilities, np.float64)
    flagged = probabilities > 0.5
    expected = {
        "accuracy": metrics.accuracy_score(is_bad, flagged),
        "log_loss": metrics.log_loss(is_bad, probabilities),
        "roc_auc": metrics.roc_auc_score(is_bad, probabilities),
        "average_precision": metrics.average_precision_score(is_bad, probabilities),
        "f1": metrics.f1_score(is_bad, flagged),
    }
    assert score.row_count == len(rows)
    np.testing.assert_allclose(
        [getattr(score.metrics, name) for name in expected], [*expected.values()], 1e-5
    )
