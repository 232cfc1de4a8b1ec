"""Tables that are not one plain file, from the SDK or the command to a prediction."""

import json

import httpx
import numpy as np
import pandas as pd
import scipy.sparse
from click.testing import CliRunner

from backprop.cli import backprop

SPARSE = scipy.sparse.random(200, 12, 0.3, format="csr", random_state=0)
SUMS = np.asarray(SPARSE.sum(axis=1)).ravel()


def test_a_sparse_matrix_trains_and_is_answered_as_the_dense_one(bp):
    bp.train(SPARSE, SUMS, model="sparse").wait()
    answers = bp.predict("sparse", SPARSE).values
    np.testing.assert_array_equal(answers, bp.predict("sparse", SPARSE.toarray()).values)
    assert np.corrcoef(answers, SUMS)[0, 1] > 0.9


def test_a_column_of_vectors_is_answered_alike_by_every_route(bp, server, tmp_path):
    frame = pd.DataFrame({"emb": list(SPARSE.toarray()), "shop": ["a", "b"] * 100, "y": SUMS})
    bp.train(frame, "y", model="vectors", epochs=3).wait()
    frame.to_parquet(tmp_path / "t.parquet")
    expected = bp.predict("vectors", frame).values
    record = {"emb": frame.emb[0].tolist(), "shop": "a"}
    np.testing.assert_array_equal(bp.predict("vectors", tmp_path / "t.parquet").values, expected)
    url = f"{server.http_url}/v1/models/vectors/predict"
    over_http = httpx.post(url, json={"records": [record]}, trust_env=False).json()["predictions"]
    np.testing.assert_allclose([*bp.predict("vectors", record).values, *over_http], expected[0], rtol=1e-5)


def test_a_parquet_folder_goes_through_the_sdk_and_the_command(bp, server, tmp_path):
    pd.DataFrame({"x": SUMS, "year": [2023, 2024] * 100}).to_parquet(tmp_path, partition_cols=["year"])
    year = bp.datasets.upload(tmp_path).columns[1]
    assert (year.name, year.minimum, year.maximum) == ("year", 2023, 2024)
    words = ["datasets", "upload", str(tmp_path), "--json", "--server", server.address]
    assert json.loads(CliRunner().invoke(backprop, words).stdout)["row_count"] == 200
