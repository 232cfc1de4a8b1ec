import contextlib
from dataclasses import replace
from functools import cache

import numpy as np
import onnxruntime
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from backprop import v1 as pb
from backprop.errors import FailedPrecondition, InvalidArgument
from backpropd.evaluation import drift, evaluate
from backpropd.model import Model
from backpropd.model.decisions import Decisions, Rule
from backpropd.model.decisions.profile import Seen
from backpropd.model.decisions.thresholds import Goal, choose_threshold
from backpropd.model.export.to_onnx import to_onnx
from backpropd.training.calibration import calibrate
from backpropd.training.examples import prepare
from backpropd.training.fit import Judge
from tests.training.jobs import Table, codes, mixed
from tests.training.test_text import reviews


def loans(rows, seed, **changed):
    """One in twelve goes bad, and none is likelier to than not."""
    random = np.random.default_rng(seed)
    rate, income = random.uniform(5, 29, rows).round(2), random.lognormal(11, 0.5, rows).round()
    term = random.choice(["short", "medium", "long"], rows, p=[0.6, 0.25, 0.15])
    bad = random.random(rows) < 0.3 * ((rate - 5) / 24) ** 3 + 0.05 * (term == "long")
    age = np.where(random.random(rows) < 0.1, np.nan, random.integers(18, 80, rows))
    columns = {"rate": rate, "income": income, "age": age, "term": term, "y": np.where(bad, "bad", "good")}
    return Table(**columns | {name: change(columns[name]) for name, change in changed.items()})


def prices(rows, seed):
    """Each column adds a known amount, and the noise depends on one that adds nothing."""
    random = np.random.default_rng(seed)
    (a, b, risk), shop = random.uniform(-1, 1, (3, rows)), random.choice(["north", "south"], rows)
    effects = np.column_stack([4 * a, 6 * (b * b - 1 / 3), 0 * risk, np.where(shop == "north", 1, -1)])
    y = effects.sum(axis=1) + random.normal(0, np.where(risk > 0, 1, 0.25))
    return Table(a=a, b=b, risk=risk, shop=shop, y=y), effects


@cache
def lender(**options):
    return loans(4000, 0).fit(epochs=6, **options)


@cache
def pricer():
    return prices(3000, 0)[0].fit(epochs=15).model


def asked(model, table):
    """From the model as it is stored."""
    frame = table.batch(model, labelled=False).inputs
    return Decisions(Model.from_tensors(model.tensors())), frame, model.predict(frame)


def scored(model, table):
    return evaluate(model, [table.batch(model)])


def test_a_rare_class_is_the_positive_one_and_its_absence_from_the_labels_is_told():
    evaluation = lender().evaluation
    assert evaluation.targets[0].positive == "bad" and not evaluation.targets[0].HasField("threshold")
    assert evaluation.metrics.average_precision > 2 * evaluation.baseline.average_precision
    (found,) = lender().findings
    assert (found.code, found.remedies[0].option) == ("never_predicted", "optimize")


@pytest.mark.parametrize(
    ("labels", "asked_for", "positive"),
    [((0, 1), "", 1), (("no", "yes"), "", 1), (("a", "b"), "", 0), (("a", "b"), "B", 1), ((0, 1), "0.0", 0)],
)
def test_one_and_yes_are_positive_even_where_they_are_common(labels, asked_for, positive):
    table = Table(x=np.arange(50) / 7, y=[labels[row % 5 > 0] for row in range(50)])
    assert Decisions(table.fit(epochs=1, positive=asked_for).model).own_rules == [Rule(positive)]


@pytest.mark.parametrize(
    ("goal", "metric", "low", "high"),
    [("recall=0.8", "recall", 0.75, 0.87), ("precision=0.2", "precision", 0.17, 0.24), ("f1", "f1", 0.3, 1)],
)
def test_a_chosen_threshold_keeps_its_goal_on_new_rows(goal, metric, low, high):
    outcome = lender(optimize=goal)
    evaluation = scored(outcome.model, loans(10_000, 1))
    assert low < getattr(evaluation.metrics, metric) < high and not evaluation.findings
    (target,) = outcome.evaluation.targets
    (row,) = (row for row in target.thresholds if row.threshold == target.threshold)
    assert (row.precision, row.recall) == (target.metrics.precision, target.metrics.recall)


def test_a_threshold_is_chosen_on_the_published_models_scale():
    table = loans(3000, 0)
    examples = prepare(table.plan(optimize="recall=0.5").spec, table.frame, None, None)
    model = lender(optimize="recall=0.5").model

    class Bolder:
        def predict(self, frame):
            (chances,) = model.predict(frame)
            return [chances**2 / (chances**2).sum(axis=1, keepdims=True)]

    same, bolder = (
        calibrate(model, examples, [Judge(j, examples.usable[::2])])[0] for j in (model, Bolder())
    )
    assert bolder.extras["thresholds"] == pytest.approx(same.extras["thresholds"], rel=0.03)


def test_an_export_labels_rows_by_the_threshold():
    model, table = lender(optimize="f1").model, loans(300, 1)
    inputs = {name: values for name, values in table.columns.items() if name != "y"}
    session = onnxruntime.InferenceSession(to_onnx(model, "loans@1"))
    (labels,) = session.run(["prediction"], inputs | {"term": inputs["term"].astype(object)})
    flagged = table.predict(model)[0][:, 0] >= Decisions(model).own_rules[0].threshold
    assert flagged.any() and labels.tolist() == np.where(flagged, "bad", "good").tolist()


def test_costs_give_the_threshold_at_which_both_errors_cost_the_same():
    chances = np.random.default_rng(0).beta(1, 4, 100_000)
    is_positive = np.random.default_rng(1).random(100_000) < chances
    assert choose_threshold(Goal("cost", 1 / 6), chances, is_positive)[0] == pytest.approx(1 / 6, abs=0.02)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.floats(0, 1, width=32), min_size=2, max_size=40), st.floats(0.01, 1))
def test_any_recall_is_reached_on_the_rows_that_chose_the_threshold(chances, recall):
    chances, is_positive = np.array(chances, np.float32), np.arange(len(chances)) % 2 == 0
    threshold, _ = choose_threshold(Goal("recall", recall), chances, is_positive)
    labels = Rule(1, threshold).choose(np.column_stack([1 - chances, chances]))
    assert 0 <= threshold <= 1 and labels[is_positive].mean() >= recall


def test_a_precision_out_of_reach_is_a_serious_finding():
    assert [found.code for found in lender(optimize="precision=0.95").findings if found.serious] == [
        "threshold_goal_missed"
    ]


def test_balanced_weights_are_said_to_inflate_probabilities():
    model = lender(class_weight=pb.CLASS_WEIGHT_BALANCED).model
    assert codes(scored(model, loans(2000, 1)).findings) == ["inflated_probabilities"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimize": "recall=80"}, "above 0 and at most 1"),
        ({"optimize": "cost=0:1"}, "cost=M:F"),
        ({"optimize": "f1", "preset": pb.PRESET_PLAIN}, "held-out rows"),
        ({"positive": "late"}, "its classes are 'bad', 'good'"),
        ({"positive": "1", "targets": ["term"]}, "two classes"),
    ],
)
def test_a_threshold_that_cannot_be_chosen_is_refused_before_training(options, message):
    with pytest.raises(InvalidArgument, match=message):
        loans(200, 0).trainer(**options)


def test_intervals_cover_as_asked_and_follow_the_noise():
    table = prices(6000, 1)[0]
    (decisions, frame, outputs), y, noisy = (
        asked(pricer(), table),
        table.columns["y"],
        table.columns["risk"] > 0,
    )
    for level in (0.5, 0.9, 0.99):
        ((lower, upper),) = decisions.intervals(frame, outputs, level)
        for rows in (noisy, ~noisy):
            assert ((lower <= y) & (y <= upper))[rows].mean() == pytest.approx(
                level, abs=0.01 + (1 - level) / 4
            )
        assert (upper - lower)[noisy].mean() > 2.5 * (upper - lower)[~noisy].mean()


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
        model, table = (
            sales(np.arange(300), level, random).fit(epochs=20, members=1, time="date").model,
            sales(np.arange(500), level, random),
        )
        decisions, frame, outputs = asked(model, table)
        ((lower, upper),), y = decisions.intervals(frame, outputs, 0.9), table.columns["y"]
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


def test_misses_on_training_rows_make_no_interval():
    table = prices(100, 0)[0]
    decisions, frame, outputs = asked(table.fit(preset=pb.PRESET_PLAIN, epochs=1).model, table)
    with pytest.raises(FailedPrecondition, match="held-out rows"):
        decisions.intervals(frame, outputs, 0.9)


def test_reasons_recover_known_effects():
    table, effects = prices(200, 1)
    decisions, frame, outputs = asked(pricer(), table)
    ((base, contributions),) = decisions.explain(frame, outputs)
    assert (abs(contributions - effects).mean(axis=0) < 0.15).all() and abs(base).max() < 0.15


def test_two_columns_that_act_together_share_the_credit():
    a, b, c = np.random.default_rng(0).choice([-1.5, 1.5], (3, 1000))
    table = Table(a=a, b=b, c=c, y=a * b + c)
    decisions, frame, outputs = asked(table.fit(epochs=10, task=pb.TASK_REGRESSION).model, table)
    effects = np.column_stack([a * b / 2, a * b / 2, c])
    assert abs(decisions.explain(frame, outputs)[0][1] - effects).max() < 0.4


@pytest.mark.parametrize(
    "more", [{}, {"y": ["p", "q"] * 150}, {"y": np.arange(300) / 7, "y2": np.arange(300) / -3}]
)
def test_reasons_add_up_to_the_answer_whatever_rows_come_with_it(more):
    table = mixed(**more)
    decisions, frame, outputs = asked(table.fit(epochs=2).model, table)
    alone = decisions.explain(frame.take(slice(299, 300)), [output[299:] for output in outputs])
    for output, (base, shares), (_, last) in zip(
        outputs, decisions.explain(frame, outputs), alone, strict=True
    ):
        answer = output if output.ndim == 1 else output[:, 1] if output.shape[1] == 2 else output.max(axis=1)
        assert base + shares.sum(axis=1) == pytest.approx(answer, abs=1e-6)
        assert last[0] == pytest.approx(shares[-1], abs=1e-4)
    assert decisions.explain(frame.take(slice(0)), [output[:0] for output in outputs])[0][1].shape == (0, 4)


def test_text_has_reasons_and_drift_though_none_is_kept():
    model = reviews().fit(members=1, hidden=[16], epochs=4).model
    table = reviews(100, 1)
    decisions, frame, outputs = asked(model, table)
    ((base, contributions),) = decisions.explain(frame, outputs)
    assert base + contributions.sum(axis=1) == pytest.approx(outputs[0][:, 1], abs=1e-6)
    assert ((contributions[:, 0] > 0) == (table.columns["y"] == "good")).mean() > 0.95
    assert not any(b"lovely" in values.tobytes() for values in model.extras.values())
    cut = reviews(100, 1, review=[text[:20] for text in table.columns["review"]]).batch(model)
    first, second = drift.measure(decisions, [cut]).columns
    assert (first.name, second.drifted) == ("review", False) and "characters long" in first.message


def test_a_version_keeps_no_training_row():
    rows = np.random.default_rng(0).normal(size=(500, 1)) + np.random.default_rng(1).normal(size=(500, 6))
    extras = Table(**{f"x{i}": rows[:, i] for i in range(6)}, y=rows.sum(axis=1)).fit(epochs=1).model.extras
    assert np.isclose(extras["reasons.numbers"][:, None], rows).sum(axis=2).max() <= 3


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
        assert (report.row_count, codes(report.findings)) == (rows, ["too_few_rows"] * (rows < 200))
        decisions, frame, _ = asked(lender().model, loans(rows, seed))
        assert not decisions.profile.findings(frame)


def test_two_equally_common_codes_that_change_places_are_told_by_another_column():
    def people(rows, seed, codes):
        random = np.random.default_rng(seed)
        tall, x = random.integers(0, 2, rows), random.normal(size=(3, rows))
        shoe = np.where(tall + x[0] / 2 > 0.5, "large", "small")
        return Table(height=tall + x[1] / 2, sex=np.array(codes)[tall], shoe=shoe, y=tall + x[2])

    model = people(1000, 0, ["f", "m"]).fit(epochs=1).model
    same, other = (people(500, 1, codes).batch(model) for codes in (["f", "m"], ["m", "f"]))
    assert not any(column.drifted for column in drift.measure(Decisions(model), [same]).columns)
    (found,) = (column for column in drift.measure(Decisions(model), [other]).columns if column.drifted)
    assert found.name == "sex" and "look swapped" in found.message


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
    seen = Seen()
    *_, latest = (decisions.profile.findings(frame, seen) for _ in range(2))
    assert [f.columns[0] for f in latest if "80 rows" in f.message] == ["income", "age", "rate"]


def test_a_version_without_extras_takes_a_threshold_and_asks_for_a_retrain():
    decisions, frame, outputs = asked(replace(lender().model, extras={}), loans(5, 1))
    assert decisions.rules(0.2) == [Rule(0, 0.2)]
    bare, *rows = asked(replace(pricer(), extras={}), prices(5, 1)[0])
    for call in (
        decisions.needed_profile,
        lambda: decisions.explain(frame, outputs),
        lambda: bare.intervals(*rows, 0.9),
    ):
        with pytest.raises(FailedPrecondition, match="needs a retrain"):
            call()


CELLS = st.sampled_from([np.nan, 0, 1, -1, 0.1, 1e-300, 3e38, 1e300, -1e300])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(CELLS, CELLS, st.sampled_from(["u", "v", None])), min_size=2, max_size=6))
def test_whatever_trains_can_be_asked_for_everything(rows):
    x, y, kind = (list(column) * 12 for column in zip(*rows, strict=True))
    table = Table(x=x, kind=kind, step=np.arange(len(x)) / 7, y=y)
    try:
        model = table.fit(epochs=1, members=1, validation_fraction=0.5, task=pb.TASK_REGRESSION).model
    except InvalidArgument:
        reject()
    decisions, frame, outputs = asked(model, table)
    assert np.isfinite(decisions.explain(frame, outputs)[0][1]).all()
    assert drift.measure(decisions, [table.batch(model)]).row_count == len(x)
    with contextlib.suppress(FailedPrecondition):
        assert np.isfinite(decisions.intervals(frame, outputs, 0.9)).all()


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.data(), st.booleans(), st.sampled_from([-(2**31), -3, -1, 0, 1, 5, 2**31 - 1]))
def test_damaged_extras_are_refused_or_harmless(data, regression, value):
    model, table = (pricer(), prices(30, 1)[0]) if regression else (lender(optimize="f1").model, loans(30, 1))
    name = data.draw(st.sampled_from(sorted(name for name in model.extras if "ancestry" not in name)))
    old, changed = model.extras[name], model.extras[name].copy()
    changed.reshape(-1)[data.draw(st.integers(0, max(old.size - 1, 0))) :][:1] = value
    new = data.draw(st.sampled_from([changed, old[:-1], old[..., :-1], old[None], old.astype(bool)]))
    try:
        decisions, frame, outputs = asked(model.with_extras({name: new}), table)
    except InvalidArgument:
        return
    assert np.isfinite(decisions.explain(frame, outputs)[0][1]).all()
    assert not regression or np.isfinite(decisions.intervals(frame, outputs, 0.9)).all()
    assert drift.measure(decisions, [table.batch(model)]).row_count == 30
    assert all(found.message for found in decisions.profile.findings(frame))
