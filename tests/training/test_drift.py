import numpy as np
import pytest

from backpropd.evaluation import drift
from backpropd.model.decisions import Decisions
from backpropd.model.decisions.profile import OutlierCounts
from backpropd.model.stored import prefixed
from tests.training.jobs import codes
from tests.training.lending import asked, lender, loans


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
