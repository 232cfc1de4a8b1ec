import gc

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from backprop.sklearn import BackpropClassifier, BackpropRegressor
from backpropd.core.access import Role, add_token

X = np.random.default_rng(0).normal(size=(120, 3))
PETS = np.where(X[:, 0] > 0, "dog", "cat")


@pytest.fixture
def quick(server):
    return {"server": server.address, "preset": "plain", "hidden": [8], "epochs": 40, "learning_rate": 0.05}


def test_a_search_finds_the_better_setting_and_leaves_nothing_behind(bp, quick):
    def stored():
        return {item.name for kind in (bp.datasets, bp.jobs, bp.models) for item in kind.list()}

    before = stored()
    pipeline = make_pipeline(StandardScaler(), BackpropRegressor(**quick, random_state=0))
    search = GridSearchCV(pipeline, {"backpropregressor__learning_rate": [1e-6, 0.05]}, cv=2).fit(X, X[:, 1])
    assert search.best_params_ == {"backpropregressor__learning_rate": 0.05}
    assert search.score(X, X[:, 1]) > 0.95
    del search
    gc.collect()
    assert stored() <= before


def test_a_frame_with_categories_and_gaps_needs_no_preparation(quick):
    frame = pd.DataFrame(
        {"sound": np.where(PETS == "dog", "woof", "miaow"), "x": np.where(X[:, 1] > 1, np.nan, 1)}
    )
    assert cross_val_score(BackpropClassifier(**quick), frame, PETS, cv=2).min() == 1


@pytest.mark.filterwarnings("error::UserWarning:sklearn")
def test_a_second_fit_on_a_frame_does_not_warn_about_its_names(quick):
    estimator = BackpropRegressor(**quick)
    for names in ("abc", "xyz"):
        estimator.fit(pd.DataFrame(X, columns=list(names)), X[:, 0])
        assert estimator.feature_names_in_.tolist() == list(names)


def test_a_train_token_leaves_no_model_behind_and_survives_the_models_deletion(
    start_server, tmp_path, monkeypatch
):
    monkeypatch.setenv("BACKPROP_TOKEN", add_token(tmp_path / "tokens", Role.TRAIN, ""))
    server = start_server(tokens_file=tmp_path / "tokens")
    fitted = BackpropClassifier(server=server.address, preset="plain", epochs=2).fit(X, PETS)
    expected = fitted.predict_proba(X)
    with server.client() as bp:
        bp.models.delete(*bp.models.list())
        np.testing.assert_array_equal(fitted.predict_proba(X), expected)
        del fitted
        gc.collect()
        assert not bp.models.list()


def test_estimators_offer_thresholds_intervals_and_explanations(server):
    random = np.random.default_rng(1)
    rows = random.normal(size=(600, 3))
    noisy = rows[:, 0] + random.normal(size=600)
    common = {"server": server.address, "epochs": 10, "random_state": 0}
    classifier = BackpropClassifier(**common, positive="bad", optimize="threshold=0.1")
    probability = classifier.fit(rows, np.where(noisy > 1, "bad", "good")).predict_proba(rows)[:, 0]
    assert np.mean((classifier.predict(rows) == "bad") == (probability >= 0.1)) > 0.995
    shapley = classifier.explain(rows[:20])
    np.testing.assert_allclose(shapley.base + shapley.contributions.sum(axis=1), probability[:20], atol=1e-4)
    lower, upper = BackpropRegressor(**common).fit(rows, noisy).predict_interval(rows, 0.8)
    assert 0.7 < np.mean((lower <= noisy) & (noisy <= upper)) < 0.9


def test_a_column_of_text_is_learnt_from(server):
    random = np.random.default_rng(0)
    is_good = random.random(500) < 0.5
    fillers = random.choice(["the", "room", "was", "our", "stay", "food", "and", "very", "hotel"], (500, 8))
    verdicts = np.where(is_good, "lovely", "filthy")
    reviews = [
        " ".join(random.permutation([*words, it])) for words, it in zip(fillers, verdicts, strict=True)
    ]
    frame = pd.DataFrame({"review": reviews})
    fitted = BackpropClassifier(server=server.address, random_state=0).fit(frame[:400], is_good[:400])
    assert fitted.score(frame[400:], is_good[400:]) > 0.9


def test_a_saved_estimator_outlives_the_original(quick, tmp_path):
    fitted = BackpropClassifier(**quick).fit(X, PETS)
    expected = fitted.predict_proba(X)
    joblib.dump(fitted, tmp_path / "saved")
    del fitted
    gc.collect()
    np.testing.assert_array_equal(joblib.load(tmp_path / "saved").predict_proba(X), expected)


@pytest.mark.parametrize(
    "labels",
    [np.where(PETS == "dog", *pair) for pair in [("dog", "cat"), (10, 9), ("10", "9"), ("N/A", "n/a")]],
)
def test_a_named_model_serves_other_callers_the_same_labels(bp, quick, labels):
    fitted = BackpropClassifier(**quick, model="sklearn-named").fit(X, labels)
    assert fitted.score(X, labels) > 0.95
    assert (
        bp.predict(fitted.version_, X).values.astype(str).tolist() == fitted.predict(X).astype(str).tolist()
    )
