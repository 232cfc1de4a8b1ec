import numpy as np
import pytest

from backprop import InvalidArgument, Layer
from backprop import v1 as pb
from backprop.cli.train import train
from backprop.keywords import FileOptions, NetworkOptions, TrainOptions
from backprop.options import check_names, read_options, training_spec
from backprop.specs import settings
from backprop.views import View


def test_every_proto_field_is_a_keyword_and_a_flag():
    training, reading = (set(kind.DESCRIPTOR.fields_by_name) for kind in (pb.TrainingSpec, pb.ReadOptions))
    assert set(NetworkOptions.__annotations__) == training - {
        "targets",
        "no_hidden",
        "drop",
        "weight",
        "unused",
        "spelled",
        "memory_rows",
    }
    assert set(FileOptions.__annotations__) == reading - {"targets", "missing_in"} | {"drop"}
    assert set(TrainOptions.__annotations__) <= {flag.name for flag in train.params}


@pytest.mark.parametrize("name", ["leaky_relu", "Leaky ReLU", " LEAKY-RELU ", "leakyrelu"])
def test_names_ignore_case_and_spacing(name):
    assert training_spec({"activation": name}).activation == pb.ACTIVATION_LEAKY_RELU


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("activation", "sigmod", "choose from linear, sigmoid"),
        ("dtype", "float16", "choose from float32, float64, bfloat16"),
        ("preset", "unspecified", "choose from auto"),
        ("epochs", 2.5, "epochs cannot be 2.5"),
        ("budget", "soon", "budget cannot be 'soon'"),
        ("seed", -1, "seed cannot be -1"),
        ("hidden", "64,32", "hidden cannot be"),
        ("batch_size", "all", "batch_size cannot be"),
    ],
)
def test_a_bad_value_names_its_field(option, value, words):
    with pytest.raises(InvalidArgument, match=words) as refusal:
        training_spec({option: value})
    assert refusal.value.field == option


def test_a_misspelt_option_is_offered_the_right_name():
    with pytest.raises(InvalidArgument, match="did you mean 'learning_rate'"):
        check_names(["learningrate"], TrainOptions)


def test_shorthand_values_are_expanded():
    options = {"hidden": [], "batch_size": "full", "steps": 1e5, "dtype": np.float64, "seed": np.int64(0)}
    expected = pb.TrainingSpec(no_hidden=True, batch_size=0, steps=100_000, dtype=pb.DTYPE_FLOAT64, seed=0)
    assert training_spec({**options, "epochs": None}) == expected
    assert read_options({"kinds": {0: "Category"}, "drop": "id"}).kinds == {
        "0": pb.COLUMN_KIND_CATEGORY,
        "id": pb.COLUMN_KIND_DROPPED,
    }


def test_layers_read_back_as_they_were_given():
    (layer,) = View(training_spec({"layers": [Layer([[1, 2]], None, "tanh")]})).layers
    assert (layer.weights.tolist(), layer.biases, layer.activation) == ([[1, 2]], None, "tanh")


def test_search_ranges_agree_as_flags_as_keywords_and_as_displayed():
    ranges = {"learning_rate": (1e-3, 1e-2), "hidden": [[64], [128, 64], []], "activation": ["relu", "tanh"]}
    spec = training_spec({"budget": "1h30m", "ranges": ranges})
    assert (spec.budget, spec.ranges[0].high, spec.ranges[1].choices[1].hidden) == (5400, 1e-2, [128, 64])
    typed = ["learning-rate=0.001..0.01", "hidden=64/128,64/none", "activation=relu,tanh"]
    for texts in (typed, settings(View(spec))["ranges"].splitlines()):
        words = ["f", "--model", "m", "--budget", "90m", *(f"--range={text}" for text in texts)]
        assert training_spec(train.make_context("train", words).params | {"drop": None}) == spec
