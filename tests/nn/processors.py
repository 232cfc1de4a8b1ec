"""The arithmetic on other processors than this one: pytest tests/nn/processors.py

Each case compiles the engine afresh, so `make test` leaves them out.
"""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from backpropd.nn.fast.simd import VECTOR_BYTES

ENGINE = [f"nn/test_{name}.py" for name in ("arithmetic", "gradients", "reference", "packed")]
TESTS = [
    str(Path(__file__).parents[1] / name)
    for name in (*ENGINE, "training/test_bfloat16.py", "e2e/test_bfloat16.py")
]
AVX512 = {"NUMBA_CPU_NAME": "skylake-avx512", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+avx512f"}
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
GENERIC = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="AVX2 is an x86 extension")
avx512_only = pytest.mark.skipif(VECTOR_BYTES != 64, reason="this processor has no AVX-512")


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("processor", "vector_bytes"),
    [
        pytest.param(AVX512, 64, id="avx512 without bfloat16", marks=avx512_only),
        pytest.param(AVX2, 32, id="avx2", marks=x86_only),
        pytest.param(GENERIC, 0, id="generic"),
    ],
)
def test_the_arithmetic_holds_on(processor, vector_bytes, tmp_path):
    code = (
        "import sys, pytest; from backpropd.nn.fast.words import HAS_BFLOAT16, VECTOR_BYTES;"
        f"assert VECTOR_BYTES == {vector_bytes} and not HAS_BFLOAT16; sys.exit(pytest.main(['-q', *{TESTS}]))"
    )
    environment = os.environ | processor | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", code], env=environment, check=False).returncode == 0
