"""Versions on the same rows: a real difference is told, and noise is not."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import backprop
from tests.e2e.customers import INPUTS, customers, train

TABLE = customers(1000, seed=5)


@pytest.fixture(scope="module", autouse=True)
def versions(bp):
    for model, target in (("c-churn", "churn"), ("c-spend", "spend")):
        for epochs in (1, 40):
            train(bp, model, target, preset="plain", epochs=epochs)


@pytest.mark.parametrize(("model", "metric"), [("c-churn", "log_loss"), ("c-spend", "rmse")])
def test_the_better_version_is_named_and_an_equal_one_is_not(bp, tmp_path, model, metric):
    TABLE.to_csv(tmp_path / "rows.csv", index=False)
    comparison = bp.compare([f"{model}@1", model, f"{model}@1"], tmp_path / "rows.csv")
    first, second, _ = comparison.evaluations
    assert second.metrics.to_dict() == bp.evaluate(model, tmp_path / "rows.csv").metrics.to_dict()
    deciding = comparison.differences[0]
    assert (deciding.metric, deciding.better) == (metric, f"{model}@2")
    assert deciding.difference == getattr(second.metrics, metric) - getattr(first.metrics, metric)
    assert {each.better for each in comparison.differences if each.version == f"{model}@1"} == {""}
    better, same = comparison.verdict.splitlines()
    assert better.startswith(f"{model}@2 is better than {model}@1")
    assert "could be noise" in same
    assert "is worse than" in bp.compare([model, f"{model}@1"], TABLE).verdict


@pytest.mark.parametrize(("rows", "tolerance"), [(40, 1e-6), (1000, 0.3)])
def test_the_interval_of_a_mean_is_that_of_a_paired_t_test(bp, rows, tolerance):
    table, names = TABLE[:rows], ["c-spend@1", "c-spend@2"]
    first, second = (abs(bp.predict(name, table).values - table["spend"]) for name in names)
    expected = stats.ttest_rel(second, first).confidence_interval()
    [mae] = [each for each in bp.compare(names, table).differences if each.metric == "mae"]
    assert mae.upper - mae.lower == pytest.approx(expected.high - expected.low, rel=tolerance)


def test_each_metrics_interval_holds_the_true_difference_about_95_times_in_100(bp):
    chance = np.random.default_rng(0)
    table = pd.DataFrame(chance.normal(size=(12_500, 3)), columns=list("abc"))
    table["y"] = np.where(table["a"] + 0.7 * chance.logistic(size=len(table)) > 1.2, "bad", "good")
    for start, options in ((0, {}), (250, {"optimize": "f1"}), (0, {"positive": "good"})):
        bp.train(table[start : start + 250], "y", model="c-loans", **options).wait()
    names, table, held = ["c-loans@1", "c-loans@2"], table[500:], Counter()
    truth = {each.metric: each.difference for each in bp.compare(names, table).differences}
    for start in range(0, len(table), 300):
        for each in bp.compare(names, table[start : start + 300]).differences:
            held[each.metric] += each.lower <= truth[each.metric] <= each.upper
    assert min(held.values()) >= 33, held
    assert 0.9 < held.total() / (40 * len(truth)) < 0.995

    of_other_classes = {each.metric for each in bp.compare(["c-loans@1", "c-loans@3"], table).differences}
    assert truth.keys() - of_other_classes == {"precision", "recall", "f1", "average_precision"}


def test_a_finding_says_which_version_it_is_about_unless_it_holds_for_all(bp):
    bp.train(TABLE[INPUTS], 1e5 - TABLE["spend"].to_numpy(), model="c-upside", epochs=20).wait()
    bp.train(TABLE[INPUTS], TABLE["spend"].to_numpy(), model="c-upside", epochs=20).wait()
    table = TABLE[INPUTS].assign(target=TABLE["spend"], contract="Weekly")
    wrong, right = bp.compare(["c-upside@1", "c-upside@2"], table).evaluations
    told = {found.code: found.message for found in wrong.findings}
    assert told["worse_than_baseline"].startswith("c-upside@1: ")
    assert [told["unseen_category"]] == [found.message for found in right.findings]


def test_a_few_rows_prove_nothing(bp):
    assert not any(each.better for each in bp.compare(["c-spend@1", "c-spend@2"], TABLE[:5]).differences)


@pytest.mark.parametrize(
    ("models", "table", "cause"),
    [
        (["c-churn", "c-spend"], TABLE, "'churn' as a class but c-spend@2 predicts 'spend' as a number"),
        (["c-churn"], TABLE, "2 to 8 versions"),
        (["c-churn@1", "c-churn@2"], TABLE[INPUTS], "missing column 'churn'"),
        (["c-spend@1", "c-spend@2"], TABLE.assign(spend=np.nan), "no row has a value"),
    ],
)
def test_what_cannot_be_compared_is_refused_with_the_cause(bp, models, table, cause):
    with pytest.raises(backprop.InvalidArgument, match=cause):
        bp.compare(models, table)
