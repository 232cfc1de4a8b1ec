import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.model.decisions import Decisions, Rule
from backpropd.model.decisions.thresholds import Goal, choose_threshold
from backpropd.model.export import to_onnx
from backpropd.training.calibration import calibrate
from backpropd.training.examples import prepare
from backpropd.training.fit import FoldModel
from tests.training.jobs import Table, codes
from tests.training.lending import lender, loans, scored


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
        head = model.head
        fields = model.fields

        def predict(self, frame):
            (probabilities,) = model.predict(frame)
            return [probabilities**2 / (probabilities**2).sum(axis=1, keepdims=True)]

    same, bolder = (
        calibrate(model, examples, [FoldModel(j, examples.usable[::2])])[0] for j in (model, Bolder())
    )
    assert bolder.extras["thresholds"] == pytest.approx(same.extras["thresholds"], rel=0.03)


def test_an_export_labels_rows_by_the_threshold():
    model = lender(optimize="f1").model
    table = loans(300, 1)
    inputs = {name: values for name, values in table.columns.items() if name != "y"}
    session = onnxruntime.InferenceSession(to_onnx(model, "loans@1"))
    (labels,) = session.run(["prediction"], inputs | {"term": inputs["term"].astype(object)})
    flagged = table.predict(model)[0][:, 0] >= Decisions(model).own_rules[0].threshold
    assert flagged.any() and labels.tolist() == np.where(flagged, "bad", "good").tolist()


def test_costs_give_the_threshold_at_which_both_errors_cost_the_same():
    probabilities = np.random.default_rng(0).beta(1, 4, 100_000)
    is_positive = np.random.default_rng(1).random(100_000) < probabilities
    assert choose_threshold(Goal("cost", 1 / 6), probabilities, is_positive)[0] == pytest.approx(
        1 / 6, abs=0.02
    )


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.floats(0, 1, width=32), min_size=2, max_size=40), st.floats(0.01, 1))
def test_any_recall_is_reached_on_the_rows_that_chose_the_threshold(probabilities, recall):
    probabilities = np.array(probabilities, np.float32)
    is_positive = np.arange(len(probabilities)) % 2 == 0
    threshold, _ = choose_threshold(Goal("recall", recall), probabilities, is_positive)
    labels = Rule(1, threshold).choose(np.column_stack([1 - probabilities, probabilities]))
    assert 0 <= threshold <= 1 and labels[is_positive].mean() >= recall


def fraud(days, first_positive_day):
    x = np.random.default_rng(days[0]).normal(size=len(days))
    dates = (np.datetime64("2022-01-01") + days).astype(str)
    return Table(date=dates, x=x, y=(x > 0.5) & (days >= first_positive_day))


@pytest.mark.parametrize(("first_positive_day", "options"), [(320, {"time": "date"}), (290, {})])
def test_a_backtest_that_hardly_met_a_class_does_not_choose_the_threshold(first_positive_day, options):
    outcome = fraud(np.arange(400), first_positive_day).fit(optimize="f1", **options)
    assert "threshold_without_backtest" in codes(outcome.findings)
    assert "never_predicted" not in codes(outcome.findings)
    assert scored(outcome.model, fraud(np.arange(400, 900), 0)).metrics.f1 > 0.55  # all rows: 0.46


def test_a_threshold_that_would_flag_every_row_is_not_published_for_f1():
    random = np.random.default_rng(0)
    outcome = Table(x=random.integers(0, 2, 2000), y=random.random(2000) < 0.3).fit(optimize="f1")
    assert Decisions(outcome.model).own_rules[0].threshold == 0.5
    assert "threshold_goal_missed" in codes(found for found in outcome.findings if found.serious)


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


def test_a_few_lucky_rows_do_not_meet_a_goal_of_precision():
    is_positive = np.arange(200) % 4 == 0
    is_positive[-3:] = True
    _, is_met = choose_threshold(Goal("precision", 0.9), np.linspace(0.1, 0.9, 200), is_positive)
    assert not is_met


@pytest.mark.parametrize(("cats", "positive"), [(39, 0), (45, 1)])
def test_the_first_label_is_positive_only_if_it_is_clearly_rarer(cats, positive):
    table = Table(x=np.linspace(0, 1, 100), y=["cat"] * cats + ["dog"] * (100 - cats))
    assert Decisions(table.fit(preset=pb.PRESET_PLAIN, epochs=1).model).own_rules[0].positive == positive
