"""The hold-out follows from a table's values, so no column's name buys a flattering score."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backprop import v1 as pb
from backpropd.evaluation import evaluate
from tests.training.jobs import Table, codes

QUICK = {"hidden": [32, 32], "members": 2}


def dates(days):
    return (np.datetime64("2020-01-01") + days).astype(str)


def serious(outcome):
    return codes(found for found in outcome.findings if found.serious)


def inputs(outcome):
    return [field.name for field in outcome.model.signature.inputs]


def guests(seed=0, count=300):
    random = np.random.default_rng(seed)
    who = random.permutation(np.arange(count).repeat(4))
    x = random.normal(size=len(who))
    y = x + 1.5 * random.normal(size=count)[who] + random.normal(0, 0.2, len(who))
    return {"who": [f"G{1000 * seed + each}" for each in who], "x": x, "y": y}


def numbered_cases(seed=0):
    random = np.random.default_rng(seed)
    who = np.arange(120).repeat(8)
    return {"who": 5000 + who, "x": random.normal(size=len(who)), "y": random.normal(size=120)[who]}


def nudged_copies(seed=0):
    random = np.random.default_rng(seed)
    columns = {f"x{index}": np.tile(random.normal(size=400), 2) for index in range(6)}
    columns = {name: values + random.normal(0, 0.02, 800) for name, values in columns.items()}
    return columns | {"y": np.tile(random.normal(size=400), 2)}


def two_years(seed=0, years=(2020, 2021)):
    """Each year has a level of its own, and a running number tells each stretch's."""
    random = np.random.default_rng(seed)
    number = np.arange(600 * len(years))
    x = random.normal(size=len(number))
    y = x + 2 * random.normal(size=len(number) // 60)[number // 60]
    return {"fiscal_year": np.repeat(years, 600), "number": 7 * number + 100_000 * seed + 5, "x": x, "y": y}


def running_number(seed=0):
    random = np.random.default_rng(seed)
    month = np.arange(800) // 70
    x = random.normal(size=800)
    return {"row": np.arange(800), "kind": [f"k{each}" for each in month], "x": x, "y": x + month % 5}


def shuffled_dates(seed=0):
    random = np.random.default_rng(seed)
    days = random.permutation(600)
    return {
        "when": dates(days),
        "x": random.normal(size=600),
        "y": np.sin(days / 40) + random.normal(0, 0.2, 600),
    }


def ratings(seed=0):
    random = np.random.default_rng(seed)
    user, item = random.integers(0, 200, (2, 2000))
    taste = random.normal(size=(2, 200))
    names = {"user": [f"u{each}" for each in user], "item": [f"i{each}" for each in item]}
    return names | {"y": taste[0, user] + taste[1, item]}


def short_panel(seed=0):
    random = np.random.default_rng(seed)
    region = np.arange(27).repeat(10)
    y = 5 * random.normal(size=27)[region] + random.normal(size=270)
    month = np.tile(np.arange(10), 27)
    return {"region": [f"R{each}" for each in region], "date": dates(30 * month), "y": y}


def test_new_entities_lead_with_both_scores_and_their_id_is_no_input():
    outcome = Table(**guests()).fit(**QUICK)
    new = Table(**guests(1, 2000))
    true = evaluate(outcome.model, [new.batch(outcome.model)]).metrics.rmse
    assert outcome.evaluation.scored_on == pb.SCORED_ON_NEW_ENTITIES
    assert outcome.evaluation.metrics.rmse == pytest.approx(true, rel=0.1)
    (other,) = outcome.evaluation.others
    assert other.scored_on == pb.SCORED_ON_VALIDATION_ROWS
    assert other.metrics.rmse < 0.7 * true
    (found,) = (found for found in outcome.findings if found.code == "entity_column")
    assert (found.remedies[0].option, list(found.remedies[0].values)) == ("split", ["random"])
    assert inputs(outcome) == ["x"]


@pytest.mark.parametrize("make", [numbered_cases, nudged_copies])
def test_a_target_that_can_only_be_memorised_is_reported_as_not_learnt(make):
    outcome = Table(**make()).fit(**QUICK)
    assert outcome.evaluation.metrics.r2 < 0.1
    assert outcome.evaluation.others[0].metrics.r2 > 0.3


@pytest.mark.parametrize(
    ("make", "scored_on"), [(ratings, pb.SCORED_ON_VALIDATION_ROWS), (short_panel, pb.SCORED_ON_LATER_ROWS)]
)
def test_values_that_come_back_stay_inputs_and_a_large_gap_is_serious(make, scored_on):
    columns = make()
    outcome = Table(**columns).fit(**QUICK)
    assert outcome.evaluation.scored_on == scored_on
    assert outcome.evaluation.metrics.r2 > 0.8
    assert outcome.evaluation.others[-1].scored_on == pb.SCORED_ON_NEW_ENTITIES
    assert serious(outcome) == ["returning_entities"]
    assert len(inputs(outcome)) == len(columns) - 1


def test_a_fixed_set_of_categories_is_no_entity():
    random = np.random.default_rng(0)
    state = random.integers(0, 50, 1000)
    table = Table(
        state=[f"s{each}" for each in state], x=random.normal(size=1000), y=random.normal(size=50)[state]
    )
    outcome = table.fit(**QUICK)
    assert outcome.evaluation.metrics.r2 > 0.9
    assert not outcome.evaluation.others


def test_a_year_of_two_values_is_backtested_without_the_running_number():
    outcome = Table(**two_years()).fit(**QUICK)
    assert outcome.evaluation.scored_on == pb.SCORED_ON_LATER_ROWS
    assert outcome.evaluation.row_count == 600
    assert outcome.evaluation.metrics.rmse > 1.3 * outcome.evaluation.others[0].metrics.rmse
    assert inputs(outcome) == ["x"]


@pytest.mark.parametrize("options", [{}, {"time": "row"}, {"time": "kind"}], ids=str)
def test_a_running_number_that_is_read_as_an_id_still_orders_the_rows(options):
    outcome = Table(**running_number()).fit(**QUICK, **options)
    assert "row" not in inputs(outcome)
    assert outcome.evaluation.scored_on == pb.SCORED_ON_LATER_ROWS
    assert outcome.evaluation.row_count == pytest.approx(200, abs=40)


def test_numbers_that_merely_recur_or_are_shuffled_are_no_time():
    random = np.random.default_rng(0)
    hour = np.arange(720) % 24
    year = random.integers(2000, 2020, 720)
    evaluation = (
        Table(hour=hour, model_year=year, y=np.sin(hour / 3) + np.exp(year - 2016)).fit(**QUICK).evaluation
    )
    assert evaluation.scored_on == pb.SCORED_ON_VALIDATION_ROWS
    assert not evaluation.others


@pytest.mark.parametrize("classes", [0, 10])
def test_a_table_that_is_sorted_by_its_target_has_no_backtest(classes):
    random = np.random.default_rng(0)
    y = np.sort(random.normal(size=600))
    labels = [f"class {(7 * row // 60) % 10}" for row in np.arange(600) // 60 * 60]
    table = Table(place=3 * np.arange(600) + 0.5, x=y + random.normal(size=600), y=labels if classes else y)
    assert table.fit(**QUICK).evaluation.scored_on == pb.SCORED_ON_VALIDATION_ROWS


@pytest.mark.parametrize(("is_sorted", "findings"), [(True, ["no_backtest"]), (False, [])])
def test_a_period_of_one_class_is_no_backtest(is_sorted, findings):
    random = np.random.default_rng(0)
    days = np.arange(400) if is_sorted else random.permutation(400)
    x = random.normal(size=400)
    outcome = Table(date=dates(days), x=x, y=(x > 0) & (days < 280)).fit(**QUICK)
    assert outcome.evaluation.scored_on == pb.SCORED_ON_VALIDATION_ROWS
    assert serious(outcome) == findings


def test_a_name_breaks_the_tie_for_a_shuffled_date_but_hides_no_gap():
    columns = shuffled_dates()
    assert Table(**columns).fit(**QUICK).evaluation.scored_on == pb.SCORED_ON_LATER_ROWS
    born = Table(date_of_birth=columns.pop("when"), **columns).fit(**QUICK)
    assert born.evaluation.scored_on == pb.SCORED_ON_VALIDATION_ROWS
    assert born.evaluation.others[0].scored_on == pb.SCORED_ON_LATER_ROWS
    assert serious(born) == ["attribute_date"]


def test_a_shuffled_date_that_makes_no_difference_is_not_backtested():
    columns = shuffled_dates()
    outcome = Table(**columns | {"y": columns["x"] + np.random.default_rng(1).normal(size=600)}).fit(**QUICK)
    assert outcome.evaluation.scored_on == pb.SCORED_ON_VALIDATION_ROWS


NAMES = [
    *("customer_id", "patient", "id", "region_id", "item_id", "Year", "date", "dob", "order_no", "time"),
    *("Kundennummer", "Geburtsdatum", "Jahr", "fecha", "날짜", "Номер заказа", "c0", "c1", "c2"),
]
LEADS = {}


@settings(max_examples=20)
@given(
    st.sampled_from([guests, numbered_cases, nudged_copies, two_years, running_number, shuffled_dates]),
    st.permutations(NAMES),
    st.randoms(use_true_random=False),
)
def test_no_names_and_no_order_of_columns_improve_the_lead_by_a_tenth_in_silence(make, names, random):
    columns = make()
    if make not in LEADS:
        LEADS[make] = Table(**columns).fit(epochs=10, **QUICK).evaluation.metrics.rmse
    y = columns.pop("y")
    values = list(columns.values())
    random.shuffle(values)
    outcome = Table(**dict(zip(names, values, strict=False)), y=y).fit(epochs=10, **QUICK)
    assert outcome.evaluation.metrics.rmse > 0.9 * LEADS[make] or serious(outcome)


def test_an_input_whose_effect_flips_between_periods_is_left_out():
    random = np.random.default_rng(0)
    year = np.repeat([1994, 1995], 1500)
    month = random.integers(0, 12, 3000)
    x = random.normal(size=3000)
    risk = x + np.where((month % 2 == 0) == (year == 1994), 1.5, -1.5)
    names = np.array(list("abcdefghijkl"))[month]
    outcome = Table(Year=year, month=names, x=x, y=random.logistic(size=3000) < risk).fit(**QUICK)
    assert [field.name for field in outcome.model.signature.inputs] == ["x"]
    assert (
        outcome.evaluation.scored_on == pb.SCORED_ON_LATER_ROWS and outcome.evaluation.metrics.roc_auc > 0.6
    )
