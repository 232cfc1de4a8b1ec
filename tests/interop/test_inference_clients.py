"""Unmodified clients of the Open Inference Protocol get the SDK's answers.

Each script in clients/ reads the addresses, a token and each model's inputs as JSON, and prints what it got
in each way that its library has.
"""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from backpropd.core.access import Role, add_token
from tests.e2e.customers import columns, customers, train, train_on_array
from tests.harness import Server, clean_environment
from tests.interop.environments import environment


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The clients' task, and the SDK's answers."""
    folder = tmp_path_factory.mktemp("served")
    table = customers(50, seed=1)
    trainer, caller = (add_token(folder / "tokens", role, "") for role in (Role.TRAIN, Role.PREDICT))
    with (
        Server(folder, workers=1, tokens_file=folder / "tokens") as server,
        server.client(token=trainer) as bp,
    ):
        for target in ("churn", "spend"):
            train(bp, target, target)
        matrix = train_on_array(bp, "array")
        rows = {"array": matrix, "churn": table, "spend@1": table}
        inputs = {
            "array": {"input-0": matrix},
            "churn": columns(table),
            "spend@1": {name: values[:, None] for name, values in columns(table).items()},
        }
        models = {
            model: {name: (array.dtype.str, array.tolist()) for name, array in tensors.items()}
            for model, tensors in inputs.items()
        }
        addresses = {"grpc": server.address, "http": server.http_url.partition("://")[2]}
        yield (
            addresses | {"token": caller, "models": models},
            {name: bp.predict(name, rows[name]) for name in rows},
        )


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("library", "ways"), [("tritonclient", 5), ("kserve", 2)])
def test_an_unmodified_client_gets_the_sdks_answers(served, library, ways):
    task, expected = served
    command = [environment(library) / "bin/python", Path(__file__).parent / f"clients/with_{library}.py"]
    env = clean_environment(no_proxy="127.0.0.1", no_grpc_proxy="127.0.0.1")
    result = subprocess.run(command, input=json.dumps(task), capture_output=True, text=True, env=env)
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert len(report) == ways
    for way, found in report.items():
        assert (found["health"], found["ready"]) == ([True, True], [True, False]), way
        assert "4 columns without names" in found["refusal"], way
        for model, answer in expected.items():
            outputs = found["answers"][model]
            if answer.classes:
                assert outputs["prediction"] == answer.values.tolist(), way
                np.testing.assert_allclose(
                    outputs["probabilities"], answer.probabilities, atol=1e-6, err_msg=way
                )
            else:
                np.testing.assert_allclose(outputs["prediction"], answer.values, rtol=1e-7, err_msg=way)
