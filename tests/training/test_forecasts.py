"""Dated tables: the score is that of later rows, and later rows are forecast."""

import numpy as np
import onnxruntime
import pytest
from safetensors.numpy import load, save

from backprop import v1 as pb
from backprop.errors import FailedPrecondition, InvalidArgument
from backpropd.evaluation import evaluate
from backpropd.model import Model
from backpropd.model.export import to_onnx
from backpropd.model.predictors import NetworkPredictor
from tests.training.jobs import Table, codes, run

QUICK = {"hidden": [32], "members": 2}


def dates(days):
    return (np.datetime64("2020-01-01") + days).astype(str)


def sales(days, *, growth=0.15, level=100, name="date", **more):
    noise = np.random.default_rng(days[0]).normal(0, 4, len(days))
    seasons = 20 * np.sin(days / 365.25 * 2 * np.pi) + 15 * (days % 7 > 4)
    return Table(**{name: dates(days)}, **more, y=level + growth * days + seasons + noise)


def scores(model, table):
    return evaluate(model, [table.batch(model)]).metrics


@pytest.mark.parametrize(("growth", "level"), [(0.15, 100), (0, 100), (-0.15, -50)])
def test_the_trend_and_the_seasons_go_on_and_the_score_is_that_of_later_rows(growth, level):
    past, future = (sales(days, growth=growth, level=level) for days in np.split(np.arange(1400), [1150]))
    outcome = past.fit(**QUICK)
    evaluation, true = outcome.evaluation, scores(outcome.model, future).rmse
    assert true < 8 and 0.65 < evaluation.metrics.rmse / true < 1.5
    assert evaluation.rows == "later periods" and "2023-02-23" in evaluation.method
    others = [other.rows for other in evaluation.others]
    assert others == ["validation rows inside the period", "periods beyond the horizon"]
    assert len(evaluation.targets[0].times) == len(evaluation.targets[0].actual) > 100


def test_falling_amounts_are_never_forecast_below_zero():
    days = np.arange(800)
    model = Table(date=dates(days), y=85.5 - days / 10 + days % 7).fit(**QUICK).model
    (answers,) = Table(date=dates(np.arange(800, 5000, 50))).predict(model)
    assert answers.min() >= 0 and answers[-1] < answers[0] < 25


@pytest.mark.parametrize("mark", [1, 100])
def test_a_rising_series_goes_on_past_a_round_number_but_a_score_does_not(mark):
    days, later = np.arange(800), Table(date=dates(np.arange(1000, 1100)))
    rising = 0.4 + 0.58 * days / 800
    for values, passes in ((rising, True), (np.where(days % 9, rising, 1), False)):
        model = Table(date=dates(days), y=mark * values).fit(task=pb.TASK_REGRESSION, **QUICK).model
        assert (later.predict(model)[0].max() > mark) == passes


def test_rows_inside_the_period_get_the_answers_of_a_model_without_a_forecast():
    table = sales(np.arange(500))
    dated, random = table.fit(**QUICK), table.fit(split=pb.SPLIT_RANDOM, **QUICK)
    np.testing.assert_array_equal(table.predict(dated.model), table.predict(random.model))
    assert random.evaluation.metrics == dated.evaluation.others[0].metrics and isinstance(
        random.model.predictor, NetworkPredictor
    )


def flights(first_day, days):
    """Each day has weather of its own, which no later day shares."""
    random = np.random.default_rng(first_day)
    day, hour = np.sort(random.integers(0, days, 40 * days)), random.uniform(5, 23, 40 * days)
    risk = random.normal(0, 1.5, days)[day] + (hour - 14) / 6
    return Table(date=dates(first_day + day), hour=hour, y=random.logistic(size=len(day)) < risk)


def test_a_classifier_is_not_credited_with_the_days_that_it_memorised():
    outcome, later = flights(0, 120).fit(**QUICK), flights(120, 120)
    true = evaluate(outcome.model, [later.batch(outcome.model)])
    assert outcome.evaluation.others[0].metrics.roc_auc > true.metrics.roc_auc + 0.06
    assert outcome.evaluation.metrics.roc_auc == pytest.approx(true.metrics.roc_auc, abs=0.05)
    assert true.metrics.log_loss < true.baseline.log_loss


def claims(first_day, count=500):
    """Few rows, much noise, and many columns to learn them by heart from."""
    random = np.random.default_rng(first_day)
    columns = {f"x{index}": random.normal(size=count) for index in range(10)}
    y = random.logistic(size=count) < 1.5 * columns["x0"]
    return Table(date=dates(first_day + np.arange(count)), **columns, y=y)


def test_forecasters_do_not_learn_a_small_noisy_table_by_heart():
    first = claims(0).fit(**QUICK).model
    for model in (first, claims(500).fit(source=first).model):
        true = evaluate(model, [claims(1000).batch(model)])
        assert true.metrics.log_loss < 0.9 * true.baseline.log_loss


def test_events_are_backtested_at_the_horizon_from_several_origins():
    outcome = flights(0, 120).fit(horizon="1w", **QUICK)
    assert "made at 6 origins" in outcome.evaluation.method and "from 2020-03-19" in outcome.evaluation.method
    [explanation] = [each for each in outcome.findings if each.code == "forecast"]
    assert "up to 7 days ahead" in explanation.message
    assert flights(0, 120).fit(horizon="7", **QUICK).evaluation == outcome.evaluation
    too_far = flights(0, 120).fit(horizon="1y", **QUICK)
    assert "short_backtest" in codes(too_far.findings)


def test_a_retrain_on_a_short_new_period_keeps_what_the_starting_model_knew():
    outcome = claims(2000, 80).fit(source=claims(0, 2000).fit(**QUICK).model)
    alone = claims(2000, 80).fit(**QUICK).model
    stored = Model.from_tensors(load(save(outcome.model.tensors())))
    assert scores(stored, claims(2080)).log_loss < 0.95 * scores(alone, claims(2080)).log_loss
    assert "short_history" in codes(outcome.findings)


def test_no_curve_jumps_between_weekdays_whose_cosines_are_equal():
    model = sales(np.arange(200)).fit(split=pb.SPLIT_RANDOM, epochs=1, **QUICK).model
    tensors = model.tensors()
    curves = np.split(tensors["inputs.knots"], tensors["inputs.knot_starts"][1:-1])
    assert min(np.diff(knots).min() for knots in curves) > 1e-9


def test_hours_whose_cosines_differ_only_by_rounding_are_exported_with_the_servers_answers():
    moments = np.datetime64("2020-01-01T06:00:00") + np.arange(300) * np.timedelta64(12, "h")
    table = Table(shift=moments.astype(str), y=np.resize([3.5, 9.5], 300))
    model = table.fit(split=pb.SPLIT_RANDOM, epochs=5, **QUICK).model
    session = onnxruntime.InferenceSession(to_onnx(model, "m@1"))
    exported = session.run(None, {"shift": moments.astype(np.float64)})
    np.testing.assert_allclose(exported[-1], table.predict(model)[0], rtol=1e-5)


def test_a_stored_model_whose_weekdays_differ_only_by_rounding_is_not_exported():
    model = sales(np.arange(200)).fit(split=pb.SPLIT_RANDOM, epochs=1, **QUICK).model
    tensors = model.tensors()
    knots = tensors["inputs.knots"] = tensors["inputs.knots"].copy()
    end = tensors["inputs.knot_starts"][2]  # of the first cycle's knots
    knots[end - 2] = np.nextafter(knots[end - 1], 0)  # as release 0.1.0 placed them
    with pytest.raises(FailedPrecondition, match="by rounding alone"):
        to_onnx(Model.from_tensors(tensors), "m@1")


def test_any_number_can_be_named_as_the_time_and_folds_roll_forward():
    week = np.arange(300)
    table = Table(week=week, x=np.cos(week), y=week + 9.5 * np.cos(week))
    outcome = table.fit(time="WEEK", folds=3, **QUICK)
    assert (outcome.evaluation.rows, outcome.evaluation.row_count) == ("later periods", 3 * 12)
    assert len(outcome.evaluation.folds) == len(outcome.evaluation.others[0].folds) == 3
    assert Table(week=[330], x=[0]).predict(outcome.model)[0] == pytest.approx(330, abs=8)
    with pytest.raises(InvalidArgument, match="no input is a date"):
        table.fit(split=pb.SPLIT_TIME)


@pytest.mark.parametrize("table", [sales(np.arange(300), running=np.arange(300) // 9 + 0.5), flights(0, 20)])
def test_a_stored_or_exported_forecast_gives_the_same_answers(table):
    model = table.fit(epochs=3, **QUICK).model
    days = np.arange(-5, 500, 7)
    others = {name: np.resize(values, len(days)) for name, values in table.columns.items() if name != "y"}
    rows = Table(**others | {"date": dates(days)})
    (expected,) = rows.predict(model)
    np.testing.assert_array_equal(rows.predict(Model.from_tensors(load(save(model.tensors()))))[0], expected)
    seconds = dates(days).astype("M8[s]").astype(np.float64)
    exported = onnxruntime.InferenceSession(to_onnx(model, "m@1")).run(None, others | {"date": seconds})
    np.testing.assert_allclose(exported[-1], expected, rtol=1e-4, atol=1e-4)


def test_a_job_of_several_stages_resumes_to_the_same_bits_and_its_progress_only_rises():
    table, options = sales(np.arange(200)), {"epochs": 4, **QUICK}
    expected, trainer, fractions, stages = table.fit(**options), table.trainer(**options), [], set()
    while not trainer.done:
        for _ in range(170):
            trainer.advance(0)
        trainer = table.trainer(checkpoint=load(save(trainer.checkpoint())), **options)
        fractions.append(trainer.progress().fraction)
        stages.add(trainer.progress().stage.split(" ")[0])
    outcome = trainer.finish()
    assert save(outcome.model.tensors()) == save(expected.model.tensors())
    assert (
        outcome.evaluation == expected.evaluation and len(trainer.epochs()) == trainer.progress().epochs == 4
    )
    assert fractions == sorted(fractions) and {"backtest", "forecaster"} <= stages


def test_a_time_limit_that_cuts_the_backtest_short_does_not_pass_off_the_other_score():
    table, options = sales(np.arange(200)), {"epochs": 4, "time_limit": 50, **QUICK}
    trainer = table.trainer(**options)
    while not trainer.progress().stage:
        trainer.advance(0)
    outcome = run(
        table.trainer(checkpoint=trainer.checkpoint() | {"state.seconds": np.array([50.0])}, **options)
    )
    assert outcome.evaluation.rows == "validation rows inside the period"
    assert {"time_limit", "no_backtest"} <= set(codes(outcome.findings))


def test_each_numbered_store_is_forecast_at_its_own_level():
    random = np.random.default_rng(0)
    day, store = np.arange(100).repeat(80), np.tile(np.arange(80), 100)
    y = random.lognormal(5, 0.6, 80)[store] * random.lognormal(0, 0.1, 8000)
    assert Table(date=dates(day), store=store, y=y).fit(**QUICK).evaluation.metrics.r2 > 0.9
