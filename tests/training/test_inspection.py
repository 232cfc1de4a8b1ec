import numpy as np
import pytest

from backprop import v1 as pb
from backprop.errors import InvalidArgument, ResourceExhausted
from backprop.wire import decode_tensor, encode_tensor
from backpropd.config.limits import Limits
from backpropd.model.inspection.describe import describe
from backpropd.model.inspection.trace import trace_layers, trace_model
from tests.training.jobs import LIMITS, Table, mixed


def layer(weights, biases, activation):
    tensors = {"weights": weights} | ({"biases": biases} if biases else {})
    return pb.Layer(
        activation=activation, **{name: encode_tensor(np.array(rows)) for name, rows in tensors.items()}
    )


XOR = [
    layer([[0.604, 0.437], [0.94, 0.424]], [0.664, 0.686], pb.ACTIVATION_SIGMOID),
    layer([[0.065], [0.156]], [0.096], pb.ACTIVATION_SIGMOID),
]
LETTERS = [
    layer([[0.2, 0.15, -0.01], [0.01, -0.1, -0.06], [0.14, -0.2, -0.03]], None, pb.ACTIVATION_TANH),
    layer([[0.08, 0.11, -0.3], [0.1, -0.15, 0.08], [0.1, 0.1, -0.07]], None, pb.ACTIVATION_SOFTMAX),
]


def trace(layers, inputs, targets, limits=LIMITS, **more):
    return trace_layers(
        pb.TraceStepRequest(layers=layers, sample=pb.Sample(inputs=inputs, targets=targets), **more), limits
    )


def assert_close(tensor, expected, tolerance=1e-12):
    np.testing.assert_allclose(decode_tensor(tensor), expected, atol=tolerance, rtol=0)


def test_thakrans_worked_example():
    step = trace(XOR, [0, 1], [1])
    hidden, output = step.layers
    assert_close(output.output, [0.5664666852388589], 1e-15)
    assert_close(step.output_after_step, [0.6130333654357785], 1e-15)
    assert step.loss == pytest.approx(0.09397556750389133, abs=1e-12)
    assert_close(hidden.net_input, [1.604, 1.11])
    assert_close(hidden.error, [-0.006920423668258093, -0.01660901680381942])
    assert_close(hidden.new_weights, [[0.604, 0.437], [0.9407717254530903, 0.4264771473090286]])
    assert_close(output.delta, [-0.10646805643473989])
    assert_close(output.new_biases, [0.1811744451477919])


def test_teros_worked_example():
    step = trace(LETTERS, [1, 0, 0], [0, 1, 0], learning_rate=0.01)
    hidden, output = step.layers
    assert step.loss == pytest.approx(1.0945410903065238, abs=1e-12) and not hidden.HasField("bias_gradient")
    assert_close(output.error, [0, -2.987811233194347, 0])
    assert_close(hidden.error, [-0.14154860351197535, 0.1599272665623652, -0.054395257215385885])
    assert_close(hidden.delta, [-0.13603429215383692, 0.15638219830860664, -0.05438981805227885])
    assert_close(step.output_after_step, [0.3452743907747573, 0.33498308202173627, 0.3197425272035063])


def test_a_job_from_given_layers_takes_the_traced_step():
    table = Table(a=[0], b=[1], y=[1])
    model = table.fit(preset=pb.PRESET_TEXTBOOK, layers=XOR, steps=1).model
    assert table.predict(model)[0] == pytest.approx([0.6130333654357785], abs=1e-15)
    assert model.spec.hidden == [2] and not model.spec.layers


@pytest.mark.parametrize(
    ("arguments", "more", "field"),
    [
        (([], [0, 1], [1]), {}, "layers"),
        ((XOR, [0], [1]), {}, "inputs"),
        ((XOR, [0, np.inf], [1]), {}, "inputs"),
        ((XOR, [0, 1], []), {}, "targets"),
        ((XOR, [0, 1], [1e200]), {}, "layers"),
        ((XOR, [0, 1], [2]), {"loss": pb.LOSS_BINARY_LOG_LOSS}, "loss"),
        ((XOR, [0, 1], [1]), {"learning_rate": -1}, "learning_rate"),
        ((XOR[::-1], [0, 1], [1, 1]), {}, "layers[1].weights"),
        (([layer([[np.nan]], None, 1)], [0], [1]), {}, "layers[0].weights"),
        (([layer([[1]], [1, 2], 1)], [0], [1]), {}, "layers[0].biases"),
        (([layer([[1]], None, 0)], [0], [1]), {}, "layers[0].activation"),
    ],
)
def test_a_bad_trace_is_refused_by_field(arguments, more, field):
    with pytest.raises(InvalidArgument) as refusal:
        trace(*arguments, **more)
    assert refusal.value.field == field


def test_a_trace_or_a_list_of_neurons_has_a_limit():
    small = Limits(trace_parameters=5)
    with pytest.raises(ResourceExhausted, match="--max-trace-parameters"):
        trace(XOR, [0, 1], [1], small)
    with pytest.raises(ResourceExhausted, match="--max-trace-parameters"):
        describe(mixed().fit(epochs=1).model, small, neurons=True)


@pytest.mark.parametrize("preset", [pb.PRESET_AUTO, pb.PRESET_PLAIN])
def test_the_members_traces_add_up_to_the_models_answer(preset):
    model = mixed().fit(preset=preset, hidden=[5], epochs=2).model
    row = mixed(1)
    outputs = []
    for member in range(model.spec.members):
        step = trace_model(model, row.batch(model), pb.TraceStepRequest(member=member, check=True), LIMITS)
        described = describe(model, LIMITS, neurons=True, member=member)
        assert step.input_names == described.features and len(step.input_names) == described.layers[0].inputs
        assert step.output_names == described.outputs == ["y=bird", "y=cat", "y=dog"]
        for traced, listed in zip(step.layers, described.layers, strict=True):
            assert_close(traced.weights, decode_tensor(listed.weights))
            assert_close(traced.weight_gradient, decode_tensor(traced.numerical_weight_gradient), 1e-7)
        outputs.append(decode_tensor(step.layers[-1].output))
    np.testing.assert_allclose(np.mean(outputs, axis=0), row.predict(model)[0][0], atol=1e-5)
    with pytest.raises(InvalidArgument, match="member must be"):
        describe(model, LIMITS, member=model.spec.members)


def test_a_description_names_one_hot_inputs_and_counts_parameters():
    described = describe(
        mixed().fit(preset=pb.PRESET_PLAIN, hidden=[5], epochs=1).model, LIMITS, neurons=True
    )
    assert sorted(described.features) == [
        "a",
        "b",
        "b is missing",
        "colour=blue",
        "colour=green",
        "colour=red",
        "noise",
    ]
    assert [layer.parameter_count for layer in described.layers] == [
        40,
        18,
    ] and described.parameter_count == 58
