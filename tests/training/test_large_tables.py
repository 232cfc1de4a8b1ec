"""Tables that are too large for a job's memory, which are read in blocks beside a sample."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.config.limits import Limits
from backpropd.evaluation.row_record import RowKeys, RowRecord, joined
from backpropd.model.decisions import Decisions
from backpropd.tables.frame import Frame
from backpropd.tables.mapped import mapped_array, read_rows
from backpropd.training import Search, Trainer, resolve_spec
from backpropd.training.feed import Feed
from backpropd.training.pipeline import fit_plans
from backpropd.training.plan.table import planned_table
from backpropd.training.rest import block_count, block_of
from tests.training.jobs import LIMITS, Table, codes, run

ROWS = 12_000
ROOM = 3000
DAY = 86_400
QUICK = {"members": 1, "hidden": [16], "epochs": 3, "batch_size": 64, "refit": False}


def normal(seed=0, rows=ROWS):
    return np.random.default_rng(seed).normal(size=rows)


def dates(days):
    return (np.datetime64("2020-01-01") + np.asarray(days)).astype(str)


def spec_of(table, room=ROOM, source=None, validation=None, **options):
    spec = pb.TrainingSpec(targets=["y"], **(options if source else QUICK | options))
    dataset = validation and validation.dataset
    return resolve_spec(spec, table.dataset, LIMITS, source=source, validation=dataset, memory_rows=room).spec


def train(table, room=ROOM, source=None, **options):
    return run(Trainer(spec_of(table, room, source, **options), table.frame, threads=1, source=source))


def learnt_and_held_out(table, **options):
    """The table's rows that the job's model learns from and is scored on. Column `x` must tell them apart."""
    spec = spec_of(table, **options)
    examples, plan = planned_table(spec, table.frame, None, None, None)
    setup = plan.setup(plan.candidates[0], spec, examples)
    [fit] = fit_plans(setup, None, {})
    x = table.frame.values("x")
    order = np.argsort(x)
    others = [order[x[order].searchsorted(block.frame.values("x"))] for block in fit.rest_of(setup.examples)]
    return np.concatenate([plan.sample.rows[fit.split.training], *others]), plan.sample.rows[
        fit.split.held_out
    ]


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(1, 20_000), st.integers(100, 30_000))
def test_blocks_hold_each_row_once(table_rows, block_rows):
    blocks = [block_of(n, block_rows, table_rows, 1) for n in range(block_count(block_rows, table_rows))]
    assert np.array_equal(np.sort(np.concatenate(blocks)), np.arange(table_rows))
    assert max(map(len, blocks)) <= block_rows + max(8, block_rows // 1024)


def test_rows_are_read_from_anywhere_in_a_mapped_file(tmp_path):
    numbers = np.arange(5_000_000.0).reshape(-1, 5)
    (tmp_path / "table").write_bytes(bytes(24) + numbers.tobytes())
    mapped = mapped_array(tmp_path / "table", np.float64, numbers.shape, 24)
    (tmp_path / "table").unlink()
    frame = Frame([], mapped, np.zeros((len(numbers), 0), np.int32))
    for rows in ([], [0], [len(numbers) - 1], np.arange(3, len(numbers), 9973), np.arange(400_000, 900_000)):
        assert np.array_equal(read_rows(frame, np.array(rows, np.int64)).numbers, numbers[rows])


def test_the_limit_decides_how_many_rows_a_job_holds():
    table = Table(x=normal(), y=normal(1))
    table.dataset.row_count = 10**9
    table.dataset.size_bytes = 16 * 10**9
    small, large = (table.plan(limits=Limits(job_memory_bytes=limit)) for limit in (400 * 2**20, 2**33))
    assert 0 < small.spec.memory_rows < large.spec.memory_rows
    assert 0.99 * 400 * 2**20 < small.memory_bytes <= 400 * 2**20
    assert large.memory_bytes < 2**30  # more would gain nothing, and other jobs can use it
    assert table.plan(limits=Limits(job_memory_bytes=2**40), memory_rows=5000).spec.memory_rows == 0
    for whole_table in ({"order": pb.ORDER_GIVEN}, {"batch_size": 0}):
        assert table.plan(limits=Limits(job_memory_bytes=2**33), **whole_table).memory_bytes > 2**33


def test_an_epoch_takes_each_usable_row_once(monkeypatch):
    y = normal(1)
    y[::7] = np.nan
    table = Table(x=np.arange(ROWS) % 1000 + normal() / 100, weight=np.arange(ROWS) % 5, y=y)
    turns = {}
    block_for = Feed.block_for

    def recording(feed, turn):
        block = block_for(feed, turn)
        turns[turn] = block.targets.values[block.rows, 0]
        return block

    monkeypatch.setattr(Feed, "block_for", recording)
    train(table, weight="weight", epochs=2, validation_fraction=0, scaling=pb.SCALING_RAW, linear_path=False)
    usable = y[~np.isnan(y) & (np.arange(ROWS) % 5 > 0)].astype(np.float32)
    assert np.array_equal(np.sort(np.concatenate(list(turns.values()))), np.sort(usable.repeat(2)))
    first, second = np.split(np.array([turn.block for turn in turns]), 2)
    assert len(first) > 10 and first.tolist() != second.tolist()


def test_a_table_sorted_by_its_target_is_learnt_as_well_as_in_memory():
    def table(seed):
        a, b = normal(seed), normal(seed + 1)
        y = np.digitize(a * b + a + normal(seed + 2) / 3, [-0.5, 0.5])
        order = np.argsort(y, kind="stable")
        return Table(a=a[order], b=b[order], y=np.array(["low", "mid", "top"])[y[order]])

    old, new = table(0), table(3)
    whole, in_blocks = train(old, room=0), train(old)
    accuracies = [np.mean(new.labels(each.model) == new.columns["y"]) for each in (whole, in_blocks)]
    assert accuracies[1] > accuracies[0] - 0.01 > 0.7
    assert in_blocks.evaluation.metrics.accuracy == pytest.approx(accuracies[1], abs=0.06)
    assert "larger_than_memory" in codes(in_blocks.findings)
    assert "larger_than_memory" not in codes(whole.findings)


@pytest.mark.parametrize("dated", [False, True])
def test_a_resumed_job_ends_with_the_same_bits(dated):
    columns = {"day": dates(np.arange(ROWS) // 20), "category": np.arange(ROWS) % 20} if dated else {}
    table = Table(x=normal(), **columns, y=np.exp(normal() + normal(1) / 3))
    spec = spec_of(table, 3 * ROOM, members=2, epochs=2, refit=not dated)
    expected = run(Trainer(spec, table.frame, threads=1))
    trainer = Trainer(spec, table.frame, threads=2)
    resumes = 0
    while not trainer.done:
        for _ in range(37):  # single steps, which end inside a block
            trainer.advance(0)
        if not trainer.done:
            trainer = Trainer(spec, table.frame, threads=2, checkpoint=trainer.checkpoint())
            resumes += 1
        stage = trainer.progress().stage
        while resumes > 1 and not trainer.done and trainer.progress().stage == stage:
            trainer.advance(1)
    assert resumes >= 2
    assert trainer.finish().model.fingerprint() == expected.model.fingerprint()


def test_no_row_of_a_held_out_entity_is_learnt_from():
    entities = np.random.default_rng(0).integers(2000, size=ROWS).astype(float)
    entities[::10] = np.nan
    table = Table(x=normal(), customer=entities, y=normal(1))
    learnt, held_out = learnt_and_held_out(table, group="customer")
    is_apart = np.isin(entities, entities[held_out])
    is_apart[held_out] = True
    assert np.array_equal(np.sort(learnt), np.flatnonzero(~is_apart))


def test_no_copy_of_a_held_out_row_is_learnt_from():
    originals = np.random.default_rng(0).permutation(ROWS) // 3
    table = Table(x=normal()[originals], z=normal(2)[originals], y=normal(1)[originals])
    learnt, held_out = learnt_and_held_out(table)
    assert not np.isin(originals[learnt], originals[held_out]).any()
    assert len(np.union1d(originals[learnt], originals[held_out])) == ROWS // 3


def test_no_row_of_the_held_out_period_is_learnt_from():
    years = 2020 + np.arange(ROWS) * 3 // ROWS
    learnt, held_out = learnt_and_held_out(Table(x=normal(), year=years, y=normal(1)), time="year")
    assert set(years[held_out]) == {2022}
    assert np.array_equal(np.sort(learnt), np.flatnonzero(years < 2022))


def test_what_the_sample_would_miss_is_still_known():
    labels = np.where(normal() > 0, "yes", "no").astype(object)
    labels[5001] = "rare"
    x = normal(1)
    x[7003] = 50
    shops = np.random.default_rng(0).permutation(ROWS) // 3
    table = Table(x=x, category=[f"shop {shop}" for shop in shops], y=labels)
    model = train(table, text_embedding=0, validation_fraction=0).model
    assert list(model.signature.targets[0].levels) == ["no", "rare", "yes"]
    assert model.main.network.category_rows == ROWS // 3
    assert model.main.encoding.features.knots.max() >= 50
    assert model.extras["profile.ranges"].max() == 50
    assert Decisions(model).needed_profile()


def test_no_bound_cuts_off_a_target_beyond_the_sample():
    y = np.random.default_rng(0).random(ROWS)
    y[[4001, 9002]] = -3, 7
    assert train(Table(x=normal(), y=y)).model.head.bounds(0) == (-np.inf, np.inf)


def test_a_mistyped_date_is_named_by_its_row_in_the_table():
    days = np.arange(ROWS) // 20
    days[7000] = 60_000
    outcome = train(Table(x=normal(), day=dates(days), y=np.where(normal() > 0, "yes", "no")), epochs=1)
    [stray] = [each for each in outcome.findings if each.code == "stray_date"]
    assert "row 7,001" in stray.message


def test_series_are_forecast_from_their_latest_rows():
    shops, days = np.divmod(np.arange(ROWS), 600)
    levels = 100 + normal().reshape(20, 600).cumsum(axis=1)
    table = Table(category=shops, day=dates(days), y=levels.ravel())
    outcome = train(table, 2 * ROOM, horizon="7")
    [forecast] = [each for each in outcome.findings if each.code == "forecast"]
    assert "20 series" in forecast.message
    [answers] = Table(category=np.arange(20), day=dates([600] * 20)).predict(outcome.model)
    assert np.sqrt(np.mean((answers - levels[:, -1]) ** 2)) < levels[:, -1].std() / 5


def test_named_series_whose_periods_do_not_fit_are_refused():
    days, shops = np.divmod(np.arange(ROWS), 1000)
    with pytest.raises(InvalidArgument, match="that fit in the job's memory"):
        train(Table(category=shops, day=dates(days), y=normal()), series=["category"], text_embedding=0)


def test_a_retrain_knows_every_row_that_was_learnt_from_and_is_scored_on_others():
    x, y = normal(0, 2 * ROWS), normal(0, 2 * ROWS) + normal(1, 2 * ROWS)
    words = np.array([f"item {n} of the {n % 7} best kinds here" for n in range(2 * ROWS)])
    old = Table(x=x[:ROWS], words=words[:ROWS], y=y[:ROWS])
    source = train(old, validation_fraction=0, epochs=1).model
    batch = old.batch(source)
    hashes = RowKeys(source.signature)
    assert (
        RowRecord(source.extras)
        .holds(joined(hashes.of_inputs(batch.inputs), hashes.of_targets(batch.targets)))
        .all()
    )

    both = Table(x=x, words=words, y=y)
    spec = spec_of(both, source=source, epochs=1, refit=False, batch_size=64)
    plan = planned_table(spec, both.frame, None, source, None)[1]
    assert plan.sample.rows[plan.candidates[0].folds[0].held_out].min() >= ROWS
    assert run(Trainer(spec, both.frame, threads=1, source=source)).evaluation.metrics.r2 > 0.3


def test_a_large_validation_table_is_sampled():
    table, validation = (Table(x=normal(seed), y=normal(seed) + normal(9) / 10) for seed in (0, 1))
    spec = spec_of(table, validation=validation)
    outcome = run(Trainer(spec, table.frame, threads=1, validation=validation.frame))
    assert ROOM / 2 < outcome.evaluation.row_count <= ROOM + 8
    assert outcome.evaluation.metrics.r2 > 0.9
    assert codes(outcome.findings).count("larger_than_memory") == 2


def test_trials_of_a_search_read_the_table_in_blocks():
    table = Table(x=normal(), y=normal() + normal(1) / 10)
    job = pb.Job(
        spec=spec_of(table, trials=2), requested_spec=pb.TrainingSpec(targets=["y"], trials=2, **QUICK)
    )
    search = Search(job, table.dataset, table.frame, LIMITS)
    bracket = search.bracket(0, [], None)
    while not bracket.done:
        bracket.advance(1)
    progress = bracket.progress()
    assert progress.rows_per_second * progress.seconds > 0.9 * QUICK["epochs"] * ROWS
    outcome, _ = search.finish([bracket.finish().tensors], 1)
    assert outcome.model.spec.memory_rows == ROOM
    assert outcome.evaluation.metrics.r2 > 0.9
