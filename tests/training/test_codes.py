"""Numeric ids, how often categories occur, and their combinations."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.model import Model
from backpropd.model.chunks import gather
from backpropd.model.export.to_onnx import to_onnx
from backpropd.model.inputs.encoding import Encoding
from backpropd.training.examples import prepare
from tests.training.jobs import Table, run

QUICK = {"members": 1, "epochs": 8, "refit": False}
EFFECTS, PAIRS = np.random.default_rng(9).normal(size=200), np.random.default_rng(8).normal(size=(20, 30))


def sales(seed, rows=3000):
    """The target is a postcode's effect, and what a pair of categories does. Its deviation is 1.45."""
    random = np.random.default_rng(seed)
    postcode, shop, item = (random.integers(0, count, rows) for count in (200, 20, 30))
    return Table(
        postcode=postcode * 7.0 + 2**40,
        category_shop=[f"s{code}" for code in shop],
        category_item=[f"i{code}" for code in item],
        size=random.integers(0, 100, rows),
        y=EFFECTS[postcode] + PAIRS[shop, item] + random.normal(0, 0.3, rows),
    )


def rows_of(table, **options):
    spec = table.plan(**options).spec
    examples = prepare(spec, table.frame, None, None)
    return examples.only(examples.usable, spec)


def channels(rows):
    found = Encoding.learn(rows)[0].channels
    return [channel.name for channel in (*found.codes, *found.numbers) if "(" in channel.name]


@pytest.fixture(scope="module")
def model():
    return Model.from_tensors(sales(0).fit(**QUICK).model.tensors())


def test_ids_and_combinations_are_learnt(model):
    later = sales(1)
    assert np.std(later.predict(model)[0] - later.columns["y"]) < 0.75  # either part alone leaves 1.05
    names = channels(rows_of(sales(0)))
    assert {"id(postcode)", "mean(category_shop, category_item)"} <= set(names) and "id(size)" not in names


def test_how_often_a_category_occurred_is_an_input():
    table = sales(0)
    encoding = Encoding.learn(rows_of(table))[0]
    place = [channel.name for channel in encoding.channels.numbers].index("count(id(postcode))")
    read = encoding.channels.read(gather(table.frame, encoding.channels.fields, np.arange(3000)))[0]
    _, postcodes, counts = np.unique(table.columns["postcode"], return_inverse=True, return_counts=True)
    assert np.expm1(read[:, place]) == pytest.approx(counts[postcodes], rel=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_quantities_and_noise_get_nothing_more(seed):
    random = np.random.default_rng(seed)
    x, shop = random.integers(0, 300, 4000), [f"s{code}" for code in random.integers(0, 500, 4000)]
    assert not channels(rows_of(Table(x=x, category=shop, y=np.sin(x / 40) + random.normal(0, 0.2, 4000))))


def test_an_id_that_only_tells_its_own_group_apart_is_left_alone():
    table = sales(0)
    rows = replace(rows_of(table), groups=table.columns["postcode"].astype(np.int64))
    assert not any("postcode" in name for name in channels(rows))
    assert not channels(rows_of(table, preset=pb.PRESET_PLAIN))


def test_no_row_reads_its_own_target_and_rows_without_weight_teach_nothing():
    rows = rows_of(sales(0))
    rows = replace(rows, weights=np.where(np.arange(3000) < 2500, rows.weights, 0))
    encoding, (y,) = Encoding.learn(rows)[0], rows.truths

    def positions(truths):
        return encoding.encode([rows.frame], np.dtype(np.float64), replace(rows, truths=[truths])).positions

    # Two rows of one fold swap targets, which leaves the mean and the spread as they were.
    folds = np.random.default_rng(0).permutation(2500) % 10
    pair, swapped = np.flatnonzero(folds == 0)[:2], y.copy()
    swapped[pair] = y[pair[::-1]]
    moved = abs(positions(y) - positions(swapped)).max(axis=1) > 1e-4
    assert moved.any() and not moved[pair].any()

    other = Encoding.learn(replace(rows, truths=[np.where(rows.weights > 0, y, 99)]))[0].tensors()
    assert all(np.array_equal(values, other[name]) for name, values in encoding.tensors().items())


def test_a_resumed_job_ends_with_the_same_weights(model):
    trainer = sales(0).trainer(**QUICK)
    trainer.advance(1e-9)
    resumed = run(sales(0).trainer(checkpoint=trainer.checkpoint(), **QUICK)).model
    assert resumed.fingerprint() == model.fingerprint()


def test_onnx_agrees_on_known_unseen_and_missing_values(model):
    columns = {name: values[:40] for name, values in sales(1).columns.items() if name != "y"}
    columns["postcode"][:5] = [np.nan, 2**40 + 7.5, -3, 1e300, 2**41]
    columns["category_shop"][5:7] = ["new", ""]
    feed = {name: np.array(own, object if "category" in name else float) for name, own in columns.items()}
    (exported,) = onnxruntime.InferenceSession(to_onnx(model, "m")).run(None, feed)
    assert exported == pytest.approx(Table(**columns).predict(model)[0], abs=1e-4)


def test_damaged_tensors_are_refused(model):
    tensors = model.tensors()
    names = [name for name in tensors if name.startswith(("inputs.tallies", "inputs.identifiers"))]
    assert len(names) == 6
    for name in names:
        with pytest.raises(InvalidArgument, match="not a usable model"):
            Model.from_tensors(tensors | {name: tensors[name][:-1]})
