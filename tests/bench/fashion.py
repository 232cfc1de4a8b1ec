"""Fashion-MNIST through the service: python -m tests.bench.fashion [FOLDER]

FOLDER has the four gzipped IDX files, as Debian's dataset-fashion-mnist installs them. CPU time covers the
SDK, the server and its worker, from submitting the job to its published version.
"""

import gzip
import sys
from pathlib import Path

import numpy as np

import backprop
from tests.bench.timing import cpu_seconds, print_table

JOBS = {"no options": {}, "plain, 100 hidden": {"preset": "plain", "hidden": 100}}


def load(folder, part):
    images, labels = (
        gzip.decompress(next(folder.glob(f"{part}-{kind}*")).read_bytes()) for kind in ("images", "labels")
    )
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784), np.frombuffer(
        labels, np.uint8, offset=8
    )


def main(folder="/usr/share/datasets/fashion-mnist"):
    x, y = load(Path(folder), "train")
    test_x, test_y = load(Path(folder), "t10k")
    rows = []
    with backprop.local(workers=1) as bp:
        dataset = bp.datasets.upload(np.column_stack([x, y]))
        for name, options in JOBS.items():
            start = cpu_seconds()
            version = bp.train(dataset, 784, model="fashion", **options).wait()
            seconds = cpu_seconds() - start
            rows.append([name, f"{np.mean(bp.predict(version, test_x).values == test_y):.4f}", seconds])
    print_table(["Job", "Test accuracy", "CPU s"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
