"""Numeric ids, how often categories occur, and their combinations."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.model import Model
from backpropd.model.export import to_onnx
from backpropd.model.inputs.encoding import Encoding
from backpropd.model.training_data.chunks import gather
from backpropd.model.training_data.disclosure import without_differences
from backpropd.training.examples import prepare
from tests.training.jobs import Table, run

QUICK = {"members": 1, "epochs": 8, "refit": False}
EFFECTS = np.random.default_rng(9).normal(size=200)
PAIRS = np.random.default_rng(8).normal(size=(20, 30))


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
    return examples.training_rows(examples.usable, spec)


def channels(rows):
    found = Encoding.learn(rows)[0].channels
    return [channel.name for channel in (*found.codes, *found.numbers) if "(" in channel.name]


@pytest.fixture(scope="module")
def model():
    return Model.from_tensors(sales(0).fit(**QUICK).model.tensors())


def test_ids_and_combinations_are_learnt(model):
    later = sales(1)
    assert np.std(later.predict(model)[0] - later.columns["y"]) < 0.8  # either part alone leaves 1.05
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
    x = random.integers(0, 300, 4000)
    shop = [f"s{code}" for code in random.integers(0, 500, 4000)]
    assert not channels(rows_of(Table(x=x, category=shop, y=np.sin(x / 40) + random.normal(0, 0.2, 4000))))


def test_an_id_that_only_tells_its_own_group_apart_is_left_alone():
    table = sales(0)
    rows = replace(rows_of(table), groups=table.columns["postcode"].astype(np.int64))
    assert not any("postcode" in name for name in channels(rows))
    assert not channels(rows_of(table, preset=pb.PRESET_PLAIN))


def test_no_row_reads_its_own_target_and_rows_without_weight_teach_nothing():
    rows = rows_of(sales(0))
    rows = replace(rows, weights=np.where(np.arange(3000) < 2500, rows.weights, 0))
    encoding = Encoding.learn(rows)[0]
    (y,) = rows.targets

    def positions(targets):
        return encoding.encode([rows.frame], np.dtype(np.float64), replace(rows, targets=[targets])).positions

    # Two rows of one fold swap targets, which leaves the mean and the variance as they were.
    folds = np.random.default_rng(0).permutation(2500) % 10
    pair = np.flatnonzero(folds == 0)[:2]
    swapped = y.copy()
    swapped[pair] = y[pair[::-1]]
    moved = abs(positions(y) - positions(swapped)).max(axis=1) > 1e-4
    assert moved.any() and not moved[pair].any()

    other = Encoding.learn(replace(rows, targets=[np.where(rows.weights > 0, y, 99)]))[0].tensors()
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


def with_rare_values(target):
    """Shop "lone" has one row. All rows of shop "s0" have one item, but for a single row."""
    columns = sales(0, 6000).columns
    shop = np.array(columns["category_shop"], object)
    item = np.array(columns["category_item"], object)
    shop[0] = "lone"
    columns["postcode"][0] = 5
    columns["y"][0] = target
    item[shop == "s0"] = "i0"
    shop[1] = "s0"
    item[1] = "i1"
    columns["y"][1] = -target
    return Table(**columns | {"category_shop": shop, "category_item": item})


def test_no_statistic_and_no_difference_of_statistics_is_of_fewer_than_three_rows():
    table = with_rare_values(3)
    encoding = Encoding.learn(rows_of(table))[0]
    read = encoding.channels.read(gather(table.frame, encoding.channels.fields, np.arange(6000)))[0]
    counts = {
        channel.name: np.expm1(own).round()
        for channel, own in zip(encoding.channels.numbers, read.T, strict=True)
        if channel.name.startswith("count(")
    }
    assert len(counts) > 1
    for own in counts.values():
        assert own[own > 0].min() >= 3
        assert np.count_nonzero(own == 0) not in range(1, 3)  # or the whole table's sum would show them
    assert 5 not in encoding.tensors()["inputs.identifiers.values"]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3)), min_size=1, max_size=80))
def test_what_is_left_of_a_parent_without_its_kept_cells_hides_its_rows(pairs):
    parents, digits = np.transpose(pairs)
    cells = np.unique(4 * parents + digits, return_inverse=True)[1]
    kept = without_differences(np.bincount(cells) >= 3, cells, parents, np.ones(len(cells)))
    rest = np.bincount(parents, ~kept[cells])
    whole = np.bincount(parents)
    assert ((rest == 0) | (rest >= 3) | (rest == whole)).all()


def test_a_rare_category_or_word_is_answered_as_one_that_never_occurred():
    random = np.random.default_rng(0)
    notes = [" ".join(random.choice(["late", "paid", "in", "full", "again", "never"], 8)) for _ in range(300)]
    notes[:2] = [f"{note} qzqzq" for note in notes[:2]]
    colours = ["mauve", *random.choice(["red", "green"], 299)]
    model = Table(category=colours, note=notes, y=random.normal(size=300)).fit(members=1, epochs=3).model
    asked = Table(category=["red", "red", "mauve", "teal"], note=["paid qzqzq", "paid xjxjx", "paid", "paid"])
    answers = asked.predict(model)[0]
    assert answers[0] == answers[1] and answers[2] == answers[3]


def test_a_retrain_inherits_no_statistic_of_a_rare_value(model):
    tensors = model.tensors()
    values = tensors["inputs.tallies.values"].copy()
    values[0, 0] = np.log1p(1)  # as release 0.2.0 stored a value of one row
    source = Model.from_tensors(tensors | {"inputs.tallies.values": values})
    heir = sales(1).fit(source=source, epochs=1, refit=False).model
    assert np.expm1(heir.tensors()["inputs.tallies.values"][:, 0]).min() > 2.5


@pytest.mark.parametrize(("values", "is_identifier"), [(30, False), (100, True), (3000, False)])
def test_an_identifier_has_more_values_than_bins_and_they_repeat(values, is_identifier):
    random = np.random.default_rng(0)
    ids = random.integers(0, values, 3000)
    if values < 50:  # most rows share one, so the others crowd into a few quantiles
        ids[:2400] = 0
    table = Table(user=ids, y=np.where(ids % 2, 1.5, -1.5))
    assert ("id(user)" in channels(rows_of(table))) == is_identifier


@pytest.mark.parametrize(("levels", "is_encoded"), [(12, False), (20, True)])
def test_target_encoding_is_for_many_levels_and_shrinks_their_means(levels, is_encoded):
    codes = np.arange(levels).repeat(8)
    table = Table(category=[f"c{code}" for code in codes], y=np.where(codes % 2, 1.5, -1.5))
    tensors = Encoding.learn(rows_of(table))[0].tensors()
    assert ("inputs.tallies.values" in tensors) == is_encoded
    if is_encoded:  # 8 rows at a standardized ±1, and a prior of 2 rows at 0
        assert abs(tensors["inputs.tallies.values"][:, 1]) == pytest.approx(0.8)


@pytest.mark.parametrize(("rows", "levels", "embeddings"), [(60, 30, 30), (80, 40, 1), (150, 30, 2)])
def test_only_a_small_table_of_few_levels_embeds_rare_ones(rows, levels, embeddings):
    codes = np.r_[np.arange(levels).repeat(2), np.zeros(rows - 2 * levels, int)]
    table = Table(category=[f"c{code}" for code in codes], y=np.linspace(0, 1, rows))
    assert Encoding.learn(rows_of(table))[0].features.lookup.max() + 1 == embeddings


@pytest.mark.parametrize(("days", "has_year"), [(300, False), (365, True)])
def test_a_date_gets_the_cycles_that_it_nearly_covers(days, has_year):
    dates = (np.datetime64("2024-01-01") + np.arange(days)).astype(str)
    names = channels(rows_of(Table(day=dates, y=np.linspace(0, 1, days))))
    assert "sin(day, week)" in names
    assert ("sin(day, year)" in names) == has_year
