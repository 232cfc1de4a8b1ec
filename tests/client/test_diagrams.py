from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pytest

from backprop import InvalidArgument
from backprop import v1 as pb
from backprop.diagrams import draw_network, draw_trace, stages
from backprop.wire import encode_tensor


def filled(value, *shape):
    return encode_tensor(np.full(shape, value))


def trace_of(*sizes, **fields):
    layers = [
        pb.LayerTrace(
            activation=pb.ACTIVATION_TANH,
            weights=filled(-0.5, inputs, neurons),
            new_weights=filled(-0.25, inputs, neurons),
            output=filled(0.75, neurons),
            delta=filled(0.125, neurons),
        )
        for inputs, neurons in pairwise(sizes)
    ]
    ends = {"targets": filled(1.0, sizes[-1]), "output_after_step": filled(0.875, sizes[-1])}
    return pb.Trace(inputs=filled(1.0, sizes[0]), layers=layers, **ends, **fields)


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_each_stage_reveals_its_own_numbers():
    trace = trace_of(3, 2, 1)
    shown = [texts(draw_trace(trace, stage)) for stage in range(len(stages(trace)))]
    assert [stage.count("0.75") for stage in shown] == [0, 2, 3, 3, 3, 3, 3]
    assert [stage.count("δ 0.125") for stage in shown] == [0, 0, 0, 0, 1, 3, 3]
    assert [stage.count("-0.5 → -0.25") for stage in shown] == [0, 0, 0, 0, 0, 0, 8]


def test_a_trace_too_large_to_read_is_refused_with_the_limit():
    with pytest.raises(InvalidArgument, match=r"33 wide.*limit is 8 layers, each 32"):
        draw_trace(trace_of(2, 33, 1))


def test_a_network_of_any_size_makes_a_small_picture():
    layers = [
        {"inputs": a, "neurons": b, "activation": pb.ACTIVATION_RELU} for a, b in pairwise([784, 4096, 10])
    ]
    svg = draw_network(pb.Description(layers=layers))
    assert "4,096 · relu" in texts(svg)
    assert len(svg) < 30_000


def test_names_stay_text():
    name = '<b a="1">&\x1b'
    description = pb.Description(layers=[{"inputs": 1, "neurons": 1}], inputs=[name], outputs=[name])
    for svg in (
        draw_network(description),
        draw_trace(trace_of(1, 1, input_names=[name], output_names=[name])),
    ):
        assert texts(svg).count('<b a="1">&\\x1b') == 2
        assert "style" not in svg
