import tracemalloc

import numpy as np
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.evaluation import evaluate
from tests.training.jobs import Table, codes, mixed

X = np.random.default_rng(1).normal(size=(3, 600))


def in_batches(table, model):
    parts = (slice(0, 1), slice(1, 130), slice(130, None))
    for part in parts:
        table_part = Table.__new__(Table)
        table_part.columns = {name: values[part] for name, values in table.columns.items()}
        yield table_part.batch(model)


@pytest.mark.parametrize("binary", [True, False])
def test_class_metrics_match_scikit_learn(binary):
    def table(seed):
        labels = mixed(seed=seed).columns["y"]
        return mixed(seed=seed, y=np.where(labels == "cat", "cat", "other") if binary else labels)

    train = table(0)
    test = table(1)
    model = train.fit(preset=pb.PRESET_PLAIN, epochs=5).model
    (target,) = evaluate(model, in_batches(test, model)).targets
    y_true = test.columns["y"]
    shares = np.unique(train.columns["y"], return_counts=True)[1] / 300
    for scores, probabilities in (
        (target.metrics, test.predict(model)[0]),
        (target.baseline, np.tile(shares, (300, 1))),
    ):
        chosen = np.array(target.classes)[probabilities.argmax(axis=1)]
        area = metrics.roc_auc_score(
            y_true, probabilities[:, 1] if binary else probabilities, multi_class="ovr"
        )
        assert scores.accuracy == pytest.approx(metrics.accuracy_score(y_true, chosen))
        assert scores.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(y_true, chosen))
        assert scores.log_loss == pytest.approx(metrics.log_loss(y_true, probabilities), rel=1e-5)
        assert scores.roc_auc == pytest.approx(area)
        sought = [target.positive] if binary else list(target.classes)
        found = metrics.precision_recall_fscore_support(
            y_true, chosen, labels=sought, average="macro", zero_division=0
        )
        assert (scores.precision, scores.recall, scores.f1) == pytest.approx(found[:3])
        each = [
            metrics.average_precision_score(y_true == c, probabilities[:, list(target.classes).index(c)])
            for c in sought
        ]
        assert scores.average_precision == pytest.approx(np.mean(each))
    assert target.confusion == metrics.confusion_matrix(y_true, test.labels(model)).ravel().tolist()


def test_thresholds_and_calibration_describe_the_rows():
    table = Table(x=X[0], y=X[0] + X[1] > 1)
    model = table.fit(epochs=5).model
    (target,) = evaluate(model, in_batches(table, model)).targets
    probabilities = table.predict(model)[0][:, 1].astype(float)
    y_true = table.columns["y"]
    assert len(target.thresholds) > 8
    for row in target.thresholds:
        flagged = probabilities >= row.threshold
        found = metrics.precision_recall_fscore_support(y_true, flagged, average="binary")
        assert (row.flagged, row.precision, row.recall, row.f1) == pytest.approx((flagged.mean(), *found[:3]))
    actual, predicted = calibration_curve(y_true, probabilities, n_bins=10, strategy="quantile")
    groups = np.array([(group.actual, group.predicted, group.row_count) for group in target.calibration])
    assert groups == pytest.approx(np.column_stack([actual, predicted, [60] * 10]))


@pytest.mark.parametrize("target", [lambda x: x, lambda x: np.where(x > 0, "up", "down")])
def test_evaluate_says_when_a_model_is_worse_than_the_baseline(target):
    model = Table(x=X[0], y=target(X[0] + X[1])).fit(epochs=5).model
    assert not evaluate(model, [Table(x=X[2], y=target(X[2] + X[1])).batch(model)]).findings
    (found,) = evaluate(model, [Table(x=X[2], y=target(X[1] - X[2])).batch(model)]).findings
    assert (found.code, found.serious, found.columns) == ("worse_than_baseline", True, ["y"])


def test_a_class_of_a_few_rows_that_is_never_predicted_is_named():
    assert "never_predicted" in codes(Table(x=X[0], y=np.arange(600) < 4).fit(epochs=5).findings)


def test_regression_metrics_match_scikit_learn():
    train = Table(x=X[0], y=1e8 + 5 * X[0] + X[1])
    test = Table(x=X[1], y=1e8 + 5 * X[1] + X[2])
    model = train.fit(preset=pb.PRESET_PLAIN, epochs=5).model
    (target,) = evaluate(model, in_batches(test, model)).targets
    y_true = test.columns["y"]
    for scores, answers in (
        (target.metrics, test.predict(model)[0]),
        (target.baseline, [train.columns["y"].mean()] * 600),
    ):
        assert scores.rmse == pytest.approx(metrics.root_mean_squared_error(y_true, answers), rel=1e-5)
        assert scores.mae == pytest.approx(metrics.mean_absolute_error(y_true, answers), rel=1e-5)
        assert scores.r2 == pytest.approx(metrics.r2_score(y_true, answers), abs=1e-6)
    assert target.actual == y_true[::2].tolist()


def test_rows_without_a_target_or_with_a_new_class_are_reported():
    model = mixed().fit(epochs=2).model
    evaluation = evaluate(model, [mixed(4, y=["cat", None, "fish", "dog"]).batch(model)])
    assert evaluation.row_count == 3 and evaluation.metrics.accuracy <= 2 / 3
    assert {"missing_target", "unseen_class"} <= set(codes(evaluation.findings))
    with pytest.raises(InvalidArgument, match="no row has a value"):
        evaluate(model, [])


@pytest.mark.parametrize(
    ("preset", "rows"), [(pb.PRESET_AUTO, "validation rows"), (pb.PRESET_PLAIN, "training rows")]
)
def test_every_model_is_evaluated_and_its_columns_ranked(preset, rows):
    outcome = mixed(600).fit(preset=preset)
    evaluation = outcome.evaluation
    assert evaluation.rows == rows and evaluation.metrics.accuracy > 0.8 > evaluation.baseline.accuracy
    assert [ranked.column for ranked in evaluation.importances][2:] == ["colour", "noise"]
    assert not outcome.findings


@pytest.mark.parametrize("y", [X[2], np.where(X[2] > 0, "up", "down")])
def test_noise_is_no_better_than_the_baseline(y):
    assert "no_better_than_baseline" in codes(Table(a=X[0], b=X[1], y=y).fit().findings)


@pytest.mark.parametrize("y", [X[2], np.where(X[2] > 0, "up", "down")])
def test_a_column_that_gives_the_target_away_is_named(y):
    findings = Table(a=X[0], refund=3 * X[2], y=y).fit().findings
    assert [found.columns for found in findings if found.code == "target_leak"] == [["refund"]]


def test_overfitting_is_reported():
    table = Table(**{f"x{i}": np.roll(X[0], i)[:200] for i in range(20)}, y=(X[0] + 2 * X[1])[:200])
    outcome = table.fit(
        preset=pb.PRESET_PLAIN, validation_fraction=0.3, hidden=[64, 64], learning_rate=0.003, epochs=300
    )
    assert "overfitting" in codes(outcome.findings)


def test_every_column_that_gives_the_target_away_is_named_in_one_round():
    y = X[2] > 0
    leaks = {f"leak{index}": y * (index + 1) + X[1] / 100 for index in range(5)}
    leaks["ended"] = np.where(y, X[0], np.nan)
    found = [each for each in Table(a=X[0], **leaks, y=y).fit().findings if each.code == "target_leak"]
    assert {each.columns[0] for each in found} == set(found[0].remedies[0].values) == set(leaks)


def test_scoring_many_classes_holds_no_more_for_more_rows():
    labels = np.array([f"c{index}" for index in range(1000)])
    model = Table(x=np.arange(2000.0), y=labels.repeat(2)).fit(preset=pb.PRESET_PLAIN, epochs=1).model
    batch = Table(x=np.arange(2000.0), y=labels.repeat(2)).batch(model)
    tracemalloc.start()
    try:
        evaluate(model, [batch] * 130)  # whose answers take 1 GB
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 300e6
