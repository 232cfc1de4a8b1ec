"""A search's brackets and its blend, without a server."""

import numpy as np
import onnxruntime
import pytest
from safetensors.numpy import load, save

from backprop import v1 as pb
from backprop.errors import InvalidArgument, JobFailed
from backpropd.evaluation import evaluate
from backpropd.model import Model
from backpropd.model.export import to_onnx
from backpropd.training import Search, trial_numbers
from tests.training.jobs import LIMITS, Table, mixed


def search(table, interrupted=False, **options):
    """Every bracket, last first. Returns the outcome, the weights and the trials."""
    asked = pb.TrainingSpec(targets=["y"], **options)
    job = pb.Job(spec=table.plan(**options).spec, requested_spec=asked)
    held, results, trials = Search(job, table.dataset, table.frame, LIMITS), [], []
    for number in reversed([n for n in range(options["trials"]) if trial_numbers(job.spec, n)]):
        bracket = held.bracket(number, [], None)
        while not bracket.done:
            bracket.advance(0.002 if interrupted else 1)
            if interrupted and not bracket.done and (saved := bracket.checkpoint()):
                bracket = held.bracket(number, bracket.trials, load(save(saved)))
        results += [load(save(result.tensors))] if (result := bracket.finish()) else []
        trials += bracket.trials
    return *held.finish(results, len(trials)), sorted(trials, key=lambda trial: trial.number)


def waves(seed, rows=400):
    a, b, c = np.random.default_rng(seed).uniform(-1.7, 1.7, (3, rows))
    return Table(a=a, b=b, y=np.sin(2 * a * b) + 0.1 * c)


def test_brackets_cover_every_trial_once():
    numbers = [n for bracket in range(20) for n in trial_numbers(pb.TrainingSpec(trials=30), bracket)]
    assert numbers == list(range(1, 31))


def test_a_search_beats_a_poor_default_and_is_one_ordinary_model():
    poor = {"members": 1, "batch_size": 0}
    table, new = waves(0), waves(1, 2000)
    outcome, weights, trials = search(table, trials=15, **poor)
    model = Model.from_tensors(load(save(outcome.model.tensors())))
    true, default = (evaluate(m, [new.batch(m)]).metrics.rmse for m in (model, table.fit(**poor).model))
    assert true < 0.95 * default and 1 < len(weights) <= 5 and sum(weights.values()) == pytest.approx(1)
    assert [trial.state for trial in trials].count(pb.TRIAL_STATE_SUCCEEDED) == 7
    assert not any(trial.settings.HasField(name) for trial in trials for name in poor)
    assert len(model.predictor.networks) == len(weights) > 1
    rows = {name: new.columns[name] for name in "ab"}
    (exported,) = onnxruntime.InferenceSession(to_onnx(model, "m@1")).run(None, rows)
    np.testing.assert_allclose(exported, new.predict(model)[0], atol=1e-4)


def test_the_score_is_not_flattered_by_the_choice_among_trials():
    ratios = []
    for seed in range(4):
        noise = np.random.default_rng(seed).normal(size=(6, 3060))
        columns = dict(zip(["a", "b", "c", "d", "e", "y"], noise, strict=True))
        table, new = (Table(**{k: v[rows] for k, v in columns.items()}) for rows in np.s_[:60, 60:])
        outcome, *_ = search(table, trials=19, epochs=8, members=1)
        ratios.append(outcome.evaluation.metrics.rmse / table.columns["y"].std())
        ratios[-1] /= evaluate(outcome.model, [new.batch(outcome.model)]).metrics.rmse
    assert 0.96 < np.mean(ratios) < 1.1


def test_an_interrupted_search_ends_the_same():
    (one, *_), (other, *_) = (search(mixed(100), stop, trials=5, epochs=5) for stop in (False, True))
    assert save(one.model.tensors()) == save(other.model.tensors()) and one.evaluation == other.evaluation


def test_ranges_bind_every_trial_and_a_trial_that_diverges_fails_alone():
    rates = [pb.TrainingSpec(learning_rate=rate) for rate in (0.01, 1e9)]
    ranges = [pb.Range(option="learning_rate", choices=rates), pb.Range(option="bins", low=2, high=5)]
    options = {"trials": 9, "epochs": 3, "optimizer": pb.OPTIMIZER_SGD}
    _, weights, trials = search(waves(0, 100), ranges=ranges, **options)
    assert {trial.settings.bins for trial in trials} <= {2, 3, 4, 5}
    failed = [trial for trial in trials if trial.state == pb.TRIAL_STATE_FAILED]
    assert (
        failed == [trial for trial in trials if trial.settings.learning_rate > 1]
        and "diverged" in failed[0].error
    )
    assert weights and not {trial.number for trial in failed} & weights.keys()
    with pytest.raises(JobFailed, match="no trial"):
        search(waves(0, 100), learning_rate=1e9, **options)


def test_trials_on_a_dated_table_are_compared_by_their_forecasts():
    days = np.arange(260)
    columns = {
        "date": (np.datetime64("2024-01-01") + days).astype(str),
        "y": 50.5 + days + 9 * (days % 7 > 4),
    }
    past, future = (Table(**{k: v[rows] for k, v in columns.items()}) for rows in np.s_[:220, 220:])
    outcome, _, trials = search(past, trials=3, hidden=[16], members=1)
    model = Model.from_tensors(outcome.model.tensors())
    assert outcome.evaluation.rows == "later periods" and not outcome.evaluation.folds
    assert trials[0].score == pytest.approx(past.fit(hidden=[16], members=1).evaluation.metrics.rmse)
    assert evaluate(model, [future.batch(model)]).metrics.rmse < 10


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"ranges": [pb.Range(option="dropout", high=0.5)]}, "ranges"),
        ({"trials": 3, "ranges": [pb.Range(option="folds", low=2, high=5)]}, "ranges"),
        ({"trials": 3, "ranges": [pb.Range(option="dropout", high=2)]}, "dropout"),
        ({"trials": 3, "ranges": [pb.Range(option="hidden", low=2, high=5)]}, "ranges"),
        ({"trials": 3, "dropout": 0, "ranges": [pb.Range(option="dropout", high=0.5)]}, "ranges"),
        ({"budget": 5, "time_limit": 5}, "time_limit"),
        ({"budget": 5, "validation_fraction": 0}, "validation_fraction"),
    ],
)
def test_a_search_that_cannot_be_run_is_refused_by_name(options, field):
    with pytest.raises(InvalidArgument) as refusal:
        mixed(60).plan(**options)
    assert refusal.value.field == field
