"""The packed products, in float32 and in bfloat16. A processor without them runs the others instead."""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from backpropd.nn import network, optimizer, reference
from backpropd.nn.activation import LINEAR, TANH
from backpropd.nn.fast import packed
from backpropd.nn.fast.parallel import new_thread_pool, with_helper_threads
from backpropd.nn.fast.words import HAS_BFLOAT16, HAS_WORDS
from tests.nn.networks import Toy, layers_of

SIDES = st.integers(24, 40) | st.integers(24, 200)
GUARD = 4096
needs_words = pytest.mark.skipif(not HAS_WORDS, reason="the processor has no AVX-512")


def rounded(values):
    """To the nearest bfloat16, and ties to the even one."""
    bits = np.asarray(values, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF_0000).view(np.float32).astype(np.float64)


class Rounding(np.ndarray):
    """An array whose products round their factors, as do those of all that is computed from it."""

    def __matmul__(self, other):
        return (rounded(self) @ rounded(other)).view(Rounding)


@numba.njit
def packed_product(*arguments):
    packed.packed_product(*arguments)


def guarded(values, guards):
    """A copy, with NaN on both sides that must neither be read nor written."""
    room = np.full(values.size + 2 * GUARD, np.nan, np.float32)
    room[GUARD:-GUARD] = values.ravel()
    guards += [room[:GUARD], room[-GUARD:]]
    return room[GUARD:-GUARD].reshape(values.shape)


def multiply(a, b, plus, scale, transposed, bfloat16, helpers):
    """plus + scale·a·b, as that product of a layer, in the room that the layer is given."""
    (rows, depth) = a.shape
    columns = b.shape[1]
    guards = []
    pool = new_thread_pool()
    batch, inputs, neurons = {
        packed.NEITHER: (rows, depth, columns),
        packed.LEFT: (depth, rows, columns),
        packed.RIGHT: (rows, columns, depth),
    }[transposed]
    layers = network.build(inputs, [(neurons, LINEAR, False)]).layers
    packing = packed.new_packing(layers, batch, np.float32, bfloat16, 1)
    left, panels = (guarded(room * np.nan, guards) for room in (packing.left, packing.panels))
    a = guarded(a.T if transposed == packed.LEFT else a, guards)
    b = guarded(b.T if transposed == packed.RIGHT else b, guards)
    out = guarded(plus if len(plus) == rows else np.full((rows, columns), np.nan), guards)
    plus = out if len(plus) == rows else guarded(plus, guards)
    with ThreadPoolExecutor(2) as executor, with_helper_threads(pool, executor, helpers):
        packed_product(a, b, out, plus, scale, transposed, packing._replace(left=left, panels=panels), pool)
    assert np.isnan(guards).all()
    return out


@needs_words
@settings(max_examples=80, deadline=None)
@given(
    sizes=st.tuples(SIDES, SIDES | st.integers(1020, 1030) | st.integers(2040, 2100), SIDES),
    transposed=st.sampled_from([packed.NEITHER, packed.LEFT, packed.RIGHT]),
    added=st.sampled_from(["nothing", "a row", "all"]),
    bfloat16=st.booleans(),
)
@example(sizes=(513, 515, 517), transposed=packed.LEFT, added="all", bfloat16=True)
def test_a_product_of_any_shape_rounds_only_its_factors_on_any_threads(sizes, transposed, added, bfloat16):
    (rows, depth, columns) = sizes
    random = np.random.default_rng(sizes)
    shapes = (rows, depth), (depth, columns), ({"nothing": 0, "a row": 1, "all": rows}[added], columns)
    a, b, plus = (random.standard_normal(shape, np.float32) for shape in shapes)
    alone, shared = (multiply(a, b, plus, -0.5, transposed, bfloat16, helpers) for helpers in (0, 2))
    exact = rounded(a) @ rounded(b) if bfloat16 and HAS_BFLOAT16 else a.astype(float) @ b
    np.testing.assert_allclose(alone, -0.5 * exact + (plus if len(plus) else 0), atol=2e-7 * depth + 1e-6)
    assert alone.tobytes() == shared.tobytes()


@needs_words
@pytest.mark.parametrize("wild", [np.nan, np.inf])
def test_a_number_that_is_not_finite_spoils_its_own_row_alone(wild):
    a, b = np.ones((2, 25, 25), np.float32)
    a[3, 24] = wild
    out = multiply(a, b, b[:0], 1.0, packed.NEITHER, True, 0)
    np.testing.assert_array_equal(out, a.astype(float) @ b)


@settings(max_examples=60, deadline=None)
@given(
    sizes=st.tuples(SIDES, SIDES, SIDES, SIDES),
    biases=st.booleans(),
    bfloat16=st.booleans(),
    kind=st.sampled_from([optimizer.SGD, optimizer.MOMENTUM]),
    parts=st.sampled_from([1, 3]),
)
def test_a_step_is_the_references_with_rounded_factors(sizes, biases, bfloat16, kind, parts):
    rows, inputs, hidden, outputs = sizes
    rows = rows if parts == 1 else 32 * parts
    toy = Toy(inputs, [(hidden, TANH, biases), (outputs, LINEAR, biases)], rows, np.float32)
    toy.parameters /= np.sqrt(inputs)
    toy.targets.weights[:] = 1
    rule = optimizer.Optimizer(kind, 0.0, 0.0, 0.0, 0.0)
    gradient = toy.gradient(rule=rule, capacity=rows // parts, bfloat16=bfloat16, packed_from=1)

    rounds = bfloat16 and HAS_BFLOAT16
    layers = layers_of(toy, toy.parameters.astype(float))
    passes = reference.forward(layers, toy.inputs.dense.view(Rounding if rounds else np.ndarray))
    expected = reference.backward(layers, passes, "squared_error", toy.targets.values)
    for ours, theirs in zip(layers_of(toy, gradient), expected, strict=True):
        # Rounding moves these by 2e-3. A few factors lie so near a tie that the two round them apart.
        assert distance(ours.weights, theirs.d_weights) < (3e-4 if rounds else 1e-5)
        if biases:
            d_biases = rounded(theirs.delta).mean(axis=0) if rounds else theirs.d_biases
            assert distance(ours.biases, d_biases) < (3e-4 if rounds else 1e-5)


def distance(values, expected):
    return np.linalg.norm(values - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("sizes", [(23, 200, 200), (200, 23, 200), (200, 200, 23), (32, 63, 64)])
def test_a_narrow_or_small_layer_stays_in_float32(sizes):
    rows, inputs, neurons = sizes
    toy = Toy(inputs, [(neurons, LINEAR, True)], rows, np.float32)
    assert toy.gradient(bfloat16=True).tobytes() == toy.gradient().tobytes()


def test_answers_are_never_rounded():
    toy = Toy(100, [(100, LINEAR, True)], 100, np.float32)
    np.testing.assert_allclose(toy.outputs(bfloat16=True, packed_from=1), toy.outputs(), atol=1e-5)
