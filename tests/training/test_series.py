"""Tables of series: each is forecast from its own history, and scored at the horizon."""

import numpy as np
import onnxruntime
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from safetensors.numpy import load, save

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.model import Model
from backpropd.model.decisions import Decisions
from backpropd.model.export import to_onnx
from backpropd.model.inspection.series_charts import ACTUAL, BACKTEST, BASELINE, FORECAST, LINES, SeriesCharts
from backpropd.model.months import months_of, onnx_months_of
from backpropd.model.onnx.graph import Graph
from backpropd.training.plan.table import planned_table
from tests.training.jobs import Table, codes

QUICK = {"hidden": [32], "members": 2}


def days(numbers):
    return (np.datetime64("2020-01-06") + np.asarray(numbers)).astype(str)  # a Monday


def months(numbers):
    return (np.datetime64("2015-01") + np.asarray(numbers)).astype("M8[D]").astype(str)


def walks(stores=6, length=300, seed=0):
    """Random walks with a weekly cycle: only a series' own last values tell where it goes on."""
    random = np.random.default_rng(seed)
    day = np.tile(np.arange(length), stores)
    levels = 500 + random.normal(0, 4, (stores, length)).cumsum(axis=1).ravel()
    store = np.repeat([f"s{number}" for number in range(stores)], length)
    return {"store": store, "day": day, "y": levels + 30 * (day % 7 > 4) + random.normal(0, 1, len(day))}


def table_of(columns, rows=slice(None), dates=days):
    columns = {name: np.asarray(values)[rows] for name, values in columns.items()}
    return Table(date=dates(columns.pop("day")), **columns)


def split(columns, day, dates=days):
    return table_of(columns, columns["day"] < day, dates), table_of(columns, columns["day"] >= day, dates)


def rmse(model, table):
    return np.sqrt(np.mean((table.predict(model)[0] - table.columns["y"]) ** 2))


def plan_of(table, **options):
    spec = table.plan(linear_path=False, **options).spec
    return planned_table(spec, table.frame, None, None, None)[1].forecast


def finding(outcome, code):
    [found] = [each for each in outcome.findings if each.code == code]
    return found


@pytest.fixture(scope="module")
def walked():
    past, future = split(walks(stores=30, length=207), 200)
    return past.fit(horizon="7", **QUICK), past, future


def test_each_series_goes_on_from_its_own_last_values_and_the_score_is_at_the_horizon(walked):
    outcome, _, future = walked
    evaluation = outcome.evaluation
    ideal = 4 * np.sqrt(4)  # a walk's error, four steps ahead on average
    assert rmse(outcome.model, future) < 1.3 * ideal
    assert evaluation.metrics.rmse == pytest.approx(ideal, rel=0.15)
    assert "up to 7 days ahead" in evaluation.method and "24 origins" in evaluation.method
    assert evaluation.baseline_method == "exponential smoothing" and evaluation.baseline.rmse < 1.2 * ideal
    assert evaluation.others[1].metrics.rmse > 1.5 * ideal
    assert "30 series, named by 'store'" in finding(outcome, "forecast").message


def test_a_series_is_drawn_with_the_forecast_and_the_interval_that_a_call_gets(walked):
    outcome, past, future = walked
    charts = SeriesCharts.of(Model.from_tensors(load(save(outcome.model.tensors()))))
    assert sorted(charts.names) == sorted(set(past.columns["store"]))
    lines = dict(zip(LINES, charts.lines[charts.names.index("s7")], strict=True))
    assert list(charts.times[-7:].astype("M8[s]").astype("M8[D]").astype(str)) == list(days(range(200, 207)))
    history = past.columns["y"][past.columns["store"] == "s7"]
    assert lines["actual"][:-7] == pytest.approx(history[-60:])

    frame = future.batch(outcome.model).inputs
    answers = outcome.model.predict(frame)
    [(low, high)] = Decisions(outcome.model).intervals(frame, answers, 0.9)
    for name, values in {"forecast": answers[0], "lower": low, "upper": high}.items():
        assert lines[name][-7:] == pytest.approx(values[future.columns["store"] == "s7"]), name
        assert np.isnan(lines[name][:-7]).all()


def test_the_drawn_backtests_err_as_much_as_the_score_says(walked):
    outcome, *_ = walked
    charts = SeriesCharts.of(outcome.model)
    assert np.diff(charts.origins).min() >= 7 * 86_400
    for line, scores in {BACKTEST: outcome.evaluation.metrics, BASELINE: outcome.evaluation.baseline}.items():
        errors = charts.lines[:, line] - charts.lines[:, ACTUAL]
        assert np.sqrt(np.nanmean(errors**2)) == pytest.approx(scores.rmse, rel=0.1)


def test_months_are_drawn_by_their_first_day_and_each_series_from_its_own_end():
    columns = walks(stores=3, length=70)
    has_ended = (columns["store"] == "s1") & (columns["day"] >= 68)
    charts = SeriesCharts.of(table_of(columns, ~has_ended, months).fit(horizon="3", **QUICK).model)
    for name, first in {"s0": 70, "s1": 68}.items():
        is_forecast = np.isfinite(charts.lines[charts.names.index(name), FORECAST])
        dates = charts.times[is_forecast].astype("M8[s]").astype("M8[D]").astype(str)
        assert list(dates) == list(months(range(first, first + 3)))


def test_intervals_widen_with_the_distance_and_cover(walked):
    outcome, _, future = walked
    frame = future.batch(outcome.model).inputs
    [(low, high)] = Decisions(outcome.model).intervals(frame, outcome.model.predict(frame), 0.9)
    y = future.columns["y"]
    assert 0.85 < np.mean((low <= y) & (y <= high)) < 0.99
    widths = (high - low).reshape(30, 7).mean(axis=0)
    assert widths[-1] > 1.6 * widths[0]


def test_a_date_far_beyond_the_horizon_gets_a_finding_and_a_wider_interval(walked):
    model = walked[0].model
    decisions = Decisions(model)
    frames = [
        Table(date=days([day]), store=["s0"]).batch(model, labelled=False).inputs for day in (213, 214, 400)
    ]
    assert [codes(decisions.profile.findings(frame)) for frame in frames] == [[], *[["beyond_horizon"]] * 2]
    near, _, far = (np.ptp(decisions.intervals(frame, model.predict(frame), 0.9)) for frame in frames)
    assert far > 2 * near


def test_reasons_add_up_to_the_forecast(walked):
    outcome, _, future = walked
    frame = future.batch(outcome.model).inputs.take(slice(5))
    answers = outcome.model.predict(frame)
    [(bases, shares)] = Decisions(outcome.model).explain(frame, answers)
    np.testing.assert_allclose(bases + shares.sum(axis=1), answers[0], rtol=1e-6)


def test_no_backtest_knows_the_rows_that_it_is_scored_on():
    """Its error cannot be under that of the noise."""
    random = np.random.default_rng(0)
    noise = walks(stores=20, length=120) | {"y": random.normal(0, 1, 2400)}
    evaluation = table_of(noise).fit(horizon="5", **QUICK).evaluation
    assert 0.96 < evaluation.metrics.rmse < 1.08


def test_a_forecast_that_cannot_beat_the_last_value_says_so():
    random = np.random.default_rng(0)
    steps = walks(stores=8, length=100)
    steps["y"] = (random.random((8, 100)) < 0.03).cumsum(axis=1).ravel() + 0.5
    outcome = table_of(steps).fit(horizon="1", task=pb.TASK_REGRESSION, **QUICK)
    assert outcome.evaluation.baseline_method == "the last value"
    assert "the last value" in finding(outcome, "no_better_than_simple_forecast").message


def test_each_series_goes_on_along_its_own_line():
    month = np.tile(np.arange(72), 3)
    y = 400 + np.repeat([5, -3, 0], 72) * month + np.random.default_rng(0).normal(0, 3, 216)
    past, future = split({"item": np.repeat(list("abc"), 72), "day": month, "y": y}, 60, months)
    assert rmse(past.fit(**QUICK).model, future) < 6


def test_a_late_series_is_forecast_and_widens_no_other_interval():
    random = np.random.default_rng(0)
    columns = walks(stores=5, length=214)
    columns["y"] = np.repeat([50, 70, 90, 110, 250], 214) + random.normal(0, 3, 1070)
    is_open = (columns["store"] != "s4") | (columns["day"] >= 175)
    past, future = split({name: values[is_open] for name, values in columns.items()}, 200)
    outcome = past.fit(horizon="14", **QUICK)
    assert rmse(outcome.model, future) < 4 and outcome.evaluation.metrics.rmse > 10
    known_error = finding(outcome, "new_series").message.partition("On the others, the RMSE is ")[2]
    assert float(known_error.removesuffix(".")) == pytest.approx(3, abs=0.5)

    frame = Table(date=days([205] * 3), store=["s0", "s4", "new"]).batch(outcome.model, labelled=False).inputs
    [(low, high)] = Decisions(outcome.model).intervals(frame, outcome.model.predict(frame), 0.9)
    assert (high - low)[:2].max() < 25 and (high - low)[2] > 100


def test_a_series_that_ends_early_is_forecast_from_its_own_end():
    columns = walks(stores=4, length=200)
    columns["y"] = columns["day"] * 2.0 + np.random.default_rng(0).normal(0, 1, 800)
    is_known = (columns["store"] != "s0") | (columns["day"] < 195)
    model = table_of(columns, is_known).fit(**QUICK).model
    series, distances = model.predictor.index.locate(table_of(columns, ~is_known).batch(model).inputs)
    assert distances.tolist() == [1, 2, 3, 4, 5] and len(set(series)) == 1
    assert rmse(model, table_of(columns, ~is_known)) < 3


def test_covariates_move_a_forecast_and_gaps_do_no_harm():
    random = np.random.default_rng(0)
    columns = walks(stores=20, length=207)
    columns["price"] = random.choice([1.0, 0.9, 0.7], len(columns["y"]))
    columns["y"] += 300 * (1 - columns["price"])
    is_kept = random.random(len(columns["y"])) < 0.85
    past, future = split({name: values[is_kept] for name, values in columns.items()}, 200)
    outcome = past.fit(horizon="7", **QUICK)
    assert rmse(outcome.model, future) < 15 and outcome.evaluation.baseline.rmse > 30


@pytest.mark.parametrize("peak", ["days_since_first", "days_until_last"])
def test_a_peak_keeps_to_its_day_of_the_month(peak):
    day = np.arange(1250)
    is_peak = getattr(months_of(days(day).astype("M8[s]").astype(float)), peak) == 0
    past, future = split(
        {"day": day, "y": 100 + 100 * is_peak + np.random.default_rng(0).normal(0, 3, 1250)}, 1100
    )
    outcome = past.fit(**QUICK)
    assert rmse(outcome.model, future) < 6
    assert outcome.evaluation.standard_error.r2 < 0.05


def test_any_day_of_a_month_gets_that_months_forecast():
    month = np.arange(96)
    model = Table(date=months(month), y=200 + 30 * np.sin(month * np.pi / 6) + month % 5).fit(**QUICK).model
    last_days = (months(np.arange(97, 127)).astype("M8[D]") - 1).astype(str)
    [by_first], [by_last] = (
        Table(date=each).predict(model) for each in (months(np.arange(96, 126)), last_days)
    )
    np.testing.assert_array_equal(by_first, by_last)


def test_a_lag_is_a_strong_predictor_and_a_copy_of_the_target_is_a_leak():
    columns = walks(stores=10, length=100)
    columns["y"] = columns["y"] * np.repeat(np.arange(1, 11), 100) + 0.5
    lag = np.where(columns["day"], np.roll(columns["y"], 1), columns["y"])
    lagged = table_of(columns | {"lag": lag}).fit(**QUICK)
    assert "target_leak" not in codes(lagged.findings)
    assert finding(lagged, "strong_predictor").columns == ["lag"]
    leaking = table_of(columns | {"with_tax": columns["y"] * 1.2}).fit(**QUICK)
    assert finding(leaking, "target_leak").remedies[0].values == ["with_tax"]


def awkward_panel(dates):
    random = np.random.default_rng(0)
    columns = walks(stores=6, length=60)
    columns["store"] = np.repeat(["a", "b"], 180)
    columns["item"] = np.tile(np.repeat([7, 30, 500], 60), 2)
    columns["plan"] = columns["y"] * np.repeat([1, 3, 9] * 2, 60) + random.normal(0, 9, 360)
    columns["y"] = columns["plan"] + random.normal(0, 1, 360)
    return columns, table_of(columns, random.random(360) < 0.9, dates)


@pytest.mark.parametrize(("dates", "options"), [(days, {"linear_path": False}), (months, {})])
def test_a_stored_or_exported_forecaster_gives_the_same_answers(dates, options):
    columns, table = awkward_panel(dates)
    table = Table(**table.columns, y2=-table.columns["y"] - 5)
    model = table.fit(epochs=8, series=["store", "item"], **QUICK, **options).model
    assert bool(model.main.path) == (not options)

    random = np.random.default_rng(1)
    asked = {
        "date": dates(random.integers(40, 200, 300)),
        "store": random.choice(["a", "b", "new"], 300),
        "item": random.choice([7, 30, 500, 8, 7.5, np.nan], 300),
        "plan": np.where(random.random(300) < 0.1, np.nan, random.choice(columns["plan"], 300)),
    }
    expected = Table(**asked).predict(model)
    stored = Model.from_tensors(load(save(model.tensors())))
    np.testing.assert_array_equal(Table(**asked).predict(stored), expected)
    one_row = Table(**{name: values[:1] for name, values in asked.items()}).predict(stored)
    np.testing.assert_allclose(np.ravel(one_row), np.array(expected)[:, 0], rtol=1e-5)
    feeds = asked | {
        "date": asked["date"].astype("M8[s]").astype(float),
        "store": asked["store"].astype(object),
    }
    exported = onnxruntime.InferenceSession(to_onnx(model, "m@1")).run(None, feeds)
    np.testing.assert_allclose(exported, expected, rtol=1e-4, atol=1e-2)


def test_a_damaged_forecaster_is_refused(walked):
    tensors = walked[0].model.tensors()
    for name, values in tensors.items():
        if name.startswith(("series.", "series0.target0.t", "series0.target0.r")) or ".history." in name:
            with pytest.raises(InvalidArgument):
                Model.from_tensors(
                    tensors
                    | {
                        name: np.concatenate(
                            [
                                values,
                                values + 1,
                                np.ones(1 if values.ndim == 1 else (1, *values.shape[1:]), values.dtype),
                            ]
                        )
                    }
                )


def test_months_are_the_same_in_a_graph():
    times = np.append(np.random.default_rng(0).uniform(-3e10, 3e10, 5000), [np.nan, 0, -1, 951_782_400])
    graph = Graph([])
    for index, value in enumerate(onnx_months_of(graph.input("times", np.float64))):
        graph.output(f"part{index}", value)
    exported = onnxruntime.InferenceSession(graph.serialize("m", "")).run(None, {"times": times})
    np.testing.assert_array_equal(exported, months_of(times))
    assert [part[-1] for part in months_of(times)] == [361, 28, 0]  # 29 February 2000


STEPS = {"h": (3600, 168), "D": (86_400, 28), "W": (604_800, 13), "M": (2_629_746, 12)}


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sampled_from(list(STEPS)), st.lists(st.integers(2, 4), max_size=2), st.floats(0, 0.2), st.randoms())
def test_the_period_and_the_keys_are_found_whatever_the_names_the_order_and_the_gaps(
    unit, sizes, gaps, shuffler
):
    random = np.random.default_rng(shuffler.randrange(100))
    *keys, period = np.indices([*sizes, 90]).reshape(len(sizes) + 1, -1)
    columns = {
        "when": (np.datetime64("2020-01", unit) + period).astype("M8[s]").astype(str),
        "count": random.integers(0, 6, len(period)),
        "flag": random.choice(["on", "off"], len(period)),
        **{
            f"key{index}": key + 1 if index else np.char.add("k", key.astype(str))
            for index, key in enumerate(keys)
        },
    }
    if keys:
        columns["region"] = np.where(keys[0] > 1, "north", "south")
    names = shuffler.sample(list(columns), len(columns))
    is_kept = random.random(len(period)) >= gaps
    table = Table(**{name: columns[name][is_kept] for name in names}, y=random.normal(size=is_kept.sum()))
    series = plan_of(table).series
    duration, usual = STEPS[unit]
    assert sorted(series.keys) == [f"key{index}" for index in range(len(keys))]
    assert series.period.duration == duration
    assert series.horizon == min(usual, len(np.unique(period[is_kept])) // 3)
    assert series.cut <= min(series.origins) and max(series.origins) <= -series.horizon


def test_business_days_count_as_periods():
    day = np.arange(420)
    table = Table(date=days(day[day % 7 < 5]), y=np.random.default_rng(0).normal(size=300))
    assert [plan_of(table, horizon=text).series.horizon for text in ("20", "4w", "28 days")] == [28] * 3


def test_the_season_of_numbered_periods_is_measured():
    period = np.arange(200)
    table = Table(
        t=period, y=np.resize([3, 9, 4, 1, 1, 7], 200) + np.random.default_rng(0).normal(0, 0.5, 200)
    )
    assert plan_of(table, time="t").series.seasons == [6]
    with pytest.raises(InvalidArgument, match="takes no unit"):
        plan_of(table, time="t", horizon="4w")


def test_dated_events_are_no_series():
    random = np.random.default_rng(0)
    table = Table(
        date=days(np.sort(random.integers(0, 100, 2000))),
        shop=random.choice(list("abc"), 2000),
        y=random.normal(size=2000),
    )
    assert plan_of(table).series is None
    with pytest.raises(InvalidArgument, match="no regular series"):
        plan_of(table, series=["shop"])


def test_a_horizon_that_the_table_cannot_backtest_is_a_serious_finding():
    plan = plan_of(table_of(walks(length=40)), horizon="30")
    assert plan.series.horizon == 20 and [each.code for each in plan.findings if each.serious] == [
        "short_backtest"
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": "0"}, "horizon must be"),
        ({"horizon": "4m"}, "the units are min, h"),
        ({"horizon": "1.5w"}, "horizon must be"),
        ({"horizon": "7", "split": pb.SPLIT_RANDOM}, "no use for horizon"),
        ({"series": ["stor"]}, "store"),
        ({"series": ["y"]}, "names no series"),
        ({"series": ["date"]}, "neither categories nor whole numbers"),
        ({"series": ["store"], "group": "store"}, "not both"),
    ],
)
def test_bad_options_are_refused_at_submission(options, message):
    with pytest.raises(InvalidArgument, match=message):
        table_of(walks(length=20)).plan(**options)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
@example(157)  # the backtest would fall into a pause
def test_an_awkward_panel_gives_finite_forecasts_and_intervals_that_survive_storing(seed):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    columns = walks(stores=pick(1, 2, 9), length=pick(8, 9, 14, 40, 130), seed=seed)
    count = len(columns["y"])
    columns["y"] = pick(
        columns["y"],
        -columns["y"] * 1e30,
        columns["y"] * 1e-30,
        np.where(columns["store"] == "s0", 0, columns["y"]),
        (random.random(count) < 0.1) * 2.5,
        np.where(random.random(count) < 0.02, 1e12, columns["y"]),
        np.where(columns["day"] > 6, 7.5, columns["y"]),
    )
    columns["x"] = pick(
        np.where(random.random(count) < 0.3, np.nan, random.normal(size=count)), columns["y"] * 3
    )
    columns["w"] = random.integers(0, 9, count) + (columns["day"] > 5)
    columns["day"] = columns["day"] + pick(0, 50) * (columns["day"] > pick(3, 11, 37))
    rows = np.flatnonzero(random.random(count) < pick(1, 0.8))
    rows = np.sort(np.r_[rows, rows[:: pick(5, 1000)]])
    dates = pick(days, months, lambda numbers: numbers * 0.25)
    options = pick(
        {}, {"weight": "w"}, {"folds": 3}, {"preset": pb.PRESET_PLAIN}, {"dtype": pb.DTYPE_FLOAT64}
    )
    options |= pick({}, {"horizon": "1"}, {"horizon": "500"})
    if pick(True, False, False, False) and "folds" not in options:
        options["validation"] = table_of(columns, rows[-3:], dates)
    outcome = table_of(columns, rows, dates).fit(
        time="date", task=pb.TASK_REGRESSION, epochs=2, **QUICK, **options
    )

    model = Model.from_tensors(load(save(outcome.model.tensors())))
    later = columns | {"day": columns["day"] + random.choice([3, 200, 20_000], count)}
    frame = table_of(later, dates=dates).batch(model).inputs
    answers = model.predict(frame)
    assert np.isfinite(answers).all() and np.isfinite(outcome.evaluation.metrics.rmse)
    if "intervals.0.misses" in model.extras:
        [(low, high)] = Decisions(model).intervals(frame, answers, 0.9)
        assert np.isfinite([low, high]).all() and (low <= answers[0]).all() and (answers[0] <= high).all()
