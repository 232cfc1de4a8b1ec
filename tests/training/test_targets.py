"""Which task and output a target gets, and that its answers are possible ones."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.model import Model
from backpropd.model.export import to_onnx
from backpropd.model.signature import targets_of
from backpropd.model.training_data.rows import TrainingRows
from tests.training.jobs import Table

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-2, 2, 1500)
BEYOND = Table(x=np.linspace(-6, 6, 50))
CLASSES = pb.TASK_MULTICLASS
NUMBERS = pb.TASK_REGRESSION


def planned(name, values):
    return Table(x=RANDOM.normal(size=len(values)), **{name: values}).plan(targets=[name])


@pytest.mark.parametrize(
    ("name", "counts", "task"),
    [
        ("visits", [4141, 782, 174, 30, 24, 9, 12, 12, 5, 1], NUMBERS),
        ("y", [0, 0, 0, 10, 53, 681, 638, 199, 18], NUMBERS),
        ("numKids", [50, 50, 50], NUMBERS),
        ("y", [178, 182, 177, 183, 181, 182, 181, 179, 174, 180], CLASSES),
        ("y", [0, 2118, 2833, 357, 27, 94, 173, 205], CLASSES),
        ("y", [900, 80, 20], CLASSES),
        ("class_number", [500, 200, 50, 20, 5], CLASSES),
        ("count", [0, 50, 50], pb.TASK_BINARY),
        ("y", [10] * 21, NUMBERS),
        ("y", [1, 2, 1, 1, 2], NUMBERS),
        ("y", [40, 20, 3, 9, 2], NUMBERS),
        ("y", [5000, 900, 20, 110, 10], NUMBERS),
    ],
)
def test_counts_are_quantities_and_class_numbers_are_classes(name, counts, task):
    assert planned(name, np.arange(len(counts)).repeat(counts)).spec.task == task


def test_a_guess_comes_with_the_other_task():
    (found,) = planned("y", RANDOM.poisson(1, 500)).findings
    assert [(remedy.option, remedy.values) for remedy in found.remedies] == [("task", ["classification"])]


@pytest.mark.parametrize(
    ("y", "loss"),
    [
        (RANDOM.poisson(np.exp(X - 1)), pb.LOSS_POISSON),
        (RANDOM.lognormal(X + 5), pb.LOSS_POISSON),
        (RANDOM.gamma(2, 500, len(X)) * (RANDOM.random(len(X)) < np.exp(X - 3)), pb.LOSS_POISSON),
        (RANDOM.normal(X + 50), pb.LOSS_SQUARED_ERROR),
        (RANDOM.lognormal(X + 5) - 100, pb.LOSS_SQUARED_ERROR),
    ],
    ids=["counts", "skewed", "mostly zero", "even", "signed"],
)
def test_the_loss_fits_the_target_and_totals_are_right(y, loss):
    table = Table(x=X, y=y)
    model = table.fit().model
    assert model.spec.loss == loss and table.predict(model)[0].sum() == pytest.approx(y.sum(), rel=0.05)


@pytest.mark.parametrize(
    ("y", "bounds"),
    [
        ((X * 30).clip(0), (0, np.inf)),
        ((60 + X * 40).clip(0, 99), (0, 100)),
        ((3 + X * 2).clip(1, 5), (1, 5)),
        (X * 30, (-np.inf, np.inf)),
    ],
)
@pytest.mark.parametrize("loss", [pb.LOSS_SQUARED_ERROR, pb.LOSS_TWEEDIE])
def test_answers_stay_within_bounds_when_stored_and_in_onnx(y, bounds, loss):
    options = {"preset": pb.PRESET_PLAIN, "loss": loss, "epochs": 20}
    if loss == pb.LOSS_TWEEDIE and y.min() < 0:
        with pytest.raises(InvalidArgument, match="'y' goes down to -"):
            Table(x=X, y=y).fit(**options)
        return
    model = Model.from_tensors(Table(x=X, y=y).fit(**options).model.tensors())
    free = BEYOND.predict(model.with_head(replace(model.head, limits=None)))[0]
    assert model.head.bounds(0) == bounds and (BEYOND.predict(model)[0] == free.clip(*bounds)).all()
    (exported,) = onnxruntime.InferenceSession(to_onnx(model, "m")).run(None, BEYOND.columns)
    assert exported == pytest.approx(free.clip(*bounds), rel=1e-4, abs=1e-4)


def test_a_warm_start_drops_the_bounds_that_its_targets_exceed():
    options = {"preset": pb.PRESET_PLAIN, "epochs": 1}
    source = Table(x=X, y=(60 + X * 40).clip(0, 100)).fit(**options).model
    for y, bounds in ((100 + X, (0, np.inf)), (X, (-np.inf, 100))):
        rows = TrainingRows(source.spec, source.signature, Table(x=X).frame, [y], np.ones(len(X)))
        assert source.head.suited_to(rows).bounds(0) == bounds


def test_classes_that_are_numbers_have_an_expected_value():
    options = {"preset": pb.PRESET_PLAIN, "steps": 1, "task": CLASSES}
    numbered, named = (
        targets_of(Table(x=X[:6], y=labels * 2).fit(**options).model.signature)[0]
        for labels in ([10, 2, 5], ["a", "b", "c"])
    )
    assert (numbered.expected, named.expected) == ("expected", "")
    assert numbered.expected_values(np.array([[0.5, 0.2, 0.3]])) == pytest.approx([5])


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"loss": pb.LOSS_POISSON, "task": pb.TASK_CLASSIFICATION}, "loss"),
        ({"loss": pb.LOSS_TWEEDIE, "output_activation": pb.ACTIVATION_LINEAR}, "loss"),
        ({"output_activation": pb.ACTIVATION_EXPONENTIAL, "task": CLASSES}, "output_activation"),
        ({"activation": pb.ACTIVATION_EXPONENTIAL}, "activation"),
    ],
)
def test_a_log_link_is_refused_where_it_has_no_meaning(options, field):
    with pytest.raises(InvalidArgument) as refusal:
        Table(x=X, y=np.exp(X).round()).plan(**options)
    assert refusal.value.field == field


def test_a_guess_among_very_many_integers_offers_no_classification():
    (found,) = planned("y", np.arange(101).repeat(2)).findings
    assert not found.remedies


def test_measurements_are_refused_as_classes():
    with pytest.raises(InvalidArgument, match="holds measurements"):
        Table(x=X[:200], y=X[:200]).plan(task=pb.TASK_CLASSIFICATION)
