import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backprop import v1 as pb
from backprop.errors import FailedPrecondition
from backpropd.evaluation import drift
from backpropd.model.decisions import Decisions
from tests.training.jobs import Table
from tests.training.lending import asked, pricer, prices


def test_intervals_cover_as_asked_and_follow_the_noise():
    table = prices(6000, 1)[0]
    decisions, frame, outputs = asked(pricer(), table)
    y = table.columns["y"]
    noisy = table.columns["risk"] > 0
    for level in (0.5, 0.9, 0.99):
        ((lower, upper),) = decisions.intervals(frame, outputs, level)
        for rows in (noisy, ~noisy):
            assert ((lower <= y) & (y <= upper))[rows].mean() == pytest.approx(
                level, abs=0.01 + (1 - level) / 4
            )
        assert (upper - lower)[noisy].mean() > 2.5 * (upper - lower)[~noisy].mean()


def test_intervals_from_few_rows_err_on_the_wide_side():
    def line(random, rows):
        x = random.normal(size=rows)
        return Table(x=x, other=random.normal(size=rows), y=3 * x + random.normal(size=rows))

    covered = {0.9: [], 0.99: []}
    for random in map(np.random.default_rng, range(40)):
        model = line(random, 60).fit().model
        new = line(random, 1000)
        decisions, frame, outputs = asked(model, new)
        for level, shares in covered.items():
            ((lower, upper),) = decisions.intervals(frame, outputs, level)
            shares.append(np.mean((lower <= new.columns["y"]) & (new.columns["y"] <= upper)))
    assert 0.9 <= np.mean(covered[0.9]) < 0.94
    assert np.mean(covered[0.99]) >= 0.99


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.floats(0, 1, exclude_min=True, exclude_max=True), min_size=2, max_size=2), st.floats())
def test_a_surer_interval_holds_the_other_and_the_answer(levels, a):
    table = Table(
        a=[a if abs(a) < 1e300 else np.nan, 0.5], b=[0.1, 0.2], risk=[np.nan, 1.5], shop=["x", "north"]
    )
    decisions, frame, outputs = asked(pricer(), table)
    (inner,), (outer,) = (decisions.intervals(frame, outputs, level) for level in sorted(levels))
    ends = np.array([outer[0], inner[0], outputs[0], inner[1], outer[1]])
    assert np.isfinite(ends).all() and (np.diff(ends, axis=0) >= -1e-9).all()


def test_intervals_of_a_count_are_never_negative():
    x = np.random.default_rng(0).uniform(-3, 2, 1000)
    table = Table(x=x, y=np.random.default_rng(1).poisson(np.exp(x)))
    decisions, frame, outputs = asked(table.fit(epochs=5, task=pb.TASK_REGRESSION).model, table)
    assert decisions.intervals(frame, outputs, 0.999)[0][0].min() == 0


def test_forecasts_get_wider_intervals_that_cover_a_wandering_level():
    def sales(days, level, random):
        days = days.repeat(4)
        y = level[days] + random.normal(0, 0.3, len(days))
        return Table(date=(np.datetime64("2020-01-01") + days).astype(str).tolist(), y=y)

    covered = []
    for random in map(np.random.default_rng, range(4)):
        level = random.normal(0, 0.3, 500).cumsum()
        model = sales(np.arange(300), level, random).fit(epochs=20, members=1, time="date").model
        table = sales(np.arange(500), level, random)
        decisions, frame, outputs = asked(model, table)
        ((lower, upper),) = decisions.intervals(frame, outputs, 0.9)
        y = table.columns["y"]
        inside, near, far = (np.median((upper - lower)[4 * day :][:120]) for day in (100, 300, 470))
        assert 1.5 * inside < near < far
        covered.append(((lower <= y) & (y <= upper))[1200:].mean())
    assert np.mean(covered) > 0.75


@pytest.mark.parametrize("time", ["date", "week"])
def test_columns_that_only_tell_the_time_do_not_drift_as_it_passes(time):
    def sales(days, price=10):
        prices = np.random.default_rng(0).normal(price, 1, len(days))
        dates = (np.datetime64("2020-01-01") + days).astype(str)
        return Table(date=dates, year=2020 + days // 366, week=days // 7, price=prices, y=-prices)

    model = sales(np.arange(900)).fit(epochs=2, members=1, hidden=[8], time=time).model
    report = drift.measure(Decisions(model), [sales(np.arange(1100, 1400), price=12).batch(model)])
    assert [column.name for column in report.columns if column.drifted] == ["price"]


def test_residuals_on_training_rows_make_no_interval():
    table = prices(100, 0)[0]
    decisions, frame, outputs = asked(table.fit(preset=pb.PRESET_PLAIN, epochs=1).model, table)
    with pytest.raises(FailedPrecondition, match="held-out rows"):
        decisions.intervals(frame, outputs, 0.9)
