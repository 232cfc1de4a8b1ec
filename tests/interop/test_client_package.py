"""The light package, built alone and used in environments of its own."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.harness import clean_environment

ROOT = Path(__file__).parents[2]
PENGUINS = ROOT / "docs/examples/penguins.csv"

USE_THE_SDK = """
import importlib.util, backprop, google.protobuf
assert not any(map(importlib.util.find_spec, ["backpropd", "numba", "pandas"]))
with backprop.Client() as bp:
    try:
        bp.train([[0.5], [1.5]], [1.5, 2.5], model="light", hidden=[0])
    except backprop.InvalidArgument as error:
        print(google.protobuf.__version__, error.field)
try:
    backprop.local()
except backprop.FailedPrecondition as error:
    print(error)
"""


def run(*command, **how):
    result = subprocess.run(command, capture_output=True, text=True, **how)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT / "client")
    return next(folder.glob("backprop_client-*.whl"))


def test_both_distributions_agree_on_the_client():
    whole, light = (
        tomllib.loads((at / "pyproject.toml").read_text())["project"] for at in (ROOT, ROOT / "client")
    )
    assert light["version"] == whole["version"]
    assert light["dependencies"] == whole["dependencies"][: len(light["dependencies"])]


@pytest.mark.parametrize(("protobuf", "others"), [("5.29", ["grpcio==1.71.2", "numpy==1.26.*"]), ("7", [])])
def test_the_light_package_trains_and_predicts(server, wheel, tmp_path, protobuf, others):
    tools = tmp_path / "env/bin"
    run(sys.executable, "-m", "venv", "--without-pip", tools.parent)
    pip = [sys.executable, "-m", "pip", "--python", tools / "python"]
    run(*pip, "install", "--no-compile", wheel, f"protobuf=={protobuf}.*", *others)
    how = {"cwd": tmp_path, "env": clean_environment(BACKPROP_SERVER=server.address)}

    run(tools / "backprop", "train", PENGUINS, "--target", "species", "--model", "light", **how)
    assert run(tools / "backprop", "predict", "light", PENGUINS, **how).startswith("prediction\nAdelie\n")
    refusal, advice = run(tools / "python", "-c", USE_THE_SDK, **how).splitlines()
    assert refusal.startswith(protobuf)
    assert refusal.endswith("hidden")
    assert "pip install" in advice
