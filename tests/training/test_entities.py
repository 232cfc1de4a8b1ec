"""Which column a comparison takes for the entity whose rows err together."""

import numpy as np
import pytest

from backprop import v1 as pb
from backpropd.evaluation.entities import find_entities
from tests.training.jobs import Table, cells


def entity_columns(levels, effect, seed=0):
    random = np.random.default_rng(seed)
    codes = np.arange(600) % levels
    columns = {
        "category": [f"c{code}" for code in codes],
        "x": random.normal(size=600),
        "y": random.normal(size=600),
    }
    model = Table(**columns).fit(preset=pb.PRESET_PLAIN, steps=1).model
    gaps = effect * random.normal(size=levels)[codes] + random.normal(size=600)

    def read(conformer):
        return iter([conformer.cells(cells(columns), labelled=True)])

    return find_entities([model], read, gaps[:, None], 600).columns


@pytest.mark.parametrize(("levels", "expected"), [(99, []), (100, ["category"])])
def test_only_a_category_of_many_levels_can_be_the_entity(levels, expected):
    assert entity_columns(levels, effect=1) == expected


@pytest.mark.parametrize("seed", range(5))
def test_gaps_that_agree_only_by_chance_make_no_entity(seed):
    assert entity_columns(100, effect=0, seed=seed) == []
