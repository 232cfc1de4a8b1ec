import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from backprop import v1 as pb
from backpropd.nn import activation, descent, loss, network, optimizer, randomness
from backpropd.nn.activation import LINEAR, SIGMOID, SOFTMAX, TANH
from backpropd.nn.optimizer import Optimizer, Schedule, rate_at
from tests.nn.networks import Toy, apply


def test_the_engine_numbers_its_choices_as_the_api_does():
    for enum, module in [
        (pb.Activation, activation),
        (pb.Loss, loss),
        (pb.Optimizer, optimizer),
        (pb.Schedule, optimizer),
        (pb.Order, randomness),
    ]:
        for name, value in enum.items()[1:]:
            assert getattr(module, name.split("_", 1)[1]) == value


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-15)])
def test_activations_match_scipy(dtype, tolerance):
    z = np.r_[np.linspace(-30, 30, 19_996), -1e30, 1e30, -100, 100].astype(dtype)[:, None]
    rows = np.random.default_rng(0).permutation(z).reshape(-1, 40)
    for kind, values, expected in [
        (activation.SIGMOID, z, special.expit),
        (activation.TANH, z, np.tanh),
        (activation.RELU, z, lambda z: z.clip(0)),
        (activation.SOFTMAX, rows, lambda z: special.softmax(z, axis=1)),
        (activation.SOFTMAX, -abs(rows) - 50, lambda z: special.softmax(z, axis=1)),
    ]:
        assert abs(apply(kind, values, dtype) - expected(values.astype(np.float64))).max() <= tolerance


@settings(max_examples=120)
@given(
    sizes=st.tuples(*[st.integers(1, 9) | st.integers(1, 150)] * 4),
    dtype=st.sampled_from([np.float32, np.float64]),
    biases=st.booleans(),
    blas_from=st.sampled_from([2**9, 2**40]),
)
def test_products_of_any_shape_match_numpy(sizes, dtype, biases, blas_from):
    rows, inputs, hidden, outputs = sizes
    toy = Toy(inputs, [(hidden, LINEAR, biases), (outputs, LINEAR, biases)], rows, dtype)
    expected = np.zeros(toy.network.size)
    (w1, b1, dw1, db1), (w2, b2, dw2, db2) = (
        [
            part(layer, numbers)
            for numbers in (toy.parameters.astype(float), expected)
            for part in (network.weights, network.biases)
        ]
        for layer in toy.network.layers
    )
    h = toy.inputs.dense @ w1 + b1.sum(axis=0)
    y = h @ w2 + b2.sum(axis=0)
    delta = (y - toy.targets.values) * toy.targets.weights[:, None] / rows
    dw2[:] = h.T @ delta
    db2[:] = delta.sum(axis=0)
    dw1[:] = toy.inputs.dense.T @ (delta @ w2.T)
    db1[:] = (delta @ w2.T).sum(axis=0)

    tolerance = 200 * np.finfo(dtype).eps
    np.testing.assert_allclose(toy.outputs(blas_from), y, atol=tolerance * (1 + abs(y).max()))
    for kind in (optimizer.SGD, optimizer.MOMENTUM):
        gradient = toy.gradient(blas_from=blas_from, rule=Optimizer(kind, 0.0, 0.0, 0.0, 0.0))
        np.testing.assert_allclose(gradient, expected, atol=tolerance * (1 + abs(expected).max()))


@pytest.mark.parametrize("kind", range(optimizer.SGD, optimizer.ADAMW + 1))
@pytest.mark.parametrize(("decay", "clip"), [(0.0, 0.0), (0.1, 0.05)])
def test_optimizers_follow_their_formulas(kind, decay, clip):
    toy = Toy(3, [(4, TANH, True), (2, LINEAR, True)], levels=4)
    rate = 0.05
    trained, _ = toy.train(steps=5, rate=rate, rule=Optimizer(kind, 0.9, 0.99, decay, clip))
    w = toy.parameters
    m = 0
    v = 0
    for t in range(1, 6):
        g = toy.gradient()
        g *= min(1, clip / np.linalg.norm(g)) if clip else 1
        g += decay * w * (kind != optimizer.ADAMW)
        if kind < optimizer.ADAM:
            m = 0.9 * m + g
            w -= rate * {optimizer.SGD: g, optimizer.MOMENTUM: m, optimizer.NESTEROV: g + 0.9 * m}[kind]
        else:
            m = 0.9 * m + 0.1 * g
            v = 0.99 * v + 0.01 * g * g
            w *= 1 - rate * decay * (kind == optimizer.ADAMW)
            w -= rate * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.99**t)) + 1e-8)
    np.testing.assert_allclose(trained, w, atol=1e-10)


@pytest.mark.parametrize(
    ("kind", "rates"),
    [
        (optimizer.CONSTANT, [1, 2, 2, 2, 2, 2]),
        (optimizer.STEP, [1, 2, 2, 0.2, 0.2, 0.2]),
        (optimizer.LINEAR, [1, 2, 2, 1.5, 1, 0.5]),
        (optimizer.COSINE, [1, 2, 2, 1 + 0.5**0.5, 1, 1 - 0.5**0.5]),
    ],
)
def test_schedules_warm_up_and_decay(kind, rates):
    assert [rate_at(Schedule(kind, 2.0, 2, 6, 3, 0.1), step) for step in range(6)] == pytest.approx(rates)


@pytest.mark.parametrize(
    ("last", "kind", "outputs", "aim"),
    [
        (SIGMOID, loss.BINARY_LOG_LOSS, 10, [0.9] + [0.1] * 9),
        (SIGMOID, loss.BINARY_LOG_LOSS, 1, [0.9]),
        (SOFTMAX, loss.CROSS_ENTROPY, 10, [0.82] + [0.02] * 9),
    ],
)
def test_label_smoothing_spreads_its_share_over_each_targets_own_classes(last, kind, outputs, aim):
    toy = Toy(1, [(outputs, last, True)], rows=1)
    toy.targets.values[:] = np.arange(outputs) == 0
    toy.parameters[:], _ = toy.train(steps=3000, kind=kind, smoothing=0.2)
    np.testing.assert_allclose(toy.outputs()[0], aim, atol=1e-6)


@given(
    seed=st.integers(0, 2**32), classes=st.integers(2, 40), dtype=st.sampled_from([np.float32, np.float64])
)
def test_the_running_accuracy_breaks_ties_as_a_prediction_does(seed, classes, dtype):
    random = np.random.default_rng(seed)
    rows = np.arange(50, dtype=np.int32)
    y = random.choice([-1, 0, 0.5, 1, 2][: 2 + seed % 4], (50, classes)).astype(dtype)
    labels = random.integers(0, min(classes, 3), 50, np.int32)
    targets = descent.Targets(y[:0], labels, np.zeros(0, dtype), loss.RIGHT_CLASS, np.ones(classes))
    room = np.empty_like(y), np.empty(50, dtype)
    sums = descent.measure[y.dtype](loss.SQUARED_ERROR, y, targets, rows, *room)
    assert sums[descent.SCORE] == (y.clip(0, 1).argmax(axis=1) == labels).sum()


@np.errstate(over="ignore")
def test_a_shuffle_is_fair_and_dropout_drops_its_share():
    rows = np.arange(4)
    order = np.zeros(4, int)
    firsts = []
    for epoch in range(2400):
        randomness.order_rows(randomness.SHUFFLED, rows, randomness.random_bits(7, epoch), order)
        firsts.append(tuple(order))
    orders, counts = np.unique(firsts, axis=0, return_counts=True)
    assert len(orders) == 24 and (np.sort(orders) == rows).all() and 60 < counts.min() < counts.max() < 140

    masks = np.ones((2, 4000))
    for step, mask in enumerate(masks):
        randomness.drop(mask, 0.25, randomness.random_bits(7, step), 2.0)
    assert set(masks.flat) == {0, 2} and (masks == 0).mean() == pytest.approx(0.25, abs=0.02)
    assert abs(np.corrcoef([masks[0], masks[1], np.roll(masks[0], 1)])[0, 1:]).max() < 0.05


def test_the_average_follows_every_fourth_step_and_the_last():
    toy = Toy(3, [(4, TANH, True), (2, LINEAR, True)], levels=4, text_width=2)
    expected = toy.parameters.copy()
    terms = slice(toy.network.text.start, None)
    for steps in (4, 8, 12, 14):
        latest, _ = toy.train(steps, rate=0.1)
        expected += min(1, 4 / (0.9 * (steps + 3))) * (latest - expected)
    expected[terms] = latest[terms]
    np.testing.assert_allclose(toy.train(14, rate=0.1, averaging=0.9)[0], expected, atol=1e-12)


def test_sparsity_shrinks_each_columns_weights_together():
    toy = Toy(2, [(4, TANH, True), (1, LINEAR, True)], levels=4, knots=(3,), width=2, text_width=3)
    plain, shrunk = (
        network.weights(toy.network.layers[0], toy.train(rate=0.1, sparsity=sparsity)[0])
        for sparsity in (0.0, 4.0)
    )
    for rows in ([0], [1], [2, 3], [4, 5], [9, 10]):  # the text's lie between them, and stay
        plain[rows] *= max(0.01, 1 - 0.4 / np.sqrt(np.mean(plain[rows] ** 2)))
    np.testing.assert_allclose(shrunk, plain, atol=1e-10)
