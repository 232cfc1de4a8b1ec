"""Small whole numbers are categories where their order tells nothing."""

import numpy as np
import onnxruntime
import pytest

from backpropd.model import Model
from backpropd.model.decisions import Decisions
from backpropd.model.export import to_onnx
from tests.training.jobs import Table, codes

QUICK = {"hidden": [32], "members": 2, "epochs": 20}


def sales(levels, rows=2000):
    random = np.random.default_rng(0)
    store = random.integers(0, len(levels), rows)
    x = random.normal(size=rows)
    return Table(store=store + 1, x=x, y=levels[store] + x + random.normal(0, 0.1, rows))


def findings(model, table):
    return codes(Decisions(model).profile.findings(table.batch(model, labelled=False).inputs))


@pytest.mark.parametrize("count", [20, 45])
def test_a_new_store_is_reported_and_is_not_answered_like_its_neighbour(count):
    levels = np.r_[np.random.default_rng(1).normal(0, 3, count - 1), 9]
    model = Model.from_tensors(sales(levels).fit(**QUICK).model.tensors())
    asked = Table(store=[count, count + 1], x=[0.5, 0.5])
    (answers,) = asked.predict(model)
    assert answers[0] == pytest.approx(9.5, abs=1)
    assert answers[1] < 5
    assert findings(model, asked) == ["unseen_category"]
    assert not findings(model, Table(store=[1, count], x=[0.5, 0.5]))
    inputs = {name: np.array(values, np.float64) for name, values in asked.columns.items()}
    (exported,) = onnxruntime.InferenceSession(to_onnx(model, "m@1")).run(None, inputs)
    np.testing.assert_allclose(exported, answers, atol=1e-4)


def test_a_quantity_with_few_values_goes_on_as_before():
    model = sales(3 * np.sin(np.arange(20) / 2)).fit(**QUICK).model
    asked = Table(store=[20, 21], x=[0.5, 0.5])
    (answers,) = asked.predict(model)
    assert answers[1] == pytest.approx(answers[0], abs=0.3)
    assert not findings(model, asked)


def test_a_retrain_learns_the_new_stores():
    levels = np.r_[np.random.default_rng(1).normal(0, 3, 20), 8, -8]
    model = sales(levels).fit(source=sales(levels[:20]).fit(**QUICK).model, refit=False).model
    asked = Table(store=[21, 22], x=[0.5, 0.5])
    assert asked.predict(model)[0] == pytest.approx([8.5, -7.5], abs=1.5)
    assert not findings(model, asked)
