"""The bins and the outlier limits that a drift profile chooses."""

import numpy as np
import pytest

from backpropd.model.decisions.profile import ProfiledInputs
from backpropd.model.decisions.profiling import learn_profile
from backpropd.model.heads.rule import Rule
from backpropd.model.training_data.chunks import selector
from tests.training.jobs import Table

YEAR = 365 * 86_400


def profile_of(values, time_columns=()):
    frame = Table(x=values, y=np.zeros(len(values))).frame
    inputs = selector(frame, frame.fields[:1])(frame)
    answers = [np.zeros(len(values))]
    return learn_profile(
        ProfiledInputs(inputs.fields), [inputs], inputs, [Rule()], answers, answers, time_columns
    )


@pytest.mark.parametrize(
    ("values", "limits"),
    [
        pytest.param(np.linspace(-100, 100, 101), (-150, 150), id="a quartile's distance"),
        pytest.param(np.r_[np.zeros(99), 100], (-10, 200), id="at least a tenth of the range"),
        pytest.param(np.linspace(10, 210, 101), (2, 260), id="well above zero"),
        pytest.param(np.linspace(1, 201, 101), (-49, 251), id="near zero"),
    ],
)
def test_outliers_lie_well_beyond_the_range(values, limits):
    assert profile_of(values)["edges"][0, [0, -1]].tolist() == pytest.approx(limits)


def test_dates_and_years_may_advance_by_ten_years():
    days = profile_of(["2024-01-05", "2024-03-09"] * 10)
    assert days["edges"][0, -1] - days["ranges"][0, 1] == pytest.approx(10 * YEAR, rel=0.02)
    assert profile_of([2023, 2024] * 10, ["x"])["edges"][0, -1] == 2034


def test_a_dominant_value_takes_one_bin():
    counts = profile_of(np.r_[np.zeros(900), np.arange(1, 101)])["counts"][0]
    assert np.count_nonzero(counts) >= 9


@pytest.mark.parametrize(("common_rows", "rare_rows"), [(100, 4), (5000, 9)])
def test_a_rare_category_has_no_bin_of_its_own(common_rows, rare_rows):
    common = profile_of(["usual"] * common_rows + ["rare"] * rare_rows)["common"][0]
    assert np.count_nonzero(common >= 0) == 1
