"""Other projects' programs, each in a virtual environment of its own under .tools/, built on first use.

Their protobuf pins clash with ours and with each other's, and so do their stubs for `inference`.
"""

import subprocess
import sys
from pathlib import Path

from filelock import FileLock

TOOLS = Path(__file__).parents[2] / ".tools"
PINS = {
    "tritonclient": ["tritonclient[grpc,http]==2.76.0"],
    "kserve": ["kserve==0.21.0"],
    "mlserver": ["mlserver==1.7.1", "mlserver-sklearn==1.7.1"],
    "triton": ["nvidia-pytriton==0.7.0", "numpy<2"],  # under NumPy 2 it returns empty tensors
}


def environment(name):
    """The environment's folder."""
    folder = TOOLS / name
    pins = "\n".join(PINS[name])
    stamp = folder / ".installed"
    TOOLS.mkdir(exist_ok=True)
    with FileLock(TOOLS / f"{name}.lock"):
        if not (stamp.exists() and stamp.read_text() == pins):
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
            install = [folder / "bin/python", "-m", "pip", "install", "--quiet", "--no-compile"]
            subprocess.run(
                [*install, "--upgrade", "pip"], check=True
            )  # Python 3.11's cannot resolve MLServer
            subprocess.run([*install, *PINS[name]], check=True)
            stamp.write_text(pins)
    return folder
