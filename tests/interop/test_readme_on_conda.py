"""The README's commands work on conda-forge's Python, which lacks the functions of newer C libraries."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.harness import READY, clean_environment

ROOT = Path(__file__).parents[2]
CONDA_PYTHON = ROOT / ".tools/conda-python/bin/python"  # from .ci/install-interop-tools


def readme_block(start):
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    return next(block for block in blocks if block.startswith(start))


@pytest.mark.timeout(900)
def test_the_readmes_commands_work(tmp_path):
    subprocess.run([CONDA_PYTHON, "-m", "venv", tmp_path / "env"], check=True)
    shutil.copytree(ROOT / "docs/examples", tmp_path / "docs/examples")
    env = clean_environment(
        PATH=os.pathsep.join([str(tmp_path / "env/bin"), os.environ["PATH"]]),
        BACKPROPD_DATA_DIR=str(tmp_path / "data"),
        BACKPROPD_LISTEN="127.0.0.1:0",
        BACKPROPD_HTTP_LISTEN="127.0.0.1:0",
        BACKPROPD_SERVING_PROCESSES="2",  # the default on any machine with two cores
        no_proxy="127.0.0.1",
    )

    def run(*command, cwd=tmp_path):
        return subprocess.run(command, cwd=cwd, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout

    install, serve = readme_block("pip install").splitlines()
    run("bash", "-ec", install, cwd=ROOT)
    with subprocess.Popen(
        ["bash", "-c", f"exec {serve}"], env=env, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            ready = READY.match(server.stdout.readline())
            assert ready, "the server did not start"
            env["BACKPROP_SERVER"] = ready[1]
            commands = run("bash", "-ec", readme_block("backprop train").replace("localhost:8080", ready[2]))
            program = run("python", "-c", readme_block("import backprop"))
        finally:
            server.terminate()
    assert server.returncode == 0
    assert json.loads(commands.splitlines()[-1])["predictions"] == ["Chinstrap"]
    assert "Adelie" in program
