import itertools

import numpy as np
import pytest
from safetensors.numpy import load, save

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.model import Model
from backpropd.nn.fast import packed
from backpropd.nn.fast.words import HAS_BFLOAT16
from backpropd.training import LiveNetwork
from backpropd.training.spec import presets
from tests.training.jobs import LIMITS, Table, mixed

TABLE = mixed(600)
WIDE = {"hidden": [150, 70], "batch_size": 100, "epochs": 5, "members": 1, "refit": False}
BFLOAT16 = WIDE | {"dtype": pb.DTYPE_BFLOAT16}


@pytest.fixture(scope="module")
def outcome():
    return TABLE.fit(**BFLOAT16)


def test_it_learns_as_float32_does_and_stores_float32(outcome):
    exact = TABLE.fit(**WIDE)
    stored = Model.from_tensors(load(save(outcome.model.tensors())))
    assert (outcome.model.fingerprint() != exact.model.fingerprint()) == HAS_BFLOAT16
    assert outcome.evaluation.metrics.log_loss == pytest.approx(exact.evaluation.metrics.log_loss, rel=0.05)
    assert (stored.spec.dtype, stored.main.members.dtype) == (pb.DTYPE_BFLOAT16, np.float32)
    assert (stored.main.members.view(np.uint32) & 0xFFFF).any()
    np.testing.assert_array_equal(TABLE.predict(stored), TABLE.predict(outcome.model))


def test_neither_stops_nor_threads_change_a_bit(outcome):
    trainer = TABLE.trainer(**BFLOAT16)
    threads = itertools.cycle([3, 1, 2])
    while not trainer.done:
        for _ in range(4):
            trainer.use_threads(next(threads))
            trainer.advance(0)  # one step
        trainer = TABLE.trainer(checkpoint=load(save(trainer.checkpoint())), **BFLOAT16)
    assert save(trainer.finish().model.tensors()) == save(outcome.model.tensors())


def test_a_processor_without_it_trains_in_float32_also_from_a_checkpoint(outcome, monkeypatch):
    begun = TABLE.trainer(**BFLOAT16)
    for _ in range(8):
        begun.advance(0)
    monkeypatch.setattr(packed, "HAS_BFLOAT16", False)
    assert TABLE.fit(**BFLOAT16).model.fingerprint() == TABLE.fit(**WIDE).model.fingerprint()
    moved = TABLE.fit(checkpoint=begun.checkpoint(), **BFLOAT16)
    assert moved.evaluation.metrics.log_loss == pytest.approx(outcome.evaluation.metrics.log_loss, rel=0.05)


def test_a_warm_start_may_change_between_it_and_float32(outcome):
    assert TABLE.plan(source=outcome.model).spec.dtype == pb.DTYPE_BFLOAT16
    options = {"epochs": 1, "batch_size": 100, "refit": False}
    exact = TABLE.fit(source=outcome.model, dtype=pb.DTYPE_FLOAT32, **options).model
    same, rounded = (
        TABLE.fit(source=exact, **options, **more).model for more in ({}, {"dtype": pb.DTYPE_BFLOAT16})
    )
    assert (same.spec.dtype, rounded.spec.dtype) == (pb.DTYPE_FLOAT32, pb.DTYPE_BFLOAT16)
    assert (same.fingerprint() != rounded.fingerprint()) == HAS_BFLOAT16
    with pytest.raises(InvalidArgument, match="dtype cannot change"):
        TABLE.plan(source=outcome.model, dtype=pb.DTYPE_FLOAT64)


def test_a_live_network_refuses_it_but_goes_on_from_such_a_model(outcome):
    with pytest.raises(InvalidArgument, match="bfloat16 is for jobs"):
        LiveNetwork(pb.StartLearning(inputs=1, outputs=1, spec={"dtype": pb.DTYPE_BFLOAT16}), None, LIMITS)
    assert LiveNetwork(pb.StartLearning(), outcome.model, LIMITS).model().spec.dtype == pb.DTYPE_FLOAT32


@pytest.mark.parametrize("pays", [False, True])
def test_auto_takes_it_only_to_classify_wide_tables_where_it_pays(pays, monkeypatch):
    monkeypatch.setattr(presets, "BFLOAT16_PAYS", pays)
    pixels = dict(zip(map(str, range(513)), np.random.default_rng(0).random((513, 50)), strict=True))
    wide = Table(**pixels, y=np.arange(50) % 2)
    assert wide.plan().spec.dtype == (pb.DTYPE_BFLOAT16 if pays else pb.DTYPE_FLOAT32)
    others = [{"task": pb.TASK_REGRESSION}, {"preset": pb.PRESET_PLAIN}, {"dtype": pb.DTYPE_FLOAT32}]
    plans = [TABLE.plan(), *(wide.plan(**options) for options in others)]
    assert {plan.spec.dtype for plan in plans} == {pb.DTYPE_FLOAT32}
