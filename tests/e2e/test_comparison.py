"""Versions on the same rows: a real difference is told, and noise is not."""

import numpy as np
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
