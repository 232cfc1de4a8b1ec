"""Copies, entities, folds and retraining: the reported score is the one that new rows get."""

import numpy as np
import pytest

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.evaluation import evaluate
from backpropd.model import Model
from backpropd.model.warm_start import warm_started
from backpropd.training.examples import prepare
from tests.training.jobs import Table, codes, mixed

QUICK = {"hidden": [32, 32], "members": 2}


def true_scores(outcome, table):
    return evaluate(outcome.model, [table.batch(outcome.model)]).metrics


def rows_of(table, rows):
    return Table(**{name: values[rows] for name, values in table.columns.items()})


def patients(seed, count=500, traits=4, digits=3, **ids):
    """Four visits each. Much of the target is the patient's own, and no column tells it."""
    random = np.random.default_rng(seed)
    own, who = random.normal(size=(traits + 1, count)), random.permutation(np.arange(count).repeat(4))
    columns = {f"trait{i}": own[i + 1].round(digits)[who] for i in range(traits)}
    dose = random.normal(size=len(who))
    y = dose + 1.5 * own[0][who] + random.normal(0, 0.3, len(who))
    return Table(**columns, **{name: form(who + 1000 * seed) for name, form in ids.items()}, dose=dose, y=y)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ({}, {}),
        ({"traits": 5, "digits": 1}, {}),
        ({"traits": 0, "patient_id": lambda who: who}, {}),
        ({"traits": 0, "customer": lambda who: [f"C{number}" for number in who]}, {}),
        ({"traits": 1, "farm": lambda who: who}, {"group": "farm"}),
    ],
    ids=["shared values", "coarse shared values", "a numbered id", "a worded id", "a named group"],
)
def test_an_entitys_rows_stay_together(shape, options):
    outcome = patients(0, **shape).fit(**QUICK, **options)
    assert outcome.evaluation.rows == "rows of new entities" and "stay together" in outcome.evaluation.method
    assert outcome.evaluation.metrics.r2 == pytest.approx(
        true_scores(outcome, patients(1, 3000, **shape)).r2, abs=0.07
    )


def test_a_column_that_changes_now_and_then_does_not_cut_an_entity_in_parts():
    random, who = np.random.default_rng(0), np.arange(150).repeat(8)
    fixed = {f"trait{index}": random.integers(0, 6, 150)[who] for index in range(3)}
    varying = {f"x{index}": random.integers(0, 6, len(who)) for index in range(6)}
    union = random.random(len(who)) < random.choice([0.15, 0.85], 150)[who]
    table = Table(nr=who, **fixed, **varying, union=union, y=random.normal(size=150)[who])
    assert "The rows of each 'nr' stay" in table.fit(epochs=1, **QUICK).evaluation.method


def test_a_random_split_can_be_asked_for_and_flatters_such_a_table():
    outcome = patients(0).fit(split=pb.SPLIT_RANDOM, **QUICK)
    assert outcome.evaluation.metrics.r2 > true_scores(outcome, patients(1)).r2 + 0.15


def test_users_who_rate_items_stay_inputs():
    random = np.random.default_rng(0)
    user, item = random.integers(0, 150, (2, 3000))
    taste = random.normal(size=(2, 150))
    table = Table(
        user_id=[f"u{n}" for n in user], item_id=[f"i{n}" for n in item], y=taste[0, user] + taste[1, item]
    )
    evaluation = table.fit(**QUICK).evaluation
    assert evaluation.rows == "validation rows" and evaluation.metrics.r2 > 0.9


def loans(seed, rows):
    random = np.random.default_rng(seed)
    x = random.normal(size=(8, rows))
    return Table(**{f"x{i}": values for i, values in enumerate(x)}, y=random.logistic(size=rows) < x[0] - 2)


def test_copies_of_a_row_stay_together():
    table = loans(0, 2500)
    outcome = rows_of(table, np.arange(2500).repeat(1 + 4 * table.columns["y"])).fit(**QUICK)
    true = true_scores(outcome, loans(1, 8000)).roc_auc
    assert "Copies of a row" in outcome.evaluation.method and true > 0.68
    assert outcome.evaluation.metrics.roc_auc == pytest.approx(true, abs=0.04)


def test_rows_that_are_equal_by_nature_are_no_copies():
    a, b, c = np.random.default_rng(0).integers(0, 5, (3, 1000))
    evaluation = Table(a=a, b=b, c=c, y=(a + b + c) % 2).fit(**QUICK).evaluation
    assert "together" not in evaluation.method and evaluation.metrics.accuracy > 0.9


@pytest.mark.parametrize("preset", [pb.PRESET_AUTO, pb.PRESET_PLAIN])
def test_folds_score_every_row_once_and_give_the_spread(preset):
    evaluation = mixed(301).fit(preset=preset, folds=4, epochs=20).evaluation
    accuracies = [fold.accuracy for fold in evaluation.folds]
    assert evaluation.row_count == 301 and len(accuracies) == 4
    assert evaluation.metrics.accuracy == pytest.approx(np.mean(accuracies), abs=0.003)
    assert evaluation.spread.accuracy == pytest.approx(np.std(accuracies, ddof=1))


def test_the_standard_error_is_that_of_the_rows():
    evaluation = loans(0, 3000).fit(epochs=3, **QUICK).evaluation
    share = evaluation.metrics.accuracy
    assert evaluation.standard_error.accuracy == pytest.approx(np.sqrt(share * (1 - share) / 3000), rel=0.5)
    assert "give or take" in evaluation.method


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"time": "colour"}, "time"),
        ({"group": "y"}, "group"),
        ({"group": "colour", "split": pb.SPLIT_RANDOM}, "split"),
        ({"group": "colour", "folds": 4}, "folds"),
        ({"split": pb.SPLIT_GROUP}, "group"),
        ({"folds": 1}, "folds"),
        ({"folds": 3, "validation_fraction": 0.2}, "folds"),
    ],
)
def test_a_split_that_cannot_be_had_is_refused_by_name(options, field):
    with pytest.raises(InvalidArgument) as refusal:
        mixed(60).fit(**options)
    assert refusal.value.field == field


@pytest.mark.parametrize("options", [{}, {"refit": False}], ids=["auto", "continued"])
def test_retraining_on_a_growing_table_is_scored_on_rows_that_no_ancestor_met(options):
    table, outcome = loans(0, 5000), None
    for rows in (1000, 2000, 3000, 5000):
        outcome = rows_of(table, slice(rows)).fit(source=outcome and outcome.model, **QUICK, **options)
    true = true_scores(outcome, loans(1, 8000)).roc_auc
    assert (
        outcome.evaluation.metrics.roc_auc == pytest.approx(true, abs=0.06 if options else 0.03)
        and true > 0.7
    )
    assert not options or "no earlier version" in outcome.evaluation.method


def test_a_retrain_with_no_new_rows_or_no_record_owns_up():
    table = mixed()
    source = table.fit(**QUICK).model
    unrecorded = Model.from_tensors({k: v for k, v in source.tensors().items() if "ancestry" not in k})
    assert table.fit(source=source, epochs=2).evaluation.rows == "training rows"
    assert "no record" in mixed(seed=1).fit(source=unrecorded, epochs=2).evaluation.method
    assert mixed(seed=1).fit(source=source, epochs=2).evaluation.rows == "validation rows"


def shops(seed, cities, largest=10):
    random = np.random.default_rng(seed)
    city, size = random.choice(cities, 600), random.uniform(0, largest, 600)
    base = np.vectorize({"Leeds": 1000, "York": 2000, "Hull": 5700}.get)(city)
    return Table(city=city, size=size, y=base + 50 * size + random.normal(0, 20, 600))


def test_a_retrain_learns_a_new_category_and_a_wider_range():
    source = shops(0, ["Leeds", "York"]).fit(**QUICK).model
    outcome = shops(1, ["Leeds", "York", "Hull"], largest=30).fit(source=source)
    (answers,) = Table(city=["Hull", "Leeds"], size=[5, 28]).predict(outcome.model)
    assert "fresh_start" not in codes(outcome.findings) and answers == pytest.approx([5950, 2400], abs=100)


def test_making_room_changes_no_old_answer():
    old, new = shops(0, ["Leeds", "York"]), shops(1, ["Hull", "York"], largest=30)
    new = Table(**new.columns | {"size": new.columns["size"] - 10})
    source = old.fit(**QUICK).model
    spec = new.plan(source=source).spec
    examples = prepare(spec, new.frame, None, source)
    larger = Model(warm_started(source.main, examples.training_rows(examples.usable, spec)))
    assert larger.parameter_count > source.parameter_count + 100
    np.testing.assert_allclose(old.predict(larger), old.predict(source), rtol=1e-4)


@pytest.mark.parametrize("first", [["cat", "dog"], ["ant", "cat", "dog"]])
def test_a_retrain_learns_a_new_class(first):
    def animals(labels, seed):
        y = np.resize(labels, 400)
        x = np.vectorize({"ant": 0, "bee": 4, "cat": 8, "dog": 12}.get)(y)
        return Table(x=x + np.random.default_rng(seed).normal(0, 0.5, 400), y=y)

    table = animals([*first, "bee"], 1)
    model = table.fit(source=animals(first, 0).fit(**QUICK).model).model
    assert model.signature.targets[0].levels == [*first, "bee"]
    assert np.mean(table.labels(model) == table.columns["y"]) > 0.99


@pytest.mark.parametrize(
    "mark",
    [
        lambda leaked, noise: np.where(leaked, "refunded", "open"),
        lambda leaked, noise: np.where(leaked, noise, np.nan),
        lambda leaked, noise: noise + 9 * leaked,
    ],
)
def test_a_leak_in_most_of_one_class_is_a_serious_finding(mark):
    table, random = loans(0, 3000), np.random.default_rng(1)
    leaked = table.columns["y"] & (random.random(3000) < 0.9)
    findings = (
        Table(**table.columns, case=mark(leaked, random.normal(size=3000))).fit(epochs=8, **QUICK).findings
    )
    assert [(found.columns, found.serious) for found in findings if found.code == "target_leak"] == [
        (["case"], True)
    ]


def test_a_sound_model_that_early_stopping_handled_gets_no_warning():
    assert not {"overfitting", "target_leak"} & set(codes(loans(0, 1500).fit(epochs=100, **QUICK).findings))


def test_probabilities_that_are_worse_than_the_baselines_are_a_serious_finding():
    random = np.random.default_rng(0)
    x = random.normal(size=(2, 600))
    sure, noisy = Table(x=x[0], y=x[0] > 0), Table(x=x[1], y=x[1] + random.logistic(size=600) > 0)
    found = sure.fit(validation=noisy, epochs=1, learning_rate=0.3, **QUICK).findings
    assert [finding.serious for finding in found if finding.code == "worse_than_baseline"] == [True]


def test_a_few_positives_that_rank_well_by_luck_are_no_better_than_the_baseline():
    for seed in range(4):
        x = np.random.default_rng(seed).normal(size=4000)
        outcome = Table(x=x, y=np.arange(4000) % 500 == 0).fit(epochs=3, **QUICK)
        assert "no_better_than_baseline" in codes(outcome.findings)


def test_a_retrain_on_coarse_and_reordered_rows_is_scored_on_a_fair_pick_of_them():
    random = np.random.default_rng(0)
    who = np.arange(600).repeat(4)
    ill = random.random(2400) < random.beta(0.5, 2.5, 600)[who]
    table = Table(patient_id=who, age=np.tile([7, 8, 9, 10], 600), smoker=who % 2, y=ill)
    source = rows_of(table, slice(1600)).fit(**QUICK).model
    evaluation = (
        rows_of(table, random.permutation(2400))
        .fit(source=source, refit=False, validation_fraction=0.5)
        .evaluation
    )
    assert evaluation.metrics.accuracy == pytest.approx(1 - ill[1600:].mean(), abs=0.04)
