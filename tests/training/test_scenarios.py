"""Faults that users of similar products hit."""

import numpy as np
import onnxruntime
import pytest

from backprop import v1 as pb
from backprop.errors import InvalidArgument, JobFailed
from backpropd.core.versions import publication
from backpropd.evaluation import evaluate
from backpropd.model import Model
from backpropd.model.export import to_onnx
from backpropd.model.stored import as_array
from tests.training.jobs import Table, codes, gate, mixed, run

X = np.random.default_rng(0).normal(size=(2, 300))
PLAIN = pb.PRESET_PLAIN
TEXTBOOK = pb.PRESET_TEXTBOOK


@pytest.mark.parametrize("preset", [pb.PRESET_AUTO, PLAIN])
@pytest.mark.parametrize("more", [{}, {"dtype": pb.DTYPE_FLOAT64, "epochs": 1}, {"steps": 1}])
def test_a_diverging_job_fails_and_says_what_to_do(preset, more):
    with pytest.raises(JobFailed, match=r"diverged in epoch \d+.*lower learning_rate"):
        Table(x=X[0], y=3 * X[0]).fit(preset=preset, optimizer=pb.OPTIMIZER_SGD, learning_rate=1e6, **more)


@pytest.mark.parametrize("targets", [{"y": 1e6 * X[0] + 5e8}, {"y1": X[0] + X[1], "y2": 1e6 * (X[0] - X[1])}])
@pytest.mark.parametrize("preset", [pb.PRESET_AUTO, PLAIN])
def test_targets_of_any_scale_are_learnt(targets, preset):
    table = Table(a=X[0], b=X[1], **targets)
    model = table.fit(preset=preset).model
    assert min(target.metrics.r2 for target in evaluate(model, [table.batch(model)]).targets) > 0.99


@pytest.mark.parametrize("labels", [["bird", "cat", "dog"], ["No", "Yes"], [3, 10, 62]])
def test_predictions_are_the_users_own_labels(labels):
    classes = np.arange(90) % len(labels)
    table = Table(x=classes + X[0, :90] / 20, y=[labels[index] for index in classes])
    model = table.fit().model
    assert model.signature.targets[0].levels == list(map(str, labels))
    assert table.labels(model) == list(map(str, table.columns["y"]))


def test_constant_and_empty_columns_are_named_as_unused():
    table = mixed(same=[7] * 300, nothing=[np.nan] * 300)
    unused = [
        name for found in table.plan().findings if found.code == "unused_column" for name in found.columns
    ]
    assert sorted(unused) == ["nothing", "same"]
    assert [field.name for field in table.fit(epochs=1).model.signature.unused] == ["same", "nothing"]


def test_rows_without_a_target_are_left_out_and_counted():
    x = X[0, :100]
    y = np.where(np.arange(100) % 10, X[1, :100], np.nan)
    table = Table(x=x, y=y)
    kept = Table(x=x[~np.isnan(y)], y=y[~np.isnan(y)])
    assert "Left out 10 of 100 rows" in str(table.plan().findings)
    assert table.fit(epochs=3).model.fingerprint() == kept.fit(epochs=3).model.fingerprint()


@pytest.mark.parametrize("seed", range(5))
def test_a_class_with_one_row_is_trained_on(seed):
    table = Table(x=np.r_[X[0, :64], 9], y=["a", "b"] * 32 + ["lone"])
    target = table.fit(batch_size=32, validation_fraction=0.5, seed=seed, epochs=2).evaluation.targets[0]
    held_out = np.reshape(target.confusion, (3, 3)).sum(axis=1)
    assert target.classes[2] == "lone" and held_out[2] == 0 and held_out[:2].all()


def test_the_best_epoch_is_published_even_if_patience_never_ran_out():
    table = mixed(60)
    held_out = mixed(100, seed=1)
    options = {"preset": PLAIN, "learning_rate": 0.01, "validation": held_out}
    probe = table.trainer(epochs=200, **options)
    run(probe)
    best = probe.progress().best_epoch
    trainer = table.trainer(epochs=best + 3, patience=best + 10, **options)
    outcome = run(trainer)
    assert (trainer.progress().epoch, trainer.progress().best_epoch) == (best + 3, best)
    assert outcome.model.fingerprint() == table.fit(epochs=best, **options).model.fingerprint()
    assert outcome.evaluation.metrics.log_loss == pytest.approx(
        trainer.epochs()[best - 1].validation_loss, rel=1e-5
    )
    assert outcome.evaluation.metrics.accuracy == pytest.approx(trainer.epochs()[best - 1].metric)


def test_a_validation_table_drives_stopping_but_not_scaling():
    table = Table(x=X[0], y=2 * X[0])
    shifted = Table(x=X[1] + 3, y=-2 * X[1] - 6)
    trainer = table.trainer(preset=PLAIN, validation=shifted, patience=4, epochs=100)
    outcome = run(trainer)
    assert trainer.progress().epoch == trainer.progress().best_epoch + 4 < 10
    assert outcome.model.main.encoding.features.center == pytest.approx([X[0].mean()], abs=1e-6)
    assert (outcome.evaluation.rows, outcome.evaluation.row_count) == ("validation table", 300)


@pytest.mark.parametrize("preset", [pb.PRESET_AUTO, PLAIN])
@pytest.mark.parametrize("target", [{}, {"y": X[0, :60]}])
def test_weight_two_is_a_row_twice_and_weight_zero_is_none(preset, target):
    weights = np.arange(60) % 3
    table = mixed(60, w=weights, **target)
    repeated = Table(
        **{name: np.repeat(values, weights) for name, values in table.columns.items() if name != "w"}
    )
    options = {"preset": preset, "batch_size": 0, "epochs": 20, "dropout": 0, "validation_fraction": 0}
    weighted = table.fit(weight="w", dtype=pb.DTYPE_FLOAT64, **options).model
    plain = repeated.fit(dtype=pb.DTYPE_FLOAT64, **options).model
    np.testing.assert_allclose(table.predict(weighted), table.predict(plain), atol=1e-7)


def test_balanced_classes_count_the_same():
    table = Table(x=X[0], y=["rare" if row % 10 == 0 else "usual" for row in range(300)])
    options = {"preset": PLAIN, "no_hidden": True, "learning_rate": 0.05, "batch_size": 0, "epochs": 300}
    assert table.predict(table.fit(**options).model)[0][:, 0].mean() == pytest.approx(0.1, abs=0.02)
    balanced = table.fit(class_weight=pb.CLASS_WEIGHT_BALANCED, **options).model
    assert table.predict(balanced)[0][:, 0].mean() == pytest.approx(0.5, abs=0.03)


def test_a_job_from_another_version_keeps_it_and_its_classes():
    source = mixed().fit().model
    before = source.fingerprint()
    more = mixed(seed=1).columns
    table = Table(**{name: values[more["y"] != "bird"] for name, values in reversed(more.items())})
    outcome = table.fit(source=source, epochs=1)
    assert source.fingerprint() == before != outcome.model.fingerprint()
    assert outcome.model.signature == source.signature and outcome.evaluation.metrics.accuracy > 0.8
    with pytest.raises(InvalidArgument, match="hidden cannot change"):
        table.plan(source=source, hidden=[3])
    two_classes = mixed(y=["cat", "dog"] * 150).fit(epochs=1).model
    with pytest.raises(InvalidArgument, match=r"row 1 has a class of 'y' that the starting model lacks"):
        mixed(y=["fish", "cat"] * 150).fit(source=two_classes)


@pytest.mark.parametrize("outputs", [(0, 0, 0, 1), (0, 1, 1, 1)])
def test_textbook_learns_and_and_or_for_every_seed(outputs):
    table = gate(*outputs)
    for seed in range(8):
        outcome = table.fit(preset=TEXTBOOK, seed=seed)
        assert abs(table.predict(outcome.model)[0][:, 1] - outputs).max() < 0.05 and not outcome.findings


def test_textbook_learns_xor_for_most_seeds_and_owns_up_to_the_rest():
    table = gate(0, 1, 1, 0)
    fitted = 0
    for seed in range(30):
        outcome = table.fit(preset=TEXTBOOK, seed=seed)
        fits = abs(table.predict(outcome.model)[0][:, 1] - (0, 1, 1, 0)).max() < 0.1
        assert ("did_not_fit" in codes(outcome.findings)) != fits
        fitted += fits
    assert 24 <= fitted < 30


def test_auto_learns_xor_for_every_seed():
    table = gate(0, 1, 1, 0)
    for seed in range(20):
        assert table.labels(table.fit(seed=seed).model) == ["0", "1", "1", "0"]


def test_textbook_reaches_targets_outside_the_sigmoids_range():
    table = Table(x=np.linspace(0, 1, 20), y=np.linspace(100.5, 300, 20))
    assert table.fit(preset=TEXTBOOK).evaluation.metrics.r2 > 0.98


def test_several_yes_or_no_targets_are_multilabel():
    table = Table(a=X[0], b=X[1], y1=X[0] > 0, y2=np.where(X[1] > 0, "up", "down"))
    outcome = table.fit()
    assert outcome.model.signature.task == pb.TASK_MULTILABEL and outcome.evaluation.metrics.accuracy > 0.95
    assert [answer.shape for answer in table.predict(outcome.model)] == [(300, 2)] * 2


@pytest.mark.parametrize("preset", [pb.PRESET_AUTO, PLAIN])
def test_a_column_with_thousands_of_categories_is_learnt(preset):
    shop = np.random.default_rng(0).integers(0, 2000, 20_000)
    table = Table(category=[f"shop {number}" for number in shop], y=shop % 7 + 0.5)
    assert table.fit(preset=preset, hidden=[16], epochs=30, learning_rate=0.01).evaluation.metrics.r2 > 0.9


def test_a_stored_signature_with_gaps_in_its_positions_loads():
    model = mixed().fit(epochs=1).model
    signature = pb.Signature()
    signature.CopyFrom(model.signature)
    for field in (*signature.inputs, *signature.targets):
        field.position = 2 * field.position + 1
    loaded = Model.from_tensors(model.tensors() | {"signature": as_array(signature)})
    np.testing.assert_array_equal(mixed().predict(loaded), mixed().predict(model))


def test_a_model_that_does_not_load_is_not_published():
    tensors = mixed().fit(epochs=1).model.tensors()
    assert publication("m", tensors)[0].parameter_count > 0
    with pytest.raises(InvalidArgument, match="not a usable model"):
        publication("m", tensors | {"inputs.curved": tensors["inputs.curved"] + 9})


def test_an_export_reads_missing_markers_as_the_server_does():
    x = np.where(np.arange(300) % 5, X[0].round(2), -999)
    given = {"x": x, "colour": np.resize(["red", "blue", "none given"], 300)}
    table = Table({"missing": ["-999", "none given"]}, **given, y=np.where(x == -999, 100, x))
    model = table.fit(preset=PLAIN).model
    (exported,) = onnxruntime.InferenceSession(to_onnx(model, "m@1")).run(None, given)
    np.testing.assert_allclose(exported, table.predict(model)[0], atol=1e-3)
    assert exported[0] == pytest.approx(100, abs=2)
