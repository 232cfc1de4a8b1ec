import contextlib
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load, save

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.model import Model
from backpropd.model.inspection.describe import describe
from backpropd.tables.frame import MISSING, UNSEEN, Frame
from tests.training.jobs import LIMITS, mixed

TABLE = mixed(200)
PRESETS = [pb.PRESET_AUTO, pb.PRESET_PLAIN, pb.PRESET_TEXTBOOK]


@cache
def trained(preset):
    return TABLE.fit(preset=preset, hidden=[6], epochs=3).model


@pytest.mark.parametrize("target", ["classes", "two", "number"])
def test_a_lone_row_gets_the_answer_that_it_gets_among_others(target):
    days = np.arange(200)
    size = TABLE.columns["a"]
    y = {"classes": TABLE.columns["y"], "two": np.where(size > 0, "up", "down"), "number": abs(size) * 3}
    notes = [f"the order {n} came {'late' if x > 0 else 'in good time'}" for n, x in enumerate(size)]
    table = mixed(200, born=(np.datetime64("2020-01-01") + 3 * days).astype(str), note=notes, y=y[target])
    model = table.fit(hidden=[6], epochs=2, patience=0).model
    frame = table.batch(model, labelled=False).inputs
    alone = [model.predict(frame.take(slice(row, row + 1)))[0] for row in range(20)]
    assert model.main.encoding.channels.text.fields
    np.testing.assert_allclose(np.concatenate(alone), model.predict(frame)[0][:20], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_stored_model_is_the_same_model(preset):
    model = trained(preset)
    loaded = Model.from_tensors(load(save(model.tensors())))
    assert (loaded.fingerprint(), loaded.signature, loaded.spec) == (
        model.fingerprint(),
        model.signature,
        model.spec,
    )
    np.testing.assert_array_equal(TABLE.predict(loaded), TABLE.predict(model))


@pytest.mark.parametrize("preset", PRESETS)
def test_a_row_gets_the_same_answer_alone_in_a_batch_and_on_any_thread(preset):
    model = trained(preset)
    rows = TABLE.batch(model).inputs

    def alone(row):
        return model.predict(Frame(rows.fields, rows.numbers[row : row + 1], rows.codes[row : row + 1]))[0][0]

    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_allclose(list(pool.map(alone, range(200))), model.predict(rows)[0], atol=1e-5)
    assert model.predict(Frame(rows.fields, rows.numbers[:0], rows.codes[:0]))[0].shape == (0, 3)


@given(
    st.sampled_from(PRESETS),
    st.lists(st.floats(allow_infinity=False), min_size=3, max_size=3),
    st.sampled_from([MISSING, UNSEEN, 0]),
)
def test_wild_rows_get_probabilities(preset, numbers, code):
    model = trained(preset)
    (answer,) = model.predict(
        Frame(model.signature.inputs, np.array([numbers]), np.array([[code]], np.int32))
    )
    assert answer.min() >= 0 and answer.sum() == pytest.approx(1, abs=1e-5)


DAMAGE = [
    lambda array, at: array[:-1],
    lambda array, at: np.concatenate([array, array]),
    lambda array, at: array[..., :-1],
    lambda array, at: array[None],
    lambda array, at: array.astype(np.float16),
    lambda array, at: array[::-1],
    lambda array, at: np.where(
        np.arange(array.size).reshape(array.shape) == at % max(array.size, 1), 100, array
    ).astype(array.dtype),
    lambda array, at: (array.astype(float) - at).astype(array.dtype),
]


@settings(max_examples=600)
@given(st.sampled_from(PRESETS), st.data(), st.sampled_from([None, *DAMAGE]), st.integers(1, 500))
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_damaged_model_is_refused_or_still_answers(preset, data, damage, at):
    model = trained(preset)
    tensors = model.tensors()
    name = data.draw(st.sampled_from(sorted(name for name in tensors if not name.startswith("extras."))))
    array = tensors.pop(name)
    with contextlib.suppress(InvalidArgument):
        loaded = Model.from_tensors(tensors | ({name: damage(array, at)} if damage else {}))
        assert damage and np.isfinite(loaded.predict(TABLE.batch(model).inputs)).all()
        assert describe(loaded, LIMITS, neurons=True).layers


@pytest.mark.parametrize(
    "name", ["inputs.lookup", "inputs.curved", "inputs.knot_starts", "inputs.lookup_starts"]
)
def test_an_index_out_of_bounds_never_reaches_a_kernel(name):
    tensors = trained(pb.PRESET_AUTO).tensors()
    with pytest.raises(InvalidArgument, match="not a usable model"):
        Model.from_tensors(tensors | {name: tensors[name] + 1000})
