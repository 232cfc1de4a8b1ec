"""docs/serving.md runs as written. .ci/install-interop-tools installs what this needs."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.e2e.test_examples import ROOT, blocks
from tests.harness import Server, clean_environment

PATH = os.pathsep.join(
    [str(Path(sys.executable).parent), str(ROOT / ".tools/grpcurl/bin"), os.environ["PATH"]]
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A copy of as much of the project as the page uses."""
    folder = tmp_path_factory.mktemp("project")
    for part in ("protos", "docs/examples"):
        shutil.copytree(ROOT / part, folder / part)
    return folder


@pytest.fixture(scope="module")
def shell(folder):
    with Server(folder, workers=1) as server:

        def shell(script, **variables):
            script = script.replace("localhost:50051", server.address).replace(
                "localhost:8080", server.http_url
            )
            env = clean_environment(
                BACKPROP_SERVER=server.address, PATH=PATH, no_proxy="127.0.0.1", **variables
            )
            result = subprocess.run(
                ["bash", "-ec", script], capture_output=True, text=True, cwd=folder, env=env
            )
            assert result.returncode == 0, result.stderr
            return result.stdout

        yield shell


def test_every_command_on_the_page_works(shell):
    _, plain, native, protocol, reasons, _ = (shell(script) for _, script in blocks("serving.md", "sh"))
    ((_, shown),) = blocks("serving.md", "json")
    plain = json.loads(plain)
    shown = json.loads(shown)
    np.testing.assert_allclose(plain.pop("probabilities"), shown.pop("probabilities"), atol=0.05)
    assert plain == shown

    services, brace, reply = native.partition("{")
    assert {"backprop.v1.PredictionService", "inference.GRPCInferenceService"} <= set(services.split())
    reply = json.loads(brace + reply)
    assert (reply["version"], reply["targets"][0]["labels"]) == ("penguins@2", ["Chinstrap"])

    metadata, end = json.JSONDecoder().raw_decode(protocol)
    reply = json.loads(protocol[end:])
    assert len(metadata["inputs"]) == 7
    assert (reply["model_version"], reply["outputs"][0]["data"]) == ("1", ["Adelie"])

    assert "bill_length_mm" in reasons and json.loads(reasons)["predictions"] == ["Adelie"]

    ((_, code),) = blocks("serving.md", "python")
    assert shell('python -c "$CODE"', CODE=code).startswith("['Gentoo']")


def test_the_go_example_trains_and_predicts_from_the_protos_alone(shell, folder):
    ((_, script),) = blocks("serving.md", "bash")
    # Debian's libraries stand in for those that `go mod tidy` would download.
    (folder / "go/src").mkdir(parents=True)
    (folder / "go/src/backprop").symlink_to(folder / "docs/examples/go")
    printed = shell(
        script.replace("go mod tidy", 'go vet . && test -z "$(gofmt -l main.go)" || exit'),
        GO111MODULE="off",
        GOPATH=f"{folder / 'go'}:/usr/share/gocode",
    )
    assert printed.startswith("uploaded 344 rows\nepoch 1: loss")
    assert re.search(r"^penguins-go@1 says Gentoo", printed, re.M)
