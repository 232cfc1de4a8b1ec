"""An exported model gives the server's answers: in onnxruntime, or on another server."""

import numpy as np
import onnx
import onnxruntime
import orjson
import pytest

import backprop
from tests.e2e.customers import INPUTS, columns, customers, train

# Other rows than training's: with towns that it never saw, and numbers and dates beyond its range.
TABLE = customers(400, seed=5)
TABLE.loc[:4, "charges"] = [-1e6, 1e6, 0, np.nan, 1e300]
TABLE.loc[5, ["contract", "joined"]] = ["Weekly", np.datetime64("1960-02-29")]
TARGETS = ["churn", "plan", "spend", ["churn", "late"], ["spend", "plan"]]


def session_of(version, folder):
    file = version.export(folder / "model.onnx")
    onnx.checker.check_model(file, full_check=True)
    return onnxruntime.InferenceSession(file)


def assert_matches(session, inputs, answer):
    names = [output.name for output in session.get_outputs()]
    found, about = dict(zip(names, session.run(None, inputs), strict=True)), session.get_modelmeta()
    assert about.custom_metadata_map["version"] == answer.version
    for target in answer.targets:
        suffix = f"_{target.name}" * (len(answer.targets) > 1)
        if not target.classes:
            scale = max(target.values.std(), 1e-2 * np.abs(target.values).max())
            np.testing.assert_allclose(found[f"prediction{suffix}"], target.values, rtol=0, atol=1e-5 * scale)
            continue
        assert orjson.loads(about.custom_metadata_map[f"classes{suffix}"]) == target.classes
        np.testing.assert_allclose(found[f"probabilities{suffix}"], target.probabilities, rtol=0, atol=1e-5)
        clear = np.diff(np.sort(target.probabilities))[:, -1] > 1e-4
        assert found[f"prediction{suffix}"][clear].tolist() == target.values[clear].tolist()


@pytest.mark.parametrize("target", TARGETS, ids=str)
@pytest.mark.parametrize("preset", ["auto", "plain", "textbook"])
def test_onnx_matches_the_server_with_categories_gaps_and_scaling(bp, tmp_path, preset, target):
    # Raw dates would saturate a textbook network, which then gives one answer to all.
    version = train(
        bp, "e-preset", target, preset=preset, drop=["joined", "charges", "tenure"] * (preset == "textbook")
    )
    session, table = session_of(version, tmp_path), TABLE if preset == "auto" else TABLE[5:]
    inputs = {column.name: columns(table)[column.name] for column in session.get_inputs()}
    answer = bp.predict(version, table)
    assert np.ptp(answer.values if answer.probabilities is None else answer.probabilities, axis=0).all()
    assert_matches(session, inputs, answer)
    assert all(
        len(output) == 0 for output in session.run(None, {name: rows[:0] for name, rows in inputs.items()})
    )


@pytest.mark.parametrize(
    "options",
    [
        {"activation": "tanh", "scaling": "standard", "bins": 0},
        {"activation": "leaky_relu", "dtype": "float64", "bins": 3},
        {"activation": "sigmoid", "output_activation": "sigmoid", "biases": False},
        {"output_activation": "linear", "hidden": [], "embedding": 0, "members": 2},
        {"target": "churn", "output_activation": "softmax", "drop": ["contract", "town", "paperless"]},
        {"target": "late", "output_activation": "tanh", "drop": ["tenure", "charges", "joined"]},
        {"preset": "textbook", "scaling": "robust"},
    ],
    ids=lambda options: " ".join(map(str, options.values())),
)
def test_onnx_matches_the_server_whatever_the_network(bp, tmp_path, options):
    version = train(bp, "e-option", **{"target": "plan"} | options)
    inputs = {name: values for name, values in columns(TABLE).items() if name not in options.get("drop", ())}
    assert_matches(session_of(version, tmp_path), inputs, bp.predict(version, TABLE))


def test_a_model_of_an_array_takes_that_array_with_its_unused_columns(bp, tmp_path):
    matrix = np.random.default_rng(0).normal(size=(100, 4)) * [1, 0, 1, 1]
    version = bp.train(matrix, matrix[:, 0] > matrix[:, 3], model="e-array", epochs=3).wait()
    assert_matches(session_of(version, tmp_path), {"input": matrix}, bp.predict(version, matrix))


def test_a_column_keeps_its_name_even_if_an_output_has_it(bp, tmp_path):
    names = dict(
        zip(INPUTS, ["prediction", "constant_6", "Größe (m²)", "input", "Unsqueeze_7", "a/b"], strict=True)
    )
    table = customers()[[*INPUTS, "spend"]].rename(columns=names)
    version = bp.train(table, "spend", model="e-names", epochs=1).wait()
    inputs = {names[name]: values for name, values in columns(customers()).items()}
    (found,) = session_of(version, tmp_path).run(["prediction_"], inputs)
    np.testing.assert_allclose(found, bp.predict(version, table).values, rtol=1e-6)


def test_a_native_file_gives_the_same_answers_on_another_server(bp, start_server, tmp_path):
    with start_server().client() as other:
        for preset in ("auto", "plain", "textbook"):
            version = train(bp, "e-native", "plan", preset=preset)
            file = version.export(tmp_path / "model.safetensors")
            copy = other.models.import_file(file, model="copy")
            assert (copy.fingerprint, copy.evaluation.metrics.accuracy) == (
                version.fingerprint,
                version.evaluation.metrics.accuracy,
            )
            here, there = bp.predict(version, TABLE), other.predict("copy", TABLE)
            assert there.values.tolist() == here.values.tolist()
            np.testing.assert_array_equal(there.probabilities, here.probabilities)

        whole = file.read_bytes()
        for damaged in (whole[:-1], whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:]):
            file.write_bytes(damaged)
            with pytest.raises(backprop.InvalidArgument, match="not a whole model file"):
                other.models.import_file(file, model="copy")
        assert other.models.get("copy").latest == 3
