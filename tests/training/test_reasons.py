import numpy as np
import pytest

from backprop import v1 as pb
from backpropd.evaluation import drift
from tests.training.jobs import Table, mixed
from tests.training.lending import asked, pricer, prices
from tests.training.test_text import reviews


def test_shapley_values_recover_known_effects():
    table, effects = prices(200, 1)
    decisions, frame, outputs = asked(pricer(), table)
    ((base, contributions),) = decisions.explain(frame, outputs)
    assert (abs(contributions - effects).mean(axis=0) < 0.15).all() and abs(base).max() < 0.15


def test_two_columns_that_act_together_share_the_credit():
    a, b, c = np.random.default_rng(0).choice([-1.5, 1.5], (3, 1000))
    table = Table(a=a, b=b, c=c, y=a * b + c)
    decisions, frame, outputs = asked(table.fit(epochs=10, task=pb.TASK_REGRESSION).model, table)
    effects = np.column_stack([a * b / 2, a * b / 2, c])
    assert abs(decisions.explain(frame, outputs)[0][1] - effects).max() < 0.4


@pytest.mark.parametrize(
    "more", [{}, {"y": ["p", "q"] * 150}, {"y": np.arange(300) / 7, "y2": np.arange(300) / -3}]
)
def test_shapley_values_add_up_to_the_answer_whatever_rows_come_with_it(more):
    table = mixed(**more)
    decisions, frame, outputs = asked(table.fit(epochs=2).model, table)
    alone = decisions.explain(frame.take(slice(299, 300)), [output[299:] for output in outputs])
    for output, (base, shares), (_, last) in zip(
        outputs, decisions.explain(frame, outputs), alone, strict=True
    ):
        answer = output if output.ndim == 1 else output[:, 1] if output.shape[1] == 2 else output.max(axis=1)
        assert base + shares.sum(axis=1) == pytest.approx(answer, abs=1e-6)
        assert last[0] == pytest.approx(shares[-1], abs=1e-4)
    assert decisions.explain(frame.take(slice(0)), [output[:0] for output in outputs])[0][1].shape == (0, 4)


def test_text_has_shapley_values_and_drift_though_none_is_kept():
    model = reviews().fit(members=1, hidden=[16], epochs=4).model
    table = reviews(100, 1)
    decisions, frame, outputs = asked(model, table)
    ((base, contributions),) = decisions.explain(frame, outputs)
    assert base + contributions.sum(axis=1) == pytest.approx(outputs[0][:, 1], abs=1e-6)
    assert ((contributions[:, 0] > 0) == (table.columns["y"] == "good")).mean() > 0.95
    assert not any(b"lovely" in values.tobytes() for values in model.extras.values())
    cut = reviews(100, 1, review=[text[:20] for text in table.columns["review"]]).batch(model)
    first, second = drift.measure(decisions, [cut]).columns
    assert (first.name, second.drifted) == ("review", False) and "characters long" in first.message


def test_a_version_keeps_no_training_row():
    rows = np.random.default_rng(0).normal(size=(500, 1)) + np.random.default_rng(1).normal(size=(500, 6))
    extras = Table(**{f"x{i}": rows[:, i] for i in range(6)}, y=rows.sum(axis=1)).fit(epochs=1).model.extras
    assert np.isclose(extras["reasons.numbers"][:, None], rows).sum(axis=2).max() <= 3
