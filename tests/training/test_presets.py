"""The `auto` preset and the scheduler's estimate follow a table's shape as docs/training.md says."""

import pytest

from backprop import v1 as pb
from backpropd.model.encoders.estimates import InputCounts
from backpropd.training.spec import presets
from backpropd.training.spec.resolve import complete
from backpropd.training.spec.resources import useful_threads
from tests.training.jobs import LIMITS


def auto(rows, numbers, task=pb.TASK_REGRESSION, texts=0, **options):
    spec = pb.TrainingSpec(preset=pb.PRESET_AUTO, task=task, **options)
    classes = {pb.TASK_REGRESSION: 0, pb.TASK_BINARY: 2, pb.TASK_MULTICLASS: 3}[task]
    shape = presets.Shape(rows, InputCounts(numbers=numbers, texts=texts), targets=1, classes=classes)
    return spec, complete(spec, shape, LIMITS, None)


@pytest.mark.parametrize(
    ("rows", "numbers", "expected"),
    [
        (39, 5, {"epochs": 400, "bins": 0, "embedding": 4, "validation_fraction": 0}),
        (40, 5, {"members": 6, "hidden": [64, 64], "epochs": 60, "bins": 32, "sparsity": 0.01}),
        (2_000, 16, {"members": 4, "hidden": [128, 64], "epochs": 40, "embedding": 8}),
        (9_999, 17, {"embedding": 4, "sparsity": 0.03, "validation_fraction": 0.2}),
        (10_000, 65, {"hidden": [64, 64], "validation_fraction": 0.1, "refit": True}),
        (10_000, 5, {"hidden": [96, 64], "epochs": 24, "sparsity": 0.01}),
        (100_000, 512, {"epochs": 12, "bins": 32, "refit": False}),
        (4_000_000, 5, {"epochs": 4, "validation_fraction": 0.0025, "sparsity": 0.0005}),
        (9_999, 513, {"members": 4, "hidden": [256, 128], "bins": 0, "learning_rate": 0.002}),
        (10_000, 513, {"members": 2, "epochs": 27, "dropout": 0.1}),
    ],
)
def test_auto_follows_the_tables_shape(rows, numbers, expected):
    spec, _ = auto(rows, numbers)
    assert {name: getattr(spec, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"task": pb.TASK_REGRESSION}, (0.01, 0, 0.15, 0.4)),
        ({"task": pb.TASK_BINARY}, (0.012, 0.15, 0.15, 0.5)),
        ({"task": pb.TASK_BINARY, "output_activation": pb.ACTIVATION_SOFTMAX}, (0.012, 0.15, 0.15, 0.5)),
        ({"task": pb.TASK_MULTICLASS}, (0.012, 0.15, 0.3, 0.5)),
    ],
)
def test_each_head_has_its_own_rates_and_dropouts(options, expected):
    spec, _ = auto(1000, 5, texts=1, **options)
    assert (spec.learning_rate, spec.dropout, spec.text_rate, spec.text_dropout) == expected


@pytest.mark.parametrize(("rows", "epochs", "threads"), [(100, 10_000, 1), (5_000, 1, 1), (5_000, 40, 4)])
def test_only_long_jobs_of_long_epochs_get_more_threads(rows, epochs, threads):
    spec, network = auto(rows, 5, epochs=epochs)
    assert useful_threads(spec, rows, network) == threads
