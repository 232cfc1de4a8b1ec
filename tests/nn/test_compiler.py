import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from backpropd import nn
from backpropd.nn import backprop, descent, features
from backpropd.training import warm_up
from backpropd.training.warming import HELPER_CODE
from tests.training.jobs import mixed

ROOT = Path(__file__).parents[2]
JOB = "mixed(60).fit(hidden=[8], members=1, epochs=2, activation='ACTIVATION_TANH', bins=4).model"


def python(code, cwd=ROOT, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, cwd=cwd, env=os.environ | environment, check=True, stdout=subprocess.PIPE
    ).stdout


def test_plain_numpy_agrees_with_the_compiled_engine():
    code = f"from tests.training.jobs import mixed; print(mixed(60).predict({JOB})[0].tobytes().hex())"
    plain = np.frombuffer(bytes.fromhex(python(code, NUMBA_DISABLE_JIT="1").decode()), np.float32)
    np.testing.assert_allclose(mixed(60).predict(eval(JOB))[0].ravel(), plain, atol=1e-5)


def test_an_edit_to_a_callee_in_another_file_is_never_missed(tmp_path):
    package = tmp_path / "nn" / "fast"
    package.mkdir(parents=True)
    shutil.copy(Path(nn.__file__).parent / "fast" / "jit.py", package / "compiler.py")
    (package / "caller.py").write_text(
        "from compiler import DTYPES, entry\nfrom callee import value\n"
        "@entry\ndef call():\n    return value()\n"
        "print(call[DTYPES[0]](), len(call[DTYPES[0]].stats.cache_hits))"
    )
    printed = []
    for number in (1, 1, 22):
        (package / "callee.py").write_text(
            f"from compiler import kernel\n@kernel\ndef value():\n    return {number}"
        )
        printed.append(python("import caller", package, NUMBA_CACHE_DIR=str(tmp_path / "cache")).split())
    assert printed == [[b"1", b"0"], [b"1", b"1"], [b"22", b"0"]]


def test_the_helper_of_a_first_start_takes_float64_alone():
    count = "from backpropd.nn.descent import train; print(*(len(f.signatures) for f in train.values()))"
    assert python(f"{HELPER_CODE}; {count}").split() == [b"0", b"1"]


def test_nothing_is_compiled_after_warming_up():
    warm_up()
    table = mixed(80)
    for options in (
        {"epochs": 2},
        {"preset": "PRESET_TEXTBOOK", "steps": 10},
        {"preset": "PRESET_PLAIN", "batch_size": 0},
    ):
        model = table.fit(**options).model
        inputs = table.batch(model).inputs
        frozen = type(inputs)(
            inputs.fields, np.asfortranarray(inputs.numbers, np.float32), inputs.codes.copy()
        )
        frozen.numbers.flags.writeable = frozen.codes.flags.writeable = False
        type(model).from_tensors(model.tensors()).predict(frozen)
    kernels = (descent.train, descent.measure, backprop.predict, features.encode)
    assert [len(form.signatures) for kernel in kernels for form in kernel.values()] == [1] * 8
