import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backprop import v1 as pb
from backprop.errors import BackpropError, InvalidArgument, ResourceExhausted
from backprop.wire import encode_tensor
from backpropd.config.limits import Limits
from backpropd.model import Model
from backpropd.training import Trainer, resolve_spec
from tests.training.jobs import LIMITS, Table, gate, mixed

TABLE = mixed(60, size=np.linspace(0.5, 9, 60), stars=np.arange(60) % 5 * 2, ok=np.arange(60) % 2)


def layer(inputs, neurons):
    return pb.Layer(weights=encode_tensor(np.ones((inputs, neurons))), activation=pb.ACTIVATION_SIGMOID)


@pytest.mark.parametrize(
    ("targets", "task"),
    [
        (["y"], pb.TASK_MULTICLASS),
        (["OK"], pb.TASK_BINARY),
        (["stars"], pb.TASK_MULTICLASS),
        (["size"], pb.TASK_REGRESSION),
        (["size", "stars"], pb.TASK_REGRESSION),
    ],
)
def test_the_task_is_inferred_and_shown(targets, task):
    planned = TABLE.plan(targets=targets)
    assert planned.spec.task == task and planned.spec.targets == [name.lower() for name in targets]
    assert [found.code for found in planned.findings] == ["inferred_task"]


@pytest.mark.parametrize("preset", pb.Preset.values())
def test_a_preset_fills_in_everything_and_overrides_nothing(preset):
    given = {
        "hidden": [7, 5],
        "learning_rate": 0.3,
        "dropout": 0,
        "biases": False,
        "steps": 9,
        "task": pb.TASK_REGRESSION,
    }
    spec = TABLE.plan(preset=preset, targets=["stars"], **given).spec
    assert {name: getattr(spec, name) for name in given} == given
    unset = {field.name for field in spec.DESCRIPTOR.fields} - {field.name for field, _ in spec.ListFields()}
    optional = {
        "no_hidden",
        "layers",
        "epochs",
        "drop",
        "unused",
        "weight",
        "class_weight",
        "time_limit",
        "threads",
        "time",
        "series",
        "horizon",
        "linear_path",
        "group",
        "split",
        "folds",
        "spelled",
        "memory_rows",
        "text_embedding",
        "text_dropout",
        "text_rate",
        "budget",
        "trials",
        "ranges",
        "positive",
        "optimize",
    }
    assert unset | {"linear_path"} == optional
    assert spec.linear_path == (preset in (pb.PRESET_UNSPECIFIED, pb.PRESET_AUTO))
    assert resolve_spec(spec, TABLE.dataset, LIMITS).spec == spec


@pytest.mark.parametrize(
    ("inputs", "outputs", "hidden"), [(2, 1, 2), (3, 3, 5), (9, 1, 7), (6, 4, 6), (1, 5, 1)]
)
def test_textbook_estimates_the_hidden_size(inputs, outputs, hidden):
    columns = {f"x{i}": [0.1, 0.2] for i in range(inputs)} | {f"y{i}": [0.3, 0.4] for i in range(outputs)}
    assert Table(**columns).plan(preset=pb.PRESET_TEXTBOOK).spec.hidden == [hidden]


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"targets": []}, "targets"),
        ({"targets": ["sise"]}, "targets"),
        ({"targets": ["y", "colour"]}, "targets"),
        ({"hidden": [4, 0]}, "hidden"),
        ({"activation": 99}, "activation"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"dropout": 1}, "dropout"),
        ({"epochs": 3, "steps": 3}, "steps"),
        ({"task": pb.TASK_REGRESSION}, "task"),
        ({"task": pb.TASK_BINARY}, "task"),
        ({"weight": "a"}, "weight"),
        ({"drop": ["y"]}, "drop"),
        ({"activation": pb.ACTIVATION_SOFTMAX, "dropout": 0.1}, "dropout"),
        ({"patience": 3, "validation_fraction": 0}, "patience"),
        ({"loss": pb.LOSS_CROSS_ENTROPY, "output_activation": pb.ACTIVATION_TANH}, "loss"),
        ({"targets": ["size"], "class_weight": pb.CLASS_WEIGHT_BALANCED}, "class_weight"),
        ({"layers": [layer(2, 3)]}, "layers"),
        ({"layers": [layer(11, 4), layer(5, 3)]}, "layers[1].weights"),
        ({"validation": gate(0, 1, 1, 0)}, "validation_dataset"),
    ],
)
def test_a_bad_option_is_refused_by_name(options, field):
    with pytest.raises(InvalidArgument) as refusal:
        TABLE.plan(**options)
    assert refusal.value.field == field


def test_a_table_with_nothing_to_learn_is_refused():
    with pytest.raises(InvalidArgument, match="no rows"):
        resolve_spec(pb.TrainingSpec(targets=["y"]), pb.Dataset(), LIMITS)
    with pytest.raises(InvalidArgument, match=r"no column is left.*constant: 'x'"):
        Table(x=[1, 1], y=[0, 1]).plan()
    with pytest.raises(InvalidArgument, match="only one value"):
        Table(x=[0.5, 2], y=["a", "a"]).plan()


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({"hidden": [2**31 - 1] * 2}, "parameters"),
        ({"hidden": [20_000] * 2}, "parameters"),
        ({"hidden": [1] * 64}, "layers"),
        ({"steps": 10**17}, "epochs"),
        ({"limits": Limits(classes=2)}, "classes"),
    ],
)
def test_a_job_past_a_limit_is_refused(options, limit):
    with pytest.raises(ResourceExhausted, match=f"--max-{limit}"):
        TABLE.plan(**options)


def test_pixels_get_no_piecewise_linear_embedding():
    pixels = [
        pb.Column(name=str(i), kind=pb.COLUMN_KIND_NUMBER, distinct=256, maximum=255) for i in range(5000)
    ]
    planned = resolve_spec(
        pb.TrainingSpec(targets=["0"]), pb.Dataset(row_count=60_000, columns=pixels), LIMITS
    )
    assert planned.spec.bins == 0 and planned.useful_threads > 1 and TABLE.plan().useful_threads == 1
    assert 60_000 * 5000 * 4 < planned.memory_bytes < 60_000 * 5000 * 8


def values_of(field):
    if field.enum_type:
        return st.integers(0, len(field.enum_type.values))
    names = st.sampled_from([*TABLE.columns, "0", "-1", "", "é"])
    one = {
        field.TYPE_DOUBLE: st.floats(0, 1) | st.floats(),
        field.TYPE_BOOL: st.booleans(),
        field.TYPE_STRING: names,
        field.TYPE_INT32: st.integers(0, 5) | st.sampled_from([-1, 2**31 - 1]),
        field.TYPE_INT64: st.integers(0, 5) | st.sampled_from([-1, 2**63 - 1]),
        field.TYPE_UINT64: st.integers(0, 2**64 - 1),
        field.TYPE_MESSAGE: st.builds(layer, st.sampled_from([0, 1, 3, 10]), st.integers(0, 3)),
    }[field.type]
    return st.lists(one, max_size=2) if field.is_repeated else one


OPTIONS = st.sampled_from([f for f in pb.TrainingSpec.DESCRIPTOR.fields if f.name != "ranges"]).flatmap(
    lambda field: st.tuples(st.just(field.name), values_of(field))
)


@pytest.mark.filterwarnings("error")
def test_any_spec_is_refused_by_name_or_gives_a_usable_model():
    trained = []

    @settings(max_examples=400)
    @given(st.sampled_from(list(TABLE.columns)), st.lists(OPTIONS, max_size=6))
    def attempt(target, options):
        try:
            spec = TABLE.plan(**{"targets": [target], "steps": 4} | dict(options)).spec
            trainer = Trainer(spec, TABLE.frame, threads=1)
            trainer.advance(0.01)
            tensors = trainer.finish().model.tensors()
        except BackpropError as error:
            assert options and (error.field or isinstance(error, ResourceExhausted))
            trained.append(False)
            return
        assert all(np.isfinite(answer).all() for answer in TABLE.predict(Model.from_tensors(tensors)))
        trained.append(True)

    attempt()
    assert 0.2 < np.mean(trained) < 0.9


def test_memory_covers_the_float64_copy_that_a_forecast_makes():
    time = {"day": ["2024-01-05", "2024-03-09"] * 25}
    numbers = np.random.default_rng(0).normal(size=(21, 50))
    table = Table(**{f"x{index}": numbers[index] for index in range(20)}, **time, y=numbers[20])
    table.dataset.row_count = 1_000_000
    extra = table.plan().memory_bytes - table.plan(split=pb.SPLIT_RANDOM).memory_bytes
    assert extra >= 1_000_000 * 22 * 8
