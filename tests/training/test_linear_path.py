"""A target that follows an input goes on following it beyond the training range."""

import numpy as np
import onnxruntime
import pytest
from safetensors.numpy import load, save

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.model import Model
from backpropd.model.export import to_onnx
from backpropd.training.live import LiveNetwork
from tests.training.jobs import LIMITS, Table

QUICK = {"hidden": [32], "members": 2}


def orders(low, high, count=600):
    random = np.random.default_rng(low)
    size = random.uniform(low, high, count)
    bend = random.uniform(-2, 2, count)
    return Table(size=size, bend=bend, y=3 * size + 4 * bend**2 + random.normal(0, 1, count))


def error(model, table):
    return np.sqrt(np.mean((table.predict(model)[0] - table.columns["y"]) ** 2))


@pytest.fixture(scope="module")
def model():
    return orders(100, 1000).fit(**QUICK).model


def test_the_path_goes_on_and_the_networks_learn_the_rest(model):
    assert model.spec.linear_path and error(model, orders(2000, 3000)) < 4
    without = orders(100, 1000).fit(linear_path=False, **QUICK).model
    assert not without.main.path and error(without, orders(2000, 3000)) > 3000


def test_a_rate_card_gets_no_path():
    size = np.random.default_rng(0).uniform(0, 100, 2000)
    stepped = Table(size=size, y=size // 20 * 50.5).fit(task=pb.TASK_REGRESSION, **QUICK).model
    assert not stepped.spec.linear_path and not stepped.main.path


def test_a_stored_exported_or_live_model_gives_the_same_answers(model):
    columns = {"size": np.array([5, 500, 4000, 1e12, np.nan]), "bend": np.array([0, 1, -1, 0.5, 2])}
    [expected] = Table(**columns).predict(model)
    assert expected[3] < 40_000  # a wild value is clipped
    np.testing.assert_array_equal(
        Table(**columns).predict(Model.from_tensors(load(save(model.tensors()))))[0], expected
    )
    [exported] = onnxruntime.InferenceSession(to_onnx(model, "m@1")).run(None, columns)
    np.testing.assert_allclose(exported, expected, rtol=1e-5)
    live = LiveNetwork(pb.StartLearning(), model, LIMITS)
    outputs, loss = live.output(np.column_stack(list(columns.values()))[:3], expected[:3, None])
    np.testing.assert_allclose(outputs[:, 0], expected[:3], rtol=1e-5)
    assert loss < 1e-6


def test_a_warm_start_keeps_the_path(model):
    again = orders(900, 1500).fit(source=model).model
    assert again.main.path and error(again, orders(2000, 3000)) < 4


def test_a_path_is_refused_beside_another_loss():
    with pytest.raises(InvalidArgument, match="needs squared error"):
        orders(1, 9).plan(linear_path=True, loss=pb.LOSS_POISSON)
