import pytest
from sklearn.utils.estimator_checks import check_estimator

from backprop.sklearn import BackpropClassifier, BackpropRegressor

EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{form}_data": (
        "A repeated row changes the minibatches and the scaling of the inputs, and a weight does not."
    )
    for form in ("dense", "sparse")
}


@pytest.mark.parametrize("kind", [BackpropClassifier, BackpropRegressor])
def test_the_estimators_pass_scikit_learns_checks(server, kind):
    results = check_estimator(
        kind(server=server.address), expected_failed_checks=EXPECTED_FAILURES, on_fail=None
    )
    assert {it["check_name"]: repr(it["exception"]) for it in results if it["status"] == "failed"} == {}
    assert {it["check_name"] for it in results if it["status"] == "xfail"} == EXPECTED_FAILURES.keys()
