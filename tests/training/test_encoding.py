import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save

from backprop import v1 as pb
from backpropd.model.heads.labels import label
from backpropd.model.inputs.encoding import Encoding
from backpropd.model.inputs.knots import choose_knots
from backpropd.model.training_data.chunks import read_column
from backpropd.model.training_data.rows import TrainingRows
from backpropd.tables.frame import MISSING, Frame
from backpropd.training.pipeline import job_stages
from backpropd.training.plan.table import planned_table
from backpropd.training.stage import Stage
from tests.training.jobs import Table

STANDARD = pb.TrainingSpec(scaling=pb.SCALING_STANDARD)


def numbers(values):
    fields = [pb.Field(name=str(i), kind=pb.COLUMN_KIND_NUMBER) for i in range(values.shape[1])]
    return Frame(fields, values, np.zeros((len(values), 0), np.int32))


@given(st.integers(0, 99), st.sampled_from([10, 3000]), st.sampled_from([0, 1e12]))
def test_scaling_is_learnt_from_weighted_rows_over_many_chunks(seed, rows, offset):
    random = np.random.default_rng(seed)
    values = random.normal(offset, 3, (rows, 100))
    weights = random.integers(0, 3, rows)
    weights[:3] = 1
    values[0, :50] = np.nan
    frame = numbers(values)
    rows = TrainingRows(STANDARD, pb.Signature(inputs=frame.fields), frame, [], weights)
    encoding = Encoding.learn(rows)[0].features._asdict()
    repeated = values.repeat(weights, axis=0) - offset
    assert encoding["center"] - offset == pytest.approx(
        np.nanmean(repeated, axis=0), abs=0.01 if offset else 1e-12
    )
    assert 1 / encoding["scale"] == pytest.approx(np.nanstd(repeated, axis=0), rel=1e-3)
    assert encoding["flagged"].tolist() == list(range(50))


@pytest.mark.parametrize("refit", [True, False])
def test_held_out_rows_do_not_reach_the_encoding_of_the_model_that_is_scored_on_them(refit):
    random = np.random.default_rng(0)
    x = random.normal(size=200)
    y = random.normal(size=200)
    shop = [f"shop {row % 100}" for row in range(200)]

    def fold_models(x, y):
        table = Table(x=x, category=shop, y=y)
        spec = table.plan(refit=refit, epochs=1).spec
        examples, plan = planned_table(spec, table.frame, None, None, None)
        return Stage(next(job_stages(plan, spec, examples, None)), None).result().fold_models

    for fold, (model, rows) in enumerate(fold_models(x, y)):
        other_x = x.copy()
        other_x[rows] += 1000
        other_y = y.copy()
        other_y[rows] *= -50
        other = fold_models(other_x, other_y)[fold].model
        assert save(other.predictor.tensors()) == save(model.predictor.tensors())
    assert fold == (4 if refit else 0)


def test_knots_go_round_a_threshold_and_are_not_spent_on_one_common_value():
    values = np.r_[np.zeros(9000), 1:1001]
    knots = np.unique(choose_knots(values, np.ones(10_000), 1.0 * (values > 333)[:, None], bins=16))
    assert {333, 334} <= set(knots) and 16 <= len(knots) <= 19 and np.diff(knots).max() < 75


def test_a_mapped_table_reads_as_one_in_memory(tmp_path):
    values = np.random.default_rng(0).random((100_000, 100), np.float32)
    np.save(tmp_path / "table.npy", values)
    frame = numbers(np.load(tmp_path / "table.npy", mmap_mode="r"))
    np.testing.assert_array_equal(read_column(frame, frame.fields[7]), values[:, 7])


def test_labels_are_sorted_and_keep_their_spelling():
    field = pb.Field(kind=pb.COLUMN_KIND_NUMBER, spellings=["+1"])
    values = np.array([10, 1, np.nan, -1, np.float32(0.1), 99])
    labelled, indexes = label(field, values, np.array([0, 1, 3, 4]))
    assert labelled.levels == ["-1", "0.1", "+1", "10"] and indexes.tolist() == [3, 2, MISSING, 0, 1, MISSING]


@pytest.mark.parametrize("preset", [pb.PRESET_AUTO, pb.PRESET_PLAIN])
def test_the_weekday_and_the_hour_of_a_date_are_learnt(preset):
    def table(first_day):
        hours = np.random.default_rng(first_day).integers(0, 24 * 200, 2000) + 24 * first_day
        busy = np.is_busday((hours // 24).astype("M8[D]")) & (abs(hours % 24 - 13) < 5)
        return Table(when=np.datetime_as_string(hours.astype("M8[h]"), "s"), y=np.where(busy, "open", "shut"))

    later = table(20_100)
    assert np.mean(later.labels(table(20_000).fit(preset=preset).model) == later.columns["y"]) > 0.95


def test_a_target_of_noise_adds_no_knots():
    noise = np.random.default_rng(0).normal(size=(1000, 1))
    assert len(choose_knots(np.arange(1000.0), np.ones(1000), noise, bins=16)) == 17


@pytest.mark.parametrize(("outside", "gains_knots"), [(2, False), (3, True)])
def test_a_warm_start_adds_knots_only_for_three_rows_beyond_the_range(outside, gains_knots):
    x = np.linspace(0, 1, 50)
    source = Table(x=x, y=x).fit(epochs=1, members=1).model
    more = np.r_[x, 2 + np.arange(outside)]
    model = Table(x=more, y=more).fit(source=source, epochs=1, validation_fraction=0).model
    assert (model.main.encoding.features.knots.max() > 1) == gains_knots
