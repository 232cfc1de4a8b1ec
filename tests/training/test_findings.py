"""Where each finding about a weak, overfitted or leaking model starts, and where it must stay silent."""

from functools import cache

import numpy as np
import pytest

from backprop import v1 as pb
from backpropd.evaluation import findings
from backpropd.evaluation.importance import Sample
from tests.training.jobs import Table, gate


@cache
def model_for(task):
    return gate(0, 1, 1, 1).fit(task=task, epochs=1).model


def classified(log_loss, roc_auc, rows=100_000):
    """Against a baseline whose log loss is 1."""
    metrics = pb.Metrics(log_loss=log_loss, roc_auc=roc_auc)
    target = pb.TargetEvaluation(name="y", classes=["0", "1"], metrics=metrics, baseline={"log_loss": 1})
    return pb.Evaluation(row_count=rows, targets=[target])


@pytest.mark.parametrize(
    ("log_loss", "roc_auc", "rows", "is_weak"),
    [
        (0.97, 0.5, 100_000, False),
        (0.99, 0.51, 100_000, True),
        (0.99, 0.55, 100_000, False),
        (0.99, 0.55, 100, True),
    ],
)
def test_a_classifier_is_weak_unless_it_gains_or_ranks_beyond_noise(log_loss, roc_auc, rows, is_weak):
    found = findings.weakness(classified(log_loss, roc_auc, rows), model_for(pb.TASK_BINARY))
    assert any(found) == is_weak


@pytest.mark.parametrize(("rmse", "is_weak"), [(0.98, False), (0.995, True)])
def test_a_regression_is_weak_unless_it_gains_a_percent(rmse, is_weak):
    target = pb.TargetEvaluation(name="y", metrics={"rmse": rmse}, baseline={"rmse": 1})
    found = findings.weakness(pb.Evaluation(targets=[target]), model_for(pb.TASK_REGRESSION))
    assert any(found) == is_weak


@pytest.mark.parametrize(("log_loss", "is_reported"), [(1.2, False), (1.3, True)])
def test_only_clearly_bad_probabilities_are_reported(log_loss, is_reported):
    assert any(findings.overconfidence(classified(log_loss, 0.8), pb.TrainingSpec())) == is_reported


@pytest.mark.parametrize(
    ("first", "best", "is_reported"),
    [
        ((1, 1), (0.1, 0.9), True),
        ((1, 1), (0.4, 0.9), False),
        ((1, 1), (0.1, 0.6), False),
        ((1, 0.2), (0.01, 0.2), False),
    ],
    ids=["overfitted", "small ratio", "validation gains too", "small gap"],
)
def test_overfitting_needs_a_large_gap_and_little_gain(first, best, is_reported):
    assert any(findings.overfitting(np.array([first, best]), 2, weak=False)) == is_reported


def leaks(x, y, task=pb.TASK_CLASSIFICATION):
    random = np.random.default_rng(0)
    order = random.permutation(len(y))
    table = Table(x=np.asarray(x)[order], noise=random.normal(size=len(y)), y=np.asarray(y)[order])
    model = table.fit(task=task, preset=pb.PRESET_PLAIN, steps=1).model
    batch = table.batch(model)
    evaluation = pb.Evaluation(importances=[{"column": "x"}])
    return any(findings.leaks(Sample(model, batch.inputs, batch.targets), evaluation))


def flagged(class_rows, flagged_rows):
    """A flag that is set in so many rows of each class."""
    x = np.concatenate([np.arange(n) < k for n, k in zip(class_rows, flagged_rows, strict=True)])
    return np.where(x, "set", "clear"), np.arange(len(class_rows)).repeat(class_rows)


def tailed(class_rows, tail_rows):
    """A number without repeats that is far above the rest in so many rows of each class."""
    x, y = flagged(class_rows, tail_rows)
    return np.random.default_rng(1).random(len(y)) + 5 * (x == "set"), y


@pytest.mark.parametrize(
    ("columns", "is_leak"),
    [
        pytest.param(flagged([700, 300], [3, 240]), True, id="most of a class, and a few others"),
        pytest.param(flagged([700, 300], [0, 150]), False, id="half of a class"),
        pytest.param(flagged([85, 15], [0, 11]), False, id="a class of a few rows"),
        pytest.param(flagged([700, 300], [560, 0]), False, id="most of the majority"),
        pytest.param(flagged([100] * 6, [90, 0, 0, 0, 0, 0]), False, id="one of many classes"),
        pytest.param(tailed([1500, 500], [2, 450]), True, id="a tail"),
        pytest.param(tailed([700, 300], [0, 150]), False, id="a short tail"),
        pytest.param(tailed([300] * 3, [0, 0, 290]), False, id="a tail among three classes"),
        pytest.param(tailed([15, 15], [0, 15]), False, id="a tiny table"),
        pytest.param(tailed([5] * 12, [0] * 12), False, id="noise"),
        pytest.param(
            (np.arange(60) // 4, np.arange(60) // 4), False, id="a few rows of each of many classes"
        ),
    ],
)
def test_a_column_leaks_if_it_marks_most_of_a_minority_class(columns, is_leak):
    assert leaks(*columns) == is_leak


@pytest.mark.parametrize(("noise", "is_leak"), [(0.03, True), (0.12, False)])
def test_a_column_leaks_into_a_regression_only_if_it_is_nearly_exact(noise, is_leak):
    x, errors = np.random.default_rng(2).normal(size=(2, 1000))
    assert leaks(x, x + noise * errors, pb.TASK_REGRESSION) == is_leak
