"""The thresholds that shape a plan, its stages and its blends. Each test fails without its threshold."""

import numpy as np
import pytest

from backprop import v1 as pb
from backpropd.training.fit import Fit
from backpropd.training.forecast import events
from backpropd.training.plan.table import planned_table
from backpropd.training.search import blend
from tests.training.jobs import Table, run

DAY = 86_400
QUICK = {"hidden": [8], "members": 2, "epochs": 2}


def plan_of(table, source=None, **options):
    spec = table.plan(source=source, **options).spec
    return planned_table(spec, table.frame, None, source, None)[1]


def noise(rows, positives=None):
    x, y = np.random.default_rng(0).normal(size=(rows, 2)).T
    return Table(x=x, y=y if positives is None else np.arange(rows) % round(1 / positives) == 0)


def daily(days, **columns):
    dates = (np.datetime64("2020-01-01") + days).astype(str)
    return Table(date=dates, **{"y": 50.5 + days % 7} | columns)


@pytest.mark.parametrize(
    ("table", "folds"), [(noise(30_000), 2), (noise(30_000, 0.5), 2), (noise(30_000, 0.04), 5)]
)
def test_folds_are_added_until_enough_rows_and_enough_of_a_rare_class_are_held_out(table, folds):
    assert len(plan_of(table).candidates[0].folds) == folds


def test_each_stratified_fold_has_its_share_of_a_rare_class():
    table = noise(1000, 0.05)
    for _, held_out in plan_of(table).candidates[0].folds:
        assert table.columns["y"][held_out].sum() in (9, 10)


@pytest.mark.parametrize(
    ("new_rows", "scored_on"), [(10, pb.SCORED_ON_TRAINING_ROWS), (40, pb.SCORED_ON_VALIDATION_ROWS)]
)
def test_a_retrain_is_scored_only_on_twenty_or_more_new_rows(new_rows, scored_on):
    source = noise(300).fit(**QUICK).model
    assert plan_of(noise(300 + new_rows), source).candidates[0].scoring.scored_on == scored_on


@pytest.mark.parametrize(("first_day", "joins"), [(400, True), (330, False)])
def test_a_warm_start_joins_the_forecast_only_if_it_has_not_met_the_backtest(first_day, joins):
    source = daily(np.arange(400)).fit(**QUICK).model
    recipes = plan_of(daily(first_day + np.arange(80)), source).forecast.recipes
    assert any(recipe.warm_start for recipe in recipes) == joins


@pytest.mark.parametrize(("days", "step_days"), [(730, 365.2425), (600, 98), (90, 14)])
def test_a_step_of_time_is_a_year_or_whole_weeks(days, step_days):
    forecast = plan_of(daily(np.arange(days))).forecast
    assert forecast.final.step == pytest.approx(step_days * DAY)
    assert len(forecast.backtests[0].split.held_out) == pytest.approx(max(days / 4, 28 + 3), abs=1)


def test_the_trend_is_that_of_the_latest_years():
    days = np.arange(0, 3653, 7)
    trend = plan_of(daily(days, y=np.minimum(days - 1800.5, 0))).forecast.final.trend
    assert trend.slopes[0] == 0


def test_a_date_that_follows_the_time_loosely_is_a_time_proxy():
    days = np.arange(400)
    random = np.random.default_rng(0)
    shipped, born = (
        np.datetime64("2020-01-01") + own
        for own in (days + random.integers(0, 9, 400), -random.permutation(days))
    )
    table = daily(days, shipped=shipped.astype(str), born=born.astype(str))
    assert plan_of(table).forecast.time_proxies == ["shipped"]


def test_a_recipe_weighs_less_with_its_loss_and_a_poor_one_is_dropped():
    weights = events._weights(np.array([1, 1.5, 3]), baseline=1e9)
    assert weights == pytest.approx([1, 0.36, 0], abs=0.01)


def test_recipes_that_hardly_beat_the_baseline_are_told_apart_by_their_gain():
    assert events._weights(np.array([0.9, 0.99]), baseline=1).tolist() == [1, 0]


def test_a_later_epoch_that_is_nearly_the_best_is_kept_where_entities_repeat():
    random = np.random.default_rng(0)
    x = random.normal(size=600)
    table = Table(shop=np.arange(600) // 4, x=x, y=x + random.normal(0, 0.5, 600))
    trainer = table.trainer(group="shop", hidden=[16], members=2, epochs=30)
    run(trainer)
    lowest = min(trainer.epochs(), key=lambda epoch: epoch.validation_loss)
    assert trainer.progress().best_epoch > lowest.epoch


def test_an_epoch_in_which_the_published_models_loss_spiked_is_not_kept(monkeypatch):
    x = np.random.default_rng(0).normal(size=400)
    table = Table(x=x, y=np.sin(x))
    options = QUICK | {"epochs": 8}
    calm = table.trainer(**options)
    run(calm)
    take_totals = Fit.take_totals
    epochs = []

    def with_a_spike(fit, count):
        totals = take_totals(fit, count)
        if not fit.held_out:
            epochs.append(count)
            if len(epochs) == calm.progress().best_epoch:
                totals[:, 0] *= 50
        return totals

    monkeypatch.setattr(Fit, "take_totals", with_a_spike)
    spiked = table.trainer(**options)
    run(spiked)
    assert 0 < spiked.progress().best_epoch != calm.progress().best_epoch


@pytest.mark.parametrize(("cost", "members"), [(0.1, 5), (1, 4)])
def test_a_blend_has_at_most_five_members_and_costs_under_five_times_the_default(cost, members):
    costs = np.r_[1, np.full(9, cost)]
    assert np.count_nonzero(blend._choose(np.eye(10), costs, 2)) == members


@pytest.mark.parametrize(("default_loss", "share"), [(1.1, 0.1), (4, 0)])
def test_the_default_keeps_a_share_of_a_blend_unless_it_is_plainly_worse(default_loss, share):
    errors = np.sqrt([default_loss, 1])
    assert blend._choose(np.outer(errors, errors), np.ones(2), 2)[0] == share
