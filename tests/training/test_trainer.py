import itertools

import numpy as np
import pytest
from safetensors.numpy import load, save

from backprop import v1 as pb
from backpropd.model import Model
from tests.training.jobs import Table, codes, gate, mixed, run

UNSMOOTHED = {
    "averaging": 0,
    "sparsity": 0,
    "learning_rate": 0.004,
    "init": pb.INIT_HE,
    "embedding": 4,
    "dropout": 0.1,
}
RECIPES = {
    "auto": {"epochs": 6},
    "patience": {"epochs": 200, "patience": 5, "learning_rate": 0.05, "members": 2},
    "adam": {
        "preset": pb.PRESET_PLAIN,
        "epochs": 4,
        "dropout": 0.2,
        "schedule": pb.SCHEDULE_COSINE,
        "warmup": 0.2,
    },
    "textbook": {"preset": pb.PRESET_TEXTBOOK, "steps": 333},
    "clipped": {
        "optimizer": pb.OPTIMIZER_NESTEROV,
        "clip_norm": 0.1,
        "steps": 17,
        "schedule": pb.SCHEDULE_STEP,
    },
}


@pytest.mark.parametrize("options", RECIPES.values(), ids=RECIPES)
def test_a_job_that_is_stopped_again_and_again_ends_the_same(options):
    table = mixed(120)
    unbroken = table.trainer(**options)
    expected = run(unbroken)
    trainer, epochs = table.trainer(**options), []
    while not trainer.done:
        for _ in range(11):
            epochs += trainer.advance(0)  # one step
        trainer = table.trainer(checkpoint=load(save(trainer.checkpoint())), **options)
    outcome = trainer.finish()
    assert epochs == unbroken.epochs() == trainer.epochs()
    assert [epoch.epoch for epoch in epochs] == list(range(1, trainer.progress().epoch + 1))
    assert save(outcome.model.tensors()) == save(expected.model.tensors())
    assert (outcome.evaluation, outcome.findings) == (expected.evaluation, expected.findings)


def test_a_lazily_updated_table_resumes_exactly():
    table = Table(category=[f"c{row % 1500}" for row in range(4500)], y=np.arange(4500) % 3 + 0.5)
    options = {"preset": pb.PRESET_PLAIN, "hidden": [4], "epochs": 2}
    first = table.trainer(**options)
    first.advance(0)
    resumed = table.fit(checkpoint=first.checkpoint(), **options)
    assert resumed.model.fingerprint() == table.fit(**options).model.fingerprint()


def test_a_large_ensemble_of_classifiers_outlasts_its_members_overconfidence():
    a, b = np.random.default_rng(0).normal(size=(2, 2000))
    table, later = Table(a=a, b=b, y=np.sin(3 * a) * b > 0), []
    for seed in range(4):
        trainer = table.trainer(
            hidden=[32, 32], members=2, validation_fraction=0.5, epochs=100, seed=seed, **UNSMOOTHED
        )
        run(trainer)
        lowest = min(trainer.epochs(), key=lambda epoch: epoch.validation_loss)
        later.append(trainer.progress().best_epoch - lowest.epoch)
    assert min(later) >= 0 and max(later) > 5


def test_the_seed_decides_the_model_and_an_ensembles_threads_do_not():
    table = mixed()
    one, two, other = (
        table.fit(epochs=3, seed=seed, on_threads=n).model for seed, n in [(1, 1), (1, 2), (2, 1)]
    )
    assert one.fingerprint() == two.fingerprint() != other.fingerprint()


@pytest.mark.parametrize(
    ("hidden", "dtype"),
    [([200, 77], pb.DTYPE_FLOAT32), ([1100, 600], pb.DTYPE_FLOAT32), ([1100, 600], pb.DTYPE_FLOAT64)],
    ids=["tiles", "packed", "blas"],
)
def test_a_lone_networks_threads_change_no_bit_even_in_mid_job(hidden, dtype):
    random = np.random.default_rng(0)
    table = Table(y=random.normal(size=700), **{f"x{i}": random.normal(size=700) for i in range(30)})
    options = {"preset": pb.PRESET_PLAIN, "hidden": hidden, "batch_size": 130, "epochs": 2, "dtype": dtype}
    varied, threads = table.trainer(**options), itertools.cycle([3, 1, 2])
    while not varied.done:
        varied.use_threads(next(threads))
        varied.advance(0)
    assert varied.finish().model.fingerprint() == table.fit(**options).model.fingerprint()


def test_progress_follows_the_epochs():
    trainer = gate(0, 1, 1, 1).trainer(preset=pb.PRESET_TEXTBOOK, steps=40_001)
    assert (trainer.progress().epoch, trainer.progress().epochs, trainer.progress().fraction) == (
        0,
        10_001,
        0,
    )
    epochs, progress = trainer.advance(60), trainer.progress()
    assert len(epochs) == progress.epoch == 10_001 and progress.fraction == 1 and progress.rows_per_second > 0
    assert epochs[-1].train_loss == progress.train_loss < epochs[0].train_loss
    assert (progress.metric_name, progress.metric, progress.HasField("validation_loss")) == (
        "accuracy",
        1,
        False,
    )


@pytest.mark.parametrize(("cut", "name"), [(1.5, "roc_auc"), (-1.5, "roc_auc"), (0, "accuracy")])
def test_a_rare_class_is_followed_by_its_ranking(cut, name):
    def table(seed):
        random = np.random.default_rng(seed)
        x = random.normal(size=1000)
        return Table(x=x, y=np.where(x + random.normal(0, 0.7, 1000) > cut, "yes", "no"))

    trainer = table(0).trainer(validation=table(1), epochs=5)
    outcome = run(trainer)
    progress = trainer.progress()
    best = trainer.epochs()[progress.best_epoch - 1]
    assert progress.metric_name == name
    assert best.metric == pytest.approx(getattr(outcome.evaluation.metrics, name), abs=0.003)


def test_the_time_limit_counts_across_restarts_and_is_reported():
    table, options = mixed(), {"epochs": 1_000_000, "time_limit": 50}
    first = table.trainer(**options)
    while first.progress().epoch < 2:
        first.advance(0)
    resumed = table.trainer(checkpoint=first.checkpoint() | {"state.seconds": np.array([49.99])}, **options)
    assert not resumed.done
    assert "time_limit" in codes(run(resumed).findings) and resumed.progress().epoch < 100_000


def test_a_checkpoint_is_a_model():
    table = mixed()
    trainer = table.trainer(epochs=3)
    outcome = run(trainer)
    assert Model.from_tensors(trainer.checkpoint()).fingerprint() == outcome.model.fingerprint()
