import codecs
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from backpropd.evaluation import drift
from backpropd.model import Model
from backpropd.model.decisions import Decisions
from backpropd.model.decisions.profile import OutlierCounts
from backpropd.model.stored import prefixed
from tests.training.jobs import Table, codes
from tests.training.lending import asked, lender, loans
from tests.training.test_text import reviews


def drifted(table):
    model = lender().model
    return drift.measure(Decisions(model), [table.batch(model, labelled=False)])


def swapped(term):
    return np.select([term == "short", term == "long"], ["long", "short"], term)


@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("rate", lambda rate: rate / 100, "100.0% of these rows are far below the training range"),
        ("income", lambda income: income * 1.6, "of these rows are above"),
        ("age", lambda age: age * np.nan, "100.0% of these rows are blank"),
        ("term", swapped, "of these rows are 'long'"),
    ],
)
def test_drift_names_just_the_column_that_changed(column, change, words):
    (found,) = (each for each in drifted(loans(500, 1, **{column: change})).columns if each.drifted)
    assert found.name == column and words in found.message


@pytest.mark.parametrize("rows", [1, 25, 100, 500, 5000])
def test_rows_like_those_of_training_raise_nothing(rows):
    for seed in range(1, 6):
        report = drifted(loans(rows, seed))
        assert not any(each.drifted for each in (*report.columns, *report.predictions))
        assert report.row_count == rows
        assert codes(report.findings) == (["too_few_rows"] if rows < 200 else [])
        decisions, frame, _ = asked(lender().model, loans(rows, seed))
        assert not decisions.profile.findings(frame)


def test_the_joint_counts_that_an_earlier_release_stored_change_no_report():
    model = lender().model
    joint = {"coded": np.ones(4, bool), "pairs": np.array([[0, 3]], np.int32), "joint": np.arange(30)}
    earlier = Decisions(model.with_extras(prefixed("profile.", joint)))
    table = loans(500, 1, term=swapped)
    assert drift.measure(earlier, [table.batch(model, labelled=False)]) == drifted(table)


def test_counts_of_single_rows_add_up_to_those_of_their_file():
    table = loans(300, 1, rate=lambda rate: rate / 100)
    decisions, frame, (output,) = asked(lender().model, table)
    counts = np.zeros((2, decisions.profile.size), np.int64)
    for row in range(300):
        decisions.profile.count(frame.take(slice(row, row + 1)), [output[row : row + 1]], counts[row % 2])
    report = drift.report(decisions, counts.sum(axis=0))
    assert report == drifted(table) and report.predictions[0].drifted


def test_a_reply_names_values_that_training_never_came_near():
    table = loans(
        40, 1, rate=lambda rate: rate * 0 + 0.14, income=lambda x: x * np.nan, age=lambda x: x * np.nan
    )
    decisions, frame, _ = asked(lender().model, table)
    one = decisions.profile.findings(frame.take(slice(1)))
    assert [(f.code, *f.columns) for f in one] == [
        ("unexpected_missing", "income"),
        ("outside_training", "rate"),
    ]
    assert "in 1 row, such as 0.14: it ran from 5" in one[1].message
    seen = OutlierCounts()
    *_, latest = (decisions.profile.findings(frame, seen) for _ in range(2))
    assert [f.columns[0] for f in latest if "80 rows" in f.message] == ["income", "age", "rate"]


def test_a_significant_but_small_shift_is_not_drift():
    report = drifted(loans(5000, 1, income=lambda income: income * 1.1))
    assert report.columns[0].name == "income" and report.columns[0].score > 0.02
    assert not report.columns[0].drifted


@pytest.mark.parametrize(("rows", "is_drift"), [(19, False), (20, True)])
def test_drift_needs_twenty_rows(rows, is_drift):
    assert drifted(loans(rows, 1, rate=lambda rate: rate / 100)).columns[0].drifted == is_drift


def alarms(report):
    return [name for finding in report.findings if finding.serious for name in finding.columns]


def names_drifted(report):
    return [column.name for column in (*report.columns, *report.predictions) if column.drifted]


def measured(model, table):
    stored = Model.from_tensors(model.tensors())
    return drift.measure(Decisions(stored), [table.batch(model, labelled=False)])


def test_drift_is_serious_only_in_a_column_that_the_model_leans_on():
    assert alarms(drifted(loans(500, 1, rate=lambda rate: rate / 100))) == ["rate"]
    unimportant = drifted(loans(500, 1, age=lambda age: age * 12))
    assert unimportant.columns[0].drifted and not alarms(unimportant)


def test_without_importances_any_drift_is_serious():
    model = lender().model
    earlier = replace(model, extras={k: v for k, v in model.extras.items() if k != "profile.reliance"})
    assert alarms(measured(earlier, loans(500, 1, age=lambda age: age * 12))) == ["age"]


def shops(days, scale=1.0, **changed):
    """Ten shops a day. The weather and the month follow the seasons, and prices creep up."""
    random = np.random.default_rng(days[0])
    days = days.repeat(10)
    dates = np.datetime64("2020-01-01") + days
    warmth = 15 - 10 * np.cos(days / 365 * 2 * np.pi) + random.normal(0, 2, len(days))
    price = 100 + days / 50 + random.normal(0, 0.5, len(days))
    columns = {
        "date": dates.astype(str),
        "month": [f"M{month % 12}" for month in dates.astype("datetime64[M]").astype(int)],
        "warmth": scale * warmth,
        "price": price,
        "staff": random.normal(5, 1, len(days)),
    }
    return Table(**columns | changed, y=warmth + random.normal(size=len(days)))


@cache
def shopkeeper():
    return shops(np.arange(730)).fit(epochs=4, members=1, hidden=[8]).model


@pytest.mark.parametrize("days", [np.arange(730, 737), np.arange(730, 760), np.arange(790, 820)])
def test_a_column_is_judged_by_how_much_it_moved_between_periods(days):
    assert not names_drifted(measured(shopkeeper(), shops(days)))
    for scale in (100, 0.01):
        assert "warmth" in alarms(measured(shopkeeper(), shops(days, scale)))
    steady = measured(
        shopkeeper(), shops(days, staff=np.random.default_rng(0).normal(6.2, 1, 10 * len(days)))
    )
    assert names_drifted(steady) == ["staff"]


def towns(seed, town=lambda towns: towns, promoted=0.005, distinct=100):
    random = np.random.default_rng(seed)
    numbers = random.integers(0, distinct, 3000)
    promo = random.random(3000) < promoted
    names = [f"T{number}" for number in town(numbers)]
    return Table(category=names, promo=promo, y=numbers % 3 + 5 * promo + random.normal(size=3000))


def test_changes_among_rare_values_are_seen():
    model = towns(0).fit(epochs=2, members=1, hidden=[8]).model
    assert not names_drifted(measured(model, towns(1)))
    for town in range(0, 100, 9):
        collapsed = measured(model, towns(1, lambda towns, town=town: np.where(towns < 17, towns, town)))
        assert collapsed.columns[0].name == "category" and collapsed.columns[0].drifted
    assert "100.0% of these rows are new" in measured(model, towns(1, lambda x: x + 100)).columns[0].message
    assert "promo" in names_drifted(measured(model, towns(1, promoted=0.04)))


def test_a_rare_flag_that_is_always_set_is_serious_however_little_it_mattered():
    model = towns(0).fit(epochs=10, members=1, hidden=[8]).model
    model = model.with_extras({"profile.reliance": np.array([1, 0], np.float32)})
    assert alarms(measured(model, towns(1, promoted=1))) == ["promo"]


def test_new_values_are_no_drift_where_the_table_shows_that_they_will_come():
    model = towns(0, distinct=1200).fit(epochs=1, members=1, hidden=[8]).model
    assert not measured(model, towns(1, distinct=1200)).columns[0].drifted
    assert not measured(model, towns(0, distinct=1200)).columns[0].drifted, "the same ones may come again"


def test_text_in_another_language_is_named_in_a_reply_and_drifts():
    model = reviews().fit(members=1, hidden=[16], epochs=4).model
    texts = reviews(100, 1).columns["review"]
    foreign = reviews(100, 1, review=[codecs.encode(text, "rot13") + "." for text in texts])
    report = measured(model, foreign)
    assert alarms(report) == ["review"] and "in words that training hardly saw" in report.columns[0].message
    decisions, frame, _ = asked(model, foreign)
    (found,) = decisions.profile.findings(frame)
    assert (found.code, found.columns) == ("unknown_words", ["review"]) and "100 rows" in found.message
    decisions, frame, _ = asked(model, reviews(100, 1))
    assert not decisions.profile.findings(frame)
