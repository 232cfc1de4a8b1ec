"""Each option of a spec, by the numbers that it leads to. Networks are given, so that NumPy can follow."""

import numpy as np
import pytest

from backprop import v1 as pb
from backprop.wire import encode_tensor
from tests.training.jobs import Table, codes, mixed

X = np.array([0.5, -1.0, 2.0, 1.5])
Y = np.array([1.0, -2.5, 3.0, 0.5])
LINE = Table(x=X, y=Y)
W = 0.25
QUICK = {"preset": pb.PRESET_PLAIN, "hidden": [3], "steps": 2}
STILL = {"learning_rate": 1e-30, "steps": 1}  # leaves a network as it started


def one_layer(weights, activation=pb.ACTIVATION_LINEAR):
    return [pb.Layer(weights=encode_tensor(np.array(weights, np.float64)), activation=activation)]


def trained(table=LINE, **options):
    """The weights of answer = x · w, after plain descent on all rows at once unless told otherwise."""
    usual = {"preset": pb.PRESET_TEXTBOOK, "layers": one_layer([[W]]), "learning_rate": 0.1}
    usual |= {"batch_size": 0, "order": pb.ORDER_GIVEN} | ({} if "epochs" in options else {"steps": 1})
    return table.fit(**usual | options).model.tensors()["layer0.weights"].squeeze()


def slope(w, rows=slice(None)):
    return np.mean(((w * X - Y) * X)[rows])


def descended(rates, batches=None):
    w = W
    for rate, rows in zip(rates, batches or [slice(None)] * len(rates), strict=True):
        w -= rate * slope(w, rows)
    return w


@pytest.mark.parametrize(
    ("options", "rates"),
    [
        ({"learning_rate": 0.3}, [0.3]),
        ({"steps": 3}, [0.1] * 3),
        ({"epochs": 2}, [0.1] * 2),
        ({"steps": 4, "warmup": 0.5}, [0.05, 0.1, 0.1, 0.1]),
        ({"steps": 4, "schedule": pb.SCHEDULE_LINEAR}, [0.1, 0.075, 0.05, 0.025]),
        ({"steps": 3, "schedule": pb.SCHEDULE_COSINE}, [0.1, 0.075, 0.025]),
        ({"epochs": 4, "schedule": pb.SCHEDULE_STEP, "decay_epochs": 3}, [0.1, 0.1, 0.1, 0.05]),
        ({"epochs": 3, "schedule": pb.SCHEDULE_STEP, "decay_factor": 0.2}, [0.1, 0.02, 0.004]),
        ({"clip_norm": 0.5}, [0.1 * 0.5 / abs(slope(W))]),
    ],
)
def test_each_step_has_its_rate(options, rates):
    assert trained(**options) == pytest.approx(descended(rates))


def test_batches_take_the_rows_in_turn_and_a_step_schedule_counts_their_epochs():
    found = trained(batch_size=3, epochs=2, schedule=pb.SCHEDULE_STEP, decay_epochs=1)
    assert found == pytest.approx(descended([0.1, 0.1, 0.05, 0.05], [slice(3), slice(3, 4)] * 2))


def test_an_epoch_has_each_row_once_unless_they_are_drawn_at_random():
    table = Table(**{f"x{i}": column for i, column in enumerate(np.eye(12))}, y=np.full(12, 1.5))
    options = {"layers": one_layer(np.zeros((12, 1))), "batch_size": 1, "epochs": 1, "learning_rate": 0.5}

    def visits(order):
        return -np.log2(1 - trained(table, order=order, **options) / 1.5)

    assert visits(pb.ORDER_SHUFFLED) == pytest.approx(np.ones(12))
    assert visits(pb.ORDER_RANDOM).sum() == pytest.approx(12) and visits(pb.ORDER_RANDOM).max() > 1.5
    shuffled = {float(trained(batch_size=1, epochs=1, order=pb.ORDER_SHUFFLED, seed=n)) for n in range(4)}
    assert len(shuffled) > 1


@pytest.mark.parametrize("optimizer", pb.Optimizer.values()[1:])
def test_optimizers_use_momentum_beta2_and_weight_decay(optimizer):
    w = W
    m = 0
    v = 0
    for step in (1, 2, 3):
        g = slope(w) + (0 if optimizer == pb.OPTIMIZER_ADAMW else 0.3 * w)
        if optimizer in (pb.OPTIMIZER_ADAM, pb.OPTIMIZER_ADAMW):
            m = 0.6 * m + 0.4 * g
            v = 0.7 * v + 0.3 * g * g
            change = m / (1 - 0.6**step) / np.sqrt(v / (1 - 0.7**step))
            change += 0.3 * w if optimizer == pb.OPTIMIZER_ADAMW else 0
        else:
            m = 0.6 * m + g
            change = {pb.OPTIMIZER_SGD: g, pb.OPTIMIZER_MOMENTUM: m, pb.OPTIMIZER_NESTEROV: g + 0.6 * m}[
                optimizer
            ]
        w -= 0.1 * change
    assert trained(optimizer=optimizer, momentum=0.6, beta2=0.7, weight_decay=0.3, steps=3) == pytest.approx(
        w
    )


@pytest.mark.parametrize(
    ("loss", "error"), [(pb.LOSS_ABSOLUTE_ERROR, np.sign), (pb.LOSS_HUBER, lambda gap: gap.clip(-1, 1))]
)
def test_a_loss_sets_the_error(loss, error):
    assert trained(loss=loss) == pytest.approx(W - 0.1 * np.mean(error(W * X - Y) * X))


@pytest.mark.parametrize(("loss", "power"), [(pb.LOSS_POISSON, 0), (pb.LOSS_TWEEDIE, 0.5)])
def test_deviances_set_the_error_behind_a_log_link(loss, power):
    found = trained(Table(x=X, y=abs(Y)), loss=loss, layers=one_layer([[W]], pb.ACTIVATION_EXPONENTIAL))
    assert found == pytest.approx(W - 0.1 * np.mean((np.exp(W * X) - abs(Y)) / np.exp(W * X) ** power * X))


def test_a_weight_multiplies_its_rows_gradient():
    found = trained(Table(x=X, w=[3, 1, 1, 3], y=Y), weight="w")
    assert found == pytest.approx(W - 0.1 * np.average((W * X - Y) * X, weights=[3, 1, 1, 3]))


@pytest.mark.parametrize(
    ("targets", "options", "shares"),
    [
        ({"y": "aaab"}, {}, [0.75, 0.25]),
        ({"y": "aaab"}, {"class_weight": pb.CLASS_WEIGHT_BALANCED}, [0.5, 0.5]),
        ({"y": "aaab"}, {"label_smoothing": 0.2}, [0.7, 0.3]),
        ({"y": "aabc"}, {"label_smoothing": 0.3}, [0.45, 0.275, 0.275]),
        ({f"y{i}": "aaab" for i in range(10)}, {"label_smoothing": 0.2}, [0.7, 0.3]),
    ],
)
def test_class_shares_are_balanced_or_smoothed(targets, options, shares):
    table = Table(x=np.zeros(4), **{name: list(labels) for name, labels in targets.items()})
    loss = pb.LOSS_CROSS_ENTROPY if len(shares) > 2 else pb.LOSS_BINARY_LOG_LOSS
    whole = {"preset": pb.PRESET_TEXTBOOK, "batch_size": 0, "order": pb.ORDER_GIVEN, "steps": 300}
    model = table.fit(no_hidden=True, loss=loss, **whole, **options).model
    assert table.predict(model)[0][0] == pytest.approx(shares, abs=1e-6)


def test_embeddings_have_their_width_their_bins_and_their_own_rate():
    table = Table(x=np.arange(60.0), category=list("abc") * 20, y=np.random.default_rng(0).normal(size=60))
    options = QUICK | {"embedding": 5, "bins": 6, "optimizer": pb.OPTIMIZER_SGD, "dtype": pb.DTYPE_FLOAT64}
    start, once, thrice = (
        table.fit(**options | {"steps": 1} | more).model.tensors()
        for more in (STILL, {"embedding_rate": 1}, {"embedding_rate": 3})
    )
    assert start["categories"].shape == (1, 3, 5)
    assert start["inputs.knots"].tolist() == [0, 2, 9, 19, 29, 39, 49, 57, 59]  # and one in each tail
    for name, factor in (("categories", 3), ("rises", 3), ("layer0.weights", 1)):
        moved = once[name] - start[name]
        assert abs(moved).max() > 1e-4 and thrice[name] - start[name] == pytest.approx(factor * moved)


def test_sparsity_pulls_a_weight_to_zero_by_the_rate():
    assert trained(sparsity=0.5) == pytest.approx(descended([0.1]) - 0.1 * 0.5)


def test_averaging_publishes_a_running_mean_of_every_fourth_step():
    mean = W
    for steps in (4, 8):
        mean += 4 / (0.8 * (steps + 3)) * (descended([0.1] * steps) - mean)
    assert trained(steps=8, averaging=0.8) == pytest.approx(mean)


def test_dropout_leaves_out_its_share_of_neurons():
    table = Table(x=[1], y=[0.5])
    options = {"preset": pb.PRESET_TEXTBOOK, "hidden": [4000], "init": pb.INIT_XAVIER, "steps": 1}
    start, after = (table.fit(**options | more).model.tensors() for more in (STILL, {"dropout": 0.3}))
    assert np.mean(start["layer1.weights"] == after["layer1.weights"]) == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize(
    ("init", "mean", "variance"),
    [(pb.INIT_UNIFORM, 0.5, 1 / 12), (pb.INIT_XAVIER, 0, 2 / 400), (pb.INIT_HE, 0, 2 / 100)],
)
def test_starting_weights_have_their_variance(init, mean, variance):
    weights = LINE.fit(**QUICK | STILL | {"hidden": [100, 300]}, init=init).model.tensors()["layer1.weights"]
    assert weights.mean() == pytest.approx(mean, abs=0.01) and weights.var() == pytest.approx(
        variance, rel=0.03
    )


def test_the_network_is_the_one_that_was_asked_for():
    shape = {"activation": pb.ACTIVATION_TANH, "output_activation": pb.ACTIVATION_LEAKY_RELU, "biases": False}
    model = LINE.fit(**QUICK, **shape, members=2, dtype=pb.DTYPE_FLOAT64, scaling=pb.SCALING_RAW).model
    first, second = (model.tensors()[f"layer{index}.weights"] for index in (0, 1))
    assert (first.shape, first.dtype) == ((2, 1, 3), np.float64) and (first[0] != first[1]).all()
    z = (np.tanh(X[:, None] @ first) @ second)[..., 0]
    assert LINE.predict(model)[0] == pytest.approx(np.maximum(z, 0.01 * z).mean(axis=0))
    assert LINE.fit(preset=pb.PRESET_PLAIN, no_hidden=True, steps=1).model.parameter_count == 2


@pytest.mark.parametrize(
    ("scaling", "scaled"),
    [
        (pb.SCALING_RAW, X),
        (pb.SCALING_STANDARD, (X - X.mean()) / X.std()),
        (pb.SCALING_ROBUST, (X - 0.5) / 2.5 / np.sqrt(1 + ((X - 0.5) / 2.5 / 3) ** 2)),
    ],
)
def test_numbers_are_scaled_as_asked(scaling, scaled):
    model = LINE.fit(**QUICK, scaling=scaling).model
    assert model.main.encode(LINE.batch(model).inputs).dense[:, 0] == pytest.approx(scaled, abs=1e-6)


def test_the_seed_decides_the_bits_and_threads_do_not():
    first, again, other = (LINE.fit(**QUICK, seed=seed, threads=seed + 1).model for seed in (1, 1, 2))
    assert first.fingerprint() == again.fingerprint() != other.fingerprint()
    large = {"hidden": [2000, 2000], "members": 4}
    assert [mixed().plan(**large, threads=most).useful_threads for most in (1, 3)] == [1, 3]


def test_dropped_columns_are_not_inputs():
    model = mixed().fit(**QUICK, drop=["noise", "1"]).model
    assert [field.name for field in model.signature.inputs] == ["a", "colour"]


def test_held_out_rows_are_learnt_from_only_on_a_refit():
    y = np.random.default_rng(0).normal(size=100)
    table = Table(x=np.arange(100.0) * 7 % 100, y=y)
    without, refitted = (table.fit(**QUICK, validation_fraction=0.3, refit=refit) for refit in (False, True))
    assert without.evaluation.row_count == 30
    assert without.model.head.prior[0] != pytest.approx(y.mean()) == refitted.model.head.prior[0]


def test_patience_ends_training_so_many_epochs_after_the_best():
    noise = Table(**dict(zip("abcy", np.random.default_rng(0).normal(size=(4, 80)), strict=True)))
    trainer = noise.trainer(preset=pb.PRESET_PLAIN, epochs=500, patience=7, learning_rate=0.01)
    while not trainer.done:
        trainer.advance(1)
    assert trainer.progress().epoch == trainer.progress().best_epoch + 7 < 500


def test_a_time_limit_ends_training():
    assert "time_limit" in codes(LINE.fit(preset=pb.PRESET_TEXTBOOK, steps=10**6, time_limit=1e-9).findings)
