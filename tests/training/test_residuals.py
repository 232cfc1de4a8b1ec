"""The residual scale and the quantiles that intervals are made of."""

import numpy as np
import pytest

from backpropd.model.decisions.intervals import AnsweredRows, learn_intervals
from backpropd.model.decisions.residual_scale import ResidualScale
from backpropd.model.training_data.chunks import selector
from tests.training.jobs import Table

ROWS = 1000
NOISE = np.random.default_rng(0).normal(size=ROWS)
ANSWERS = np.linspace(0, 1, ROWS)


def inputs(**columns):
    frame = Table(**columns, y=ANSWERS).frame
    return selector(frame, frame.fields[:-1])(frame)


def test_only_common_values_of_columns_that_matter_get_a_term():
    shop = np.array(["calm", "wild"] * (ROWS // 2), object)
    shop[:9] = "rare"
    frame = inputs(shop=shop, unrelated=np.arange(ROWS) // 2 % 2)
    scale, _ = ResidualScale.learn(frame, ANSWERS, np.where(shop == "wild", 5.0, 1.0))
    assert len(scale.marks) == 2
    assert set(scale.ramps[:, 0]) == {1}  # the answer's


def test_one_outlier_hardly_moves_the_scale_of_its_neighbours():
    frame = inputs(x=ANSWERS)
    residuals = NOISE.copy()
    residuals[500] = 300
    scale, _ = ResidualScale.learn(frame, ANSWERS, residuals)
    assert scale.of(frame, ANSWERS)[499] < 1.2


@pytest.fixture(scope="module")
def quantiles():
    """Of residuals that are negative for low answers and positive for high ones."""
    residuals = abs(NOISE) * np.sign(ANSWERS - 0.5)
    return learn_intervals(AnsweredRows(inputs(x=ANSWERS), [ANSWERS + residuals], [ANSWERS]), None, None)[
        "0.misses"
    ]


def test_low_and_high_answers_have_their_own_quantiles(quantiles):
    low, high = quantiles[:, 32]
    assert low < -0.5 and high > 0.5


def test_quantiles_beyond_the_rows_grow_ever_faster(quantiles):
    last_steps = np.diff(quantiles[-1, -3:])
    assert last_steps[1] > 1.1 * last_steps[0]
