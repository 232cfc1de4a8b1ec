"""A new row that equals a learnt one by chance is no leak, and biases no comparison."""

from dataclasses import replace

import numpy as np
import pytest

from backprop import v1 as pb
from backpropd.evaluation import evaluate
from backpropd.evaluation.comparison import Contender, compare
from backpropd.evaluation.overlap import Overlap
from backpropd.tables import Conformer
from tests.training.jobs import Table, cells


def survey(levels, rows, seed):
    """There are 2 · levels³ different rows, and half of them are nine times as common as the others."""
    random = np.random.default_rng(seed)
    a, b, c = random.integers(0, levels, (3, rows))
    return {"a": a, "b": b, "c": c, "y": np.where((a % 2 == 0) ^ (random.random(rows) < 0.1), "yes", "no")}


def fitted(columns):
    return Table(**columns).fit(preset=pb.PRESET_PLAIN, epochs=1).model


def as_stored_by_0_2_0(model):
    return replace(model, extras={name: own for name, own in model.extras.items() if "repeats" not in name})


def count(model, columns):
    return evaluate(
        model, [Conformer(model.signature).cells(cells(columns), labelled=True)]
    ).trained_row_count


@pytest.mark.parametrize("levels", [2, 5, 8, 15, 40])
@pytest.mark.parametrize("stored", [lambda model: model, as_stored_by_0_2_0])
def test_rows_that_are_equal_by_chance_are_not_called_trained_on(levels, stored):
    for seed in range(3):
        learnt = survey(levels, 500, seed)
        model = stored(fitted(learnt))
        assert [count(model, survey(levels, rows, 100 + rows + seed)) for rows in (30, 300, 5000)] == [
            0,
            0,
            0,
        ]
        if levels >= 15:
            assert count(model, learnt) == 500


def test_leaving_rows_out_keeps_the_share_of_surprising_targets():
    learnt = survey(12, 1000, seed=0)
    new = survey(12, 3000, seed=1)
    model = fitted(learnt)
    both = {name: np.r_[learnt[name], new[name]] for name in new}
    # This one answers by the rule, so that its accuracy is the share of unsurprising rows.
    rule = Table(**survey(12, 3000, seed=2)).fit(members=1, epochs=10).model
    contenders = [
        Contender(name, each, Conformer(each.signature))
        for name, each in (("rule", replace(rule, extras={})), ("learner", model))
    ]
    comparison = compare(contenders, lambda conformer: iter([conformer.cells(cells(both), labelled=True)]))
    assert comparison.left_out_row_count > 1000
    assert comparison.evaluations[0].metrics.accuracy == pytest.approx(0.9, abs=0.015)


def measurements(rows, seed, blank_share=0.0):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, rows)) * (random.random(rows) >= blank_share)
    return {"a": a, "b": b, "y": np.where(a + b > 0.5, "yes", "no")}


@pytest.mark.parametrize(("blank_share", "copies"), [(0.5, 1), (0, 2)])
def test_learnt_rows_are_found_beside_one_common_row_or_among_oversampled_ones(blank_share, copies):
    learnt = measurements(500, 0, blank_share)
    new = measurements(900, 1, blank_share)
    model = Table(**{name: own.repeat(copies) for name, own in learnt.items()}).fit(members=1, epochs=1).model
    assert count(model, new) == 0
    both = {name: np.r_[learnt[name][:100], new[name]] for name in new}
    assert count(model, both) == pytest.approx(100, abs=55 if blank_share else 5)


def test_a_record_of_0_2_0_finds_learnt_rows_beside_many_common_ones():
    def baskets(seed):
        common = survey(4, 3000, seed)
        rare = survey(1000, 100, seed)
        return {name: np.r_[common[name], rare[name]] for name in common}

    learnt = baskets(0)
    new = survey(1000, 100, seed=2)
    model = as_stored_by_0_2_0(fitted(learnt))
    assert count(model, baskets(1)) == 0
    assert count(model, {name: np.r_[learnt[name][2500:], new[name]] for name in new}) >= 50


def test_where_chance_matches_are_rare_only_exact_matches_are_left_out():
    learnt = survey(1000, 500, seed=0)
    model = fitted(learnt)
    relabelled = learnt | {"y": np.where(learnt["y"] == "yes", "no", "yes")}
    overlap = Overlap(model)
    overlap.add(Table(**learnt).batch(model))
    assert overlap.suspects(Table(**learnt).batch(model)).all()
    assert overlap.suspects(Table(**relabelled).batch(model)).mean() < 0.05


def test_copies_that_were_held_out_do_not_make_new_rows_look_learnt():
    table = Table(**survey(5, 8000, seed=0))
    model = table.fit(preset=pb.PRESET_PLAIN, epochs=1, validation_fraction=0.5).model
    assert count(model, survey(5, 500, seed=1)) == 0
