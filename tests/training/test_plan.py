"""A job resumes by its stored plan, whatever has happened to the heuristics that made it."""

import numpy as np
import pytest
from safetensors.numpy import load, save

from backprop import v1 as pb
from backpropd.model import Model
from backpropd.training import read_plan
from backpropd.training.holdout import order, splits
from backpropd.training.plan import file, forecast, hold_out
from tests.training.jobs import Table, mixed, run

QUICK = {"hidden": [8], "members": 2, "epochs": 3}


def customers():
    random = np.random.default_rng(0)
    customer = np.arange(100).repeat(4)
    x = random.normal(size=400)
    return Table(customer_id=customer, x=x, y=x + random.normal(size=100)[customer])


def sales():
    days = np.arange(200)
    dates = (np.datetime64("2020-01-01") + days).astype(str)
    return Table(date=dates, week=days // 7, y=days / 3 + days % 7 + 0.5)


def copies():
    return Table(**{name: np.tile(values, 2) for name, values in mixed(150).columns.items()})


def reviews():
    x = np.random.default_rng(0).normal(size=200)
    texts = [f"a plain review of visit number {row} to our shop" for row in range(200)]
    return Table(x=x, review=texts, y=x > 0)


def change_every_heuristic(monkeypatch):
    monkeypatch.setattr(order, "possible_timelines", lambda *_: [])
    monkeypatch.setattr(hold_out, "possible_entities", lambda *_: [])
    monkeypatch.setattr(hold_out, "exact_copies", lambda *_: None)
    monkeypatch.setattr(splits, "MAX_FOLDS", 2)
    monkeypatch.setattr(forecast, "_LATEST", forecast._TREND)
    monkeypatch.setattr(hold_out, "find_series", lambda *_: None)


@pytest.mark.parametrize("make", [customers, sales, copies, reviews])
def test_a_job_ends_the_same_though_the_heuristics_change_while_it_is_stopped(make, monkeypatch):
    table = make()
    options = QUICK | ({"patience": 2} if make is reviews else {})
    expected = table.fit(**options)
    trainer = table.trainer(**options)
    change_every_heuristic(monkeypatch)
    assert table.fit(**options).evaluation != expected.evaluation
    while not trainer.done:
        trainer = table.trainer(checkpoint=load(save(trainer.checkpoint())), **options)
        assert not trainer.started_again
        for _ in range(25):
            trainer.advance(0)
    outcome = trainer.finish()
    assert save(outcome.model.tensors()) == save(expected.model.tensors())
    assert outcome.evaluation == expected.evaluation
    assert outcome.findings == expected.findings


def test_a_checkpoint_keeps_its_stages_by_name():
    trainer = sales().trainer(**QUICK)
    while not trainer.progress().stage.startswith("forecaster"):
        trainer.advance(0)
    stages = {name.partition(".")[0] for name in trainer.checkpoint() if name.startswith("stage:")}
    assert {"stage:main/backtest0/seasons", "stage:main/backtest0/history0"} < stages
    assert read_plan(trainer.checkpoint()).forecast.time_proxies == ["week"]


@pytest.mark.parametrize("plan", ["missing", "of another format"])
def test_a_checkpoint_without_a_plan_to_follow_starts_again_and_is_still_a_model(plan, monkeypatch):
    table = mixed()
    trainer = table.trainer(**QUICK)
    while not trainer.progress().epoch:
        trainer.advance(0)
    checkpoint = trainer.checkpoint()
    if plan == "missing":
        checkpoint = {name: values for name, values in checkpoint.items() if not name.startswith("plan.")}
    else:
        monkeypatch.setattr(file, "FORMAT", file.FORMAT + 1)
    again = table.trainer(checkpoint=checkpoint, **QUICK)
    assert again.started_again
    assert again.progress().epoch == 0
    assert run(again).model.fingerprint() == table.fit(**QUICK).model.fingerprint()
    assert table.fit(source=Model.from_tensors(checkpoint), epochs=1).evaluation.row_count


@pytest.mark.parametrize(
    ("make", "options", "scored_on"),
    [
        (mixed, {}, pb.SCORED_ON_VALIDATION_ROWS),
        (mixed, {"validation_fraction": 0}, pb.SCORED_ON_TRAINING_ROWS),
        (mixed, {"validation": mixed(50, seed=1)}, pb.SCORED_ON_VALIDATION_TABLE),
        (customers, {}, pb.SCORED_ON_NEW_ENTITIES),
        (sales, {}, pb.SCORED_ON_LATER_ROWS),
    ],
)
def test_an_evaluation_says_by_an_enum_what_its_rows_are(make, options, scored_on):
    assert make().fit(**QUICK, **options).evaluation.scored_on == scored_on
