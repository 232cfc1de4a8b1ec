import httpx
import numpy as np
import pytest

import backprop
from tests.training.test_text import reviews

NEW = [{"review": "the food was lovely", "noise": 0}, {"review": "an AWFUL, awful room", "noise": 0}]


@pytest.fixture(scope="module")
def version(bp, tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "reviews.csv"
    columns = reviews().columns
    lines = [f"{review},{noise},{y}" for review, noise, y in zip(*columns.values(), strict=True)]
    path.write_text("\n".join(["review,noise,verdict", *lines]))
    return bp.train(path, "verdict", model="text-reviews").wait()


def test_a_file_of_reviews_is_learnt_and_answered_on_every_route(bp, server, version):
    answer = bp.predict(version, NEW)
    assert list(answer.values) == ["good", "bad"]
    by_columns = bp.predict(version, {name: [row[name] for row in NEW] for name in NEW[0]})
    np.testing.assert_allclose(by_columns.probabilities, answer.probabilities, atol=1e-6)

    tensors = [
        {"name": "review", "datatype": "BYTES", "shape": [2], "data": [row["review"] for row in NEW]},
        {"name": "noise", "datatype": "FP64", "shape": [2], "data": [0, 0]},
    ]
    inferred = httpx.post(f"{server.http_url}/v2/models/text-reviews/infer", json={"inputs": tensors}).json()
    assert inferred["outputs"][0]["data"] == ["good", "bad"]


def test_a_text_is_the_reason_for_its_answer(bp, version):
    reasons = bp.explain(version, NEW)
    assert [reasons.columns[index] for index in abs(reasons.contributions).argmax(axis=1)] == ["review"] * 2


def test_the_native_file_carries_the_text_and_onnx_is_refused(bp, version, tmp_path):
    version.export(tmp_path / "reviews.safetensors")
    copy = bp.models.import_file(tmp_path / "reviews.safetensors", model="text-copy")
    np.testing.assert_array_equal(bp.predict(copy, NEW).probabilities, bp.predict(version, NEW).probabilities)
    with pytest.raises(backprop.FailedPrecondition, match=r"ONNX.*text_embedding=0"):
        version.export(tmp_path / "reviews.onnx")
