import numpy as np
import pytest

from backprop import v1 as pb
from backprop.errors import InvalidArgument, ResourceExhausted
from backpropd.config.limits import Limits
from backpropd.model import Model
from backpropd.training import LiveNetwork
from tests.training.jobs import LIMITS, Table, mixed

X = np.random.default_rng(0).integers(0, 2, (200, 2))
Y = X[:, :1] ^ X[:, 1:]


def live(inputs=2, outputs=1, source=None, limits=LIMITS, **options):
    return LiveNetwork(
        pb.StartLearning(inputs=inputs, outputs=outputs, spec=pb.TrainingSpec(**options)), source, limits
    )


@pytest.mark.parametrize("options", [{}, {"optimizer": pb.OPTIMIZER_ADAM, "dropout": 0.2, "hidden": [5, 3]}])
def test_a_live_network_ends_with_a_jobs_weights(options):
    network = live(seed=3, **options)
    for part in np.split(np.arange(200), [1, 2, 50]):
        network.step(X[part], Y[part])
    table = Table(a=X[:, 0], b=X[:, 1], y=Y[:, 0])
    job = table.fit(preset=pb.PRESET_TEXTBOOK, order=pb.ORDER_GIVEN, epochs=1, seed=3, **options)
    assert network.steps == 200 and network.model().fingerprint() == job.model.fingerprint()


def test_a_step_answers_from_before_it_and_a_snapshot_never_changes():
    network = live()
    snapshot = network.model()
    outputs, error = network.output(X[:1], Y[:1])
    fingerprint = snapshot.fingerprint()
    assert error == pytest.approx((outputs - Y[:1]).item() ** 2 / 2)
    assert network.step(X[:1], Y[:1]) == (outputs, error) and network.output(X[:1], Y[:1])[1] < error
    assert snapshot.fingerprint() == fingerprint != network.model().fingerprint()
    stored = Model.from_tensors(network.model().tensors())
    assert Table(**{"0": X[:, 0], "1": X[:, 1]}).predict(stored)[0] == pytest.approx(
        network.output(X, None)[0][:, 0]
    )


@pytest.mark.parametrize(
    ("x", "y", "reason"),
    [
        (X[:, :1], Y, "samples of 2 numbers"),
        (X[:0], Y[:0], "one or more samples"),
        (X, Y[:5], "for each of 200 samples"),
        (X * np.nan, Y, "finite"),
        (X.astype("M8[us]"), Y, "must be numbers"),
        (X * 1e15, Y * 1e15, "diverge"),
    ],
)
def test_a_refused_step_changes_nothing(x, y, reason):
    refused, untouched = (live(preset=pb.PRESET_PLAIN, optimizer=pb.OPTIMIZER_MOMENTUM) for _ in range(2))
    with pytest.raises(InvalidArgument, match=reason):
        refused.step(x, y)
    for network in (refused, untouched):
        network.step(X, Y)
    assert (refused.steps, refused.model().fingerprint()) == (200, untouched.model().fingerprint())


def test_a_stored_ensemble_learns_on_and_is_untouched():
    source = mixed().fit(epochs=5).model
    before = source.fingerprint()
    network = live(0, 0, source)
    x = np.array([[0.5, 5, 0, 1]])
    y = np.array([[1, 0, 0]])
    errors = [network.step(x, y)[1] for _ in range(5)]
    assert errors == sorted(errors, reverse=True) and source.fingerprint() == before
    assert Model.from_tensors(network.model().tensors()).signature == source.signature
    with pytest.raises(InvalidArgument, match="'colour' is a category"):
        network.output(np.array([[0.5, 5, 0, 3]]), None)


def test_a_bad_start_is_refused():
    for options in (
        {"inputs": 0},
        {"outputs": -1},
        {"epochs": 3},
        {"scaling": pb.SCALING_STANDARD},
        {"warmup": 0.1},
    ):
        with pytest.raises(InvalidArgument):
            live(**options)
    with pytest.raises(ResourceExhausted, match="--max-live-parameters"):
        live(hidden=[50], limits=Limits(live_parameters=100))


def test_a_rate_that_was_tuned_for_batches_is_lowered_for_single_rows():
    source = mixed().fit(epochs=1).model
    network = LiveNetwork(pb.StartLearning(), source, LIMITS)
    assert network.model().spec.learning_rate == pytest.approx(source.spec.learning_rate / 30)
