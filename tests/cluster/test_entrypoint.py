"""deploy/entrypoint chooses the engine's level by the node's processor, which is only shown to it here."""

import json
import platform
import sys

import pytest

from tests.cluster.daemon import ROOT, run
from tests.harness import clean_environment

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the levels are those of x86-64")

# It stands in for backpropd. It runs none of the engine, whose instructions this machine may lack.
ENGINE = """
import json, sys
from llvmlite import binding

host = binding.get_host_cpu_features()
host["sse4a"] = sys.argv[1] == "AMD"
binding.get_host_cpu_features = lambda: host

from backpropd.nn.fast.words import HAS_BFLOAT16, VECTOR_BYTES
from backpropd.training.spec.precision import BFLOAT16_PAYS
print(json.dumps([VECTOR_BYTES, HAS_BFLOAT16, BFLOAT16_PAYS]))
"""


@pytest.mark.parametrize(
    ("maker", "flags", "expected"),
    [
        ("AMD", "avx2", [32, False, False]),
        ("Intel", "avx2 avx512f avx512vl", [64, False, False]),
        ("Intel", "avx2 avx512f avx512vl avx512_bf16", [64, True, False]),
        ("AMD", "avx2 avx512f avx512vl avx512_bf16", [64, True, True]),
    ],
)
def test_the_engine_uses_all_that_the_node_has(tmp_path, maker, flags, expected):
    (tmp_path / "cpuinfo").write_text(f"flags\t\t: fpu {flags}\n")
    for name, script in {"cp": "#!/bin/sh", "backpropd": f"#!{sys.executable}{ENGINE}"}.items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    shown = 'mount --bind cpuinfo /proc/cpuinfo && PATH=$PWD:$PATH exec "$@"'
    command = (
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        shown,
        "sh",
        ROOT / "deploy/entrypoint",
        maker,
    )
    environment = clean_environment(NUMBA_CACHE_DIR=str(tmp_path), NUMBA_CPU_NAME="")
    assert json.loads(run(*command, cwd=tmp_path, env=environment)) == expected
