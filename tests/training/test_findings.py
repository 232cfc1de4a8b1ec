"""Where each finding about a weak, overfitted or leaking model starts, and where it must stay silent."""

from functools import cache

import numpy as np
import pytest

from backprop import v1 as pb
from backprop.wire import encode_tensor
from backpropd.evaluation import findings
from backpropd.evaluation.cautions import ExcessLoss, about_classes, worse_than_baseline
from backpropd.evaluation.importance import Sample
from backpropd.model.heads.scores import ClassScores
from tests.training.jobs import Table, codes, gate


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
    ],
    ids=["overfitted", "small ratio", "validation gains too"],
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


def class_findings(positives, flagged_rows, rows=1000, probability=0.6, **options):
    """Of answers that give the first `flagged_rows` that probability of the positive class, and others 0."""
    second = np.where(np.arange(rows) < flagged_rows, probability, 0)
    scores = ClassScores(classes=2, targets=1)
    scores.add((np.arange(rows) < positives).astype(np.int32), np.column_stack([1 - second, second]))
    return codes(about_classes(pb.TrainingSpec(**options), pb.Field(name="y", levels=["no", "yes"]), scores))


@pytest.mark.parametrize(
    ("positives", "flagged_rows", "rows", "is_reported"),
    [(1, 0, 100, True), (9, 0, 99, False), (10, 0, 99, True), (100, 9, 1000, True), (100, 10, 1000, False)],
)
def test_a_class_that_is_never_or_seldom_predicted_is_reported(positives, flagged_rows, rows, is_reported):
    assert ("never_predicted" in class_findings(positives, flagged_rows, rows)) == is_reported


@pytest.mark.parametrize(("flagged_rows", "is_reported"), [(200, False), (220, True)])
def test_probabilities_are_inflated_from_a_quarter_above_the_true_rate(flagged_rows, is_reported):
    found = class_findings(100, flagged_rows, class_weight=pb.CLASS_WEIGHT_BALANCED)
    assert ("inflated_probabilities" in found) == is_reported


@pytest.mark.parametrize(("r2", "is_reported"), [(0.75, True), (0.85, False)])
def test_a_regression_did_not_fit_if_it_leaves_a_fifth_of_the_variance(r2, is_reported):
    model = model_for(pb.TASK_REGRESSION)
    batch = gate(0, 1, 1, 1).batch(model)
    found = findings.underfitting(
        pb.Evaluation(metrics={"r2": r2}), Sample(model, batch.inputs, batch.targets)
    )
    assert any(found) == is_reported


@pytest.mark.parametrize(("probability", "is_reported"), [(0.55, True), (0.65, False)])
def test_a_classifier_did_not_fit_if_a_right_answer_is_in_doubt(probability, is_reported):
    layer = pb.Layer(
        weights=encode_tensor(np.zeros((2, 1))),
        biases=encode_tensor(np.log([probability / (1 - probability)])),
        activation=pb.ACTIVATION_SIGMOID,
    )
    table = gate(0, 1, 1, 1)
    model = table.fit(layers=[layer], learning_rate=1e-30, steps=1).model
    sample = Sample(model, table.batch(model).inputs, [np.ones(4, np.int32)])
    assert any(findings.underfitting(pb.Evaluation(), sample)) == is_reported


@pytest.mark.parametrize(
    ("residuals", "may_be_chance"),
    [([1.1] * 20, False), ([0.5, 1.4] * 10, True), ([1] * 19 + [9], False)],
    ids=["small and steady", "small and noisy", "one outlier"],
)
def test_a_gap_to_the_baseline_is_doubted_only_if_it_is_small_and_noisy(residuals, may_be_chance):
    model = model_for(pb.TASK_REGRESSION)
    excess = ExcessLoss()
    excess.add(model.head, 0, np.zeros(20), np.array(residuals), np.ones(20))
    rmse = np.sqrt(np.square(residuals).mean())
    target = pb.TargetEvaluation(name="y", metrics={"rmse": rmse}, baseline={"rmse": 1})
    (found,) = worse_than_baseline(model, pb.Evaluation(targets=[target]), [excess])
    assert ("may be chance" in found.message) == may_be_chance
