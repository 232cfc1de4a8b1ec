"""How closely onnxruntime matches the server, under `auto`.

    python -m tests.bench.serving_export FOLDER

FOLDER has an index.json, and NAME/train.csv.gz and NAME/test.csv.gz for each table in it.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd

import backprop
from tests.bench.timing import print_table

PROMISED = 1e-5


def clean(column, kind):
    """What the graph takes, from a file's texts."""
    if kind in ("category", "boolean"):
        return column.str.strip().to_numpy(object)
    if kind == "date":
        return (pd.to_datetime(column) - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    return pd.to_numeric(column.str.strip()).to_numpy(float)


def largest_gap(bp, folder, about, file):
    version = bp.train(folder / "train.csv.gz", about["target"], model="table", task=about["task"]).wait()
    answer = bp.predict(version, folder / "test.csv.gz")
    session = onnxruntime.InferenceSession(version.export(file))
    table = pd.read_csv(folder / "test.csv.gz", dtype=str, keep_default_na=False)
    found = session.run(
        None, {field.name: clean(table[field.name], field.kind) for field in version.signature.inputs}
    )
    if answer.classes:
        return np.abs(found[1] - answer.probabilities).max()
    return np.abs(found[0] - answer.values).max() / table[about["target"]].astype(float).std()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    tables = {about["name"]: about for about in json.loads((folder / "index.json").read_text())}
    with backprop.local() as bp, tempfile.TemporaryDirectory() as scratch:
        gaps = {
            name: largest_gap(bp, folder / name, about, Path(scratch, "m.onnx"))
            for name, about in tables.items()
        }
    print_table(["Table", "Largest gap"], [[name, f"{gap:.1e}"] for name, gap in gaps.items()])
    assert all(gap <= PROMISED for gap in gaps.values())


if __name__ == "__main__":
    main()
