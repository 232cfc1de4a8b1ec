import gc

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from backprop.sklearn import BackpropClassifier, BackpropRegressor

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


def test_a_saved_estimator_outlives_the_original(quick, tmp_path):
    fitted = BackpropClassifier(**quick).fit(X, PETS)
    expected = fitted.predict_proba(X)
    joblib.dump(fitted, tmp_path / "saved")
    del fitted
    gc.collect()
    np.testing.assert_array_equal(joblib.load(tmp_path / "saved").predict_proba(X), expected)


@pytest.mark.parametrize("labels", [PETS, np.where(PETS == "dog", 10, 9), np.where(PETS == "dog", "10", "9")])
def test_a_named_model_serves_other_callers_the_same_labels(bp, quick, labels):
    fitted = BackpropClassifier(**quick, model="sklearn-named").fit(X, labels)
    assert fitted.score(X, labels) > 0.95
    assert (
        bp.predict(fitted.version_, X).values.astype(str).tolist() == fitted.predict(X).astype(str).tolist()
    )
