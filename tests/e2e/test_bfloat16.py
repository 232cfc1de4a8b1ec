"""bfloat16 through the service. tests/nn/processors.py runs this as on processors without it."""

import numpy as np
import pytest

from backpropd.nn.fast.words import HAS_BFLOAT16
from tests.harness import Server

X = np.random.default_rng(0).normal(size=(600, 64))
Y = X[:, 0] + X[:, 1] > 0
OPTIONS = {"preset": "plain", "hidden": [128], "batch_size": 64, "epochs": 20}


@pytest.fixture(scope="module")
def bp(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("bfloat16"), workers=1) as server, server.client() as client:
        yield client


def fallbacks(version):
    return sum(finding.code == "no_bfloat16" for finding in version.findings)


def test_a_job_trains_in_bfloat16_or_else_in_float32_and_says_so(bp):
    rounded, exact = (
        bp.train(X, Y, model="wide", dtype=dtype, **OPTIONS).wait() for dtype in ("bfloat16", "float32")
    )
    assert (fallbacks(rounded), fallbacks(exact)) == (not HAS_BFLOAT16, 0)
    ours, theirs = (bp.predict(version, X).probabilities for version in (rounded, exact))
    assert np.array_equal(ours, theirs) != HAS_BFLOAT16
    np.testing.assert_allclose(ours, theirs, atol=0.05)


def test_a_search_says_so_once(bp):
    version = bp.train(X, Y, model="searched", dtype="bfloat16", trials=3, **OPTIONS).wait()
    assert fallbacks(version) == (not HAS_BFLOAT16)
