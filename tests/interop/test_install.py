"""Installed in a clean environment, away from the checkout, it trains and predicts."""

import csv
import io
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import READY, clean_environment

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_trains_and_predicts(tmp_path, source):
    run(sys.executable, "-m", "venv", tmp_path / "env")
    tools = tmp_path / "env/bin"
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(tools / "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT)
        [requirement] = tmp_path.glob("*.whl")
    run(tools / "pip", "install", "-q", requirement)
    table = shutil.copy(ROOT / "docs/examples/penguins.csv", tmp_path)

    serve = [tools / "backpropd", "serve", "--data-dir", "data", "--listen", "127.0.0.1:0"]
    env = clean_environment(BACKPROPD_HTTP_LISTEN="127.0.0.1:0")
    with subprocess.Popen(serve, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            there = {
                "cwd": tmp_path,
                "env": env | {"BACKPROP_SERVER": READY.match(server.stdout.readline())[1]},
            }
            run(tools / "backprop", "train", table, "--target", "species", "--model", "penguins", **there)
            output = run(tools / "backprop", "predict", "penguins", table, "--keep", "species", **there)
        finally:
            server.terminate()
    rows = list(csv.DictReader(io.StringIO(output)))
    assert len(rows) == 344
    assert sum(row["prediction"] == row["species"] for row in rows) > 330
