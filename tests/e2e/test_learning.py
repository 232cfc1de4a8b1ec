import json
from pathlib import Path

import numpy as np
import pytest

import backprop
from backprop import Layer

XOR_STEP = json.loads(Path(__file__).parents[2].joinpath("docs/examples/xor-step.json").read_text())
LAYERS = [Layer(**layer) for layer in XOR_STEP["layers"]]
INPUTS, OR = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0.0, 1, 1, 1])
GATE = {"inputs": 2, "outputs": 1, "preset": "textbook", "seed": 1}


def test_the_trace_gives_the_published_figures(bp):
    trace = bp.trace(LAYERS, [0, 1], [1], loss="squared_error", learning_rate=0.8, check=True)
    assert trace.layers[-1].output[0] == pytest.approx(0.5664666852388589, abs=1e-15, rel=0)
    assert trace.output_after_step[0] == pytest.approx(0.6130333654357785, abs=1e-15, rel=0)
    for layer in trace.layers:
        np.testing.assert_allclose(layer.weight_gradient, layer.numerical_weight_gradient, atol=1e-8)


def test_a_live_step_is_the_traced_step(bp):
    trace = bp.trace(LAYERS, [0, 1], [1])
    with bp.learn("learn-step", inputs=2, outputs=1, preset="textbook", layers=LAYERS) as net:
        outputs, error = net.step([0, 1], [1])
        assert (outputs[0], error) == pytest.approx((trace.layers[-1].output[0], trace.loss), abs=1e-15)
        weights = net.describe(neurons=True).layers[0].weights
    np.testing.assert_allclose(weights, trace.layers[0].new_weights, atol=1e-15)
    assert bp.trace("learn-step", [0, 1], [1]).layers[-1].output == pytest.approx(trace.output_after_step)


def test_a_live_network_and_a_job_end_with_the_same_weights(bp):
    options = {"preset": "textbook", "layers": LAYERS}
    version = bp.train(
        INPUTS, OR, model="learn-job", task="regression", order="given", epochs=50, **options
    ).wait()
    with bp.learn("learn-live", inputs=2, outputs=1, **options) as net:
        for _ in range(50):
            net.step(INPUTS, OR)
        live = net.describe(neurons=True)
    for ours, theirs in zip(live.layers, bp.describe(version, neurons=True).layers, strict=True):
        np.testing.assert_array_equal(ours.weights, theirs.weights)
        np.testing.assert_array_equal(ours.biases, theirs.biases)


def test_published_versions_never_change_and_a_failed_block_publishes_nothing(bp):
    with bp.learn("learn-commits", **GATE) as net:
        first, before = net.commit(), net.output(INPUTS)
        net.step(INPUTS, OR)
        after = net.output(INPUTS)
    assert net.version == "learn-commits@2"
    np.testing.assert_allclose(bp.predict(first, INPUTS).values, before[:, 0])
    with pytest.raises(ZeroDivisionError), bp.learn("learn-commits", start_from=net.version) as net:
        np.testing.assert_array_equal(net.output(INPUTS), after)
        net.step(INPUTS, OR)
        raise ZeroDivisionError
    assert bp.models.get("learn-commits").latest == 2


def test_a_refused_sample_leaves_the_network_usable(bp):
    with bp.learn("learn-refusals", **GATE) as net:
        before = net.output(INPUTS)
        for inputs, targets in [([1, 2, 3], [1]), ([0, np.nan], [1]), (INPUTS, [1, 0]), (["a", 1], [1])]:
            with pytest.raises(backprop.InvalidArgument):
                net.step(inputs, targets)
        np.testing.assert_array_equal(net.output(INPUTS), before)


@pytest.mark.parametrize(
    "layers", [[LAYERS[1], LAYERS[0]], [Layer([[np.inf], [0]])], [Layer([[1], [1, 2]])], []]
)
def test_an_impossible_network_is_refused(bp, layers):
    with pytest.raises(backprop.InvalidArgument):
        bp.trace(layers, [0, 1], [1])


def test_a_broken_stream_says_which_step_was_last_committed(start_server):
    server = start_server()
    expected = pytest.raises(backprop.Unavailable, match="step 4 of 8 was the last committed, as gate@1")
    with server.client() as bp, expected, bp.learn("gate", **GATE) as net:
        net.step(INPUTS, OR)
        net.commit()
        net.step(INPUTS, OR)
        server.kill()
        net.step(INPUTS, OR)
