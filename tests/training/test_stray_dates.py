"""Mistyped dates do not stretch a table's period, and real rows beyond a pause are not taken for them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backpropd.training.holdout.strays import find_strays
from tests.training.jobs import Table, codes
from tests.training.lending import asked

QUICK = {"hidden": [32], "members": 2}


def dated(days, y):
    return Table(date=(np.datetime64("2022-01-01") + days).astype(str), y=y)


def noisy(count, level=100):
    return level + np.random.default_rng(0).normal(0, 3, count)


def message(outcome, code):
    (found,) = (found for found in outcome.findings if found.code == code)
    return found.message


@pytest.mark.parametrize("seed", range(3))
def test_the_newest_rows_are_learnt_though_they_are_few_and_follow_a_pause(seed):
    table = dated(np.r_[:400, 546:553], np.r_[noisy(400), noisy(7, 200)])
    outcome = table.fit(seed=seed)
    assert "stray_date" not in codes(outcome.findings)
    assert dated(np.array([548, 553]), [0, 0]).predict(outcome.model)[0] == pytest.approx(200, abs=12)


@pytest.mark.parametrize("mistyped_day", [3652 + 151, 365 + 151, -3652])
def test_a_mistyped_date_is_named_and_changes_no_answer_or_interval(mistyped_day):
    days, y = np.arange(500), noisy(500) + np.arange(500) / 5
    days[151] = mistyped_day
    outcome = dated(days, y).fit(**QUICK)
    assert "row 152 (" in message(outcome, "stray_date")
    without = dated(np.delete(days, 151), np.delete(y, 151)).fit(**QUICK)
    ends = []
    for model in (outcome.model, without.model):
        decisions, frame, outputs = asked(model, dated(np.arange(500, 700), noisy(200)))
        ends.append(decisions.intervals(frame, outputs, 0.9))
    np.testing.assert_allclose(*ends, rtol=1e-6)


def test_rows_with_a_blank_or_a_placeholder_for_a_date_are_counted_and_do_not_move_the_period():
    cells = (np.datetime64("2022-01-01") + np.arange(500)).astype(str)
    cells[10:40] = "9999-12-31"
    cells[5] = ""
    outcome = Table(date=cells, y=noisy(500)).fit(**QUICK)
    assert "31 rows" in message(outcome, "undated_rows")
    assert "after 2023-05-15 are forecast" in message(outcome, "forecast")


def test_a_date_that_is_often_never_is_not_taken_for_the_time_of_the_rows():
    random = np.random.default_rng(0)
    cells = (np.datetime64("2022-01-01") + random.permutation(500)).astype(str)
    cells[:50] = "9999-12-31"
    assert Table(ends=cells, y=noisy(500)).fit(**QUICK).evaluation.rows == "validation rows"


def test_a_block_of_mistyped_years_is_found_where_it_breaks_the_order_of_a_panel():
    times = np.tile(np.arange(300.0), 3)
    times[400:407] += 365
    assert np.flatnonzero(find_strays(times).mistyped).tolist() == list(range(400, 407))


@settings(max_examples=60)
@given(st.integers(20, 400), st.integers(3, 9), st.integers(2, 5000), st.integers(1, 4), st.booleans())
def test_three_dates_in_a_row_are_real_after_any_pause(count, newest, pause, series, shuffled):
    times = np.tile(np.r_[:count, count + pause : count + pause + newest].astype(float), series)
    if shuffled:
        times = np.random.default_rng(count).permutation(times)
    assert not np.any(find_strays(times))
