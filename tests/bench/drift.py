"""False and missed alarms of drift: python -m tests.bench.drift FOLDER [FOLDER ...] [--members N]

Each FOLDER is laid out as for `accuracy`, and a test file is taken for an ordinary next period. It is checked
as a file, and then sent as live calls, whose alarm is read from the gauge. Then its most important column
changes its unit: a number is scaled, a date's seconds are taken for milliseconds, a category gets new codes
and a text a new language.
"""

import argparse
import codecs
import json
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import pandas as pd

from tests.bench.timing import print_table
from tests.harness import Server

FACTORS = {"× 1000": 1000, "× 100": 100, "× 2.2": 2.2, "÷ 2.2": 1 / 2.2, "÷ 100": 0.01, "÷ 1000": 0.001}
SPOILT_ROWS = 1000


def changes_of_unit(kind, cells):
    if kind == "number":
        numbers = pd.to_numeric(cells, errors="coerce")
        return {name: numbers * factor for name, factor in FACTORS.items()}
    if kind == "date":
        dates = pd.to_datetime(cells, format="mixed", utc=True)
        epoch = pd.Timestamp(0, tz="UTC")
        return {"milliseconds": (epoch + (dates - epoch) / 1000).dt.strftime("%Y-%m-%d %H:%M:%S")}
    if kind == "text":
        return {"another language": cells.map(lambda text: codecs.encode(text, "rot13"))}
    return {"new codes": cells.map(lambda text: text and f"#{codecs.encode(text, 'rot13')}")}


def is_serious(report):
    return any(finding.serious for finding in report.findings)


def alarms(server, bp, version, file):
    """Whether the file raises the alarm, and whether it does as live calls."""
    bp.predict(version, file)
    bp.drift(version)  # which saves the counts and sets the gauges
    gauge = server.metric(f'backprop_serious_drift{{project="default",version="{version.name}"}}')
    return is_serious(bp.drift(version, file)), bool(gauge)


def measure(server, bp, folder, entry, members, totals):
    test = folder / "test.csv.gz"
    job = bp.train(
        folder / "train.csv.gz", entry["target"], model=entry["name"], task=entry["task"], members=members
    )
    version = job.wait()
    scratch = Path(server.data_dir).parent
    exported = version.export(scratch / "version.safetensors")

    def record(case, version, file):
        by_file, live = alarms(server, bp, version, file)
        totals.setdefault(case, Counter()).update(tables=1, file=by_file, live=live)
        return by_file, live

    has_time = version.evaluation.scored_on == "later_rows"
    ordinary = record("Ordinary, with a time" if has_time else "Ordinary, without", version, test)
    report = bp.drift(version, test)
    drifted = [column.name for column in report.columns if column.drifted]
    drifted += [f"predicted {target.name}" for target in report.predictions if target.drifted]

    column = version.evaluation.importances[0].column
    [kind] = [field.kind for field in version.signature.inputs if field.name == column]
    rows = pd.read_csv(test, dtype=str, keep_default_na=False)
    rows = rows.sample(min(len(rows), SPOILT_ROWS), random_state=0)
    missed = []
    for change, cells in changes_of_unit(kind, rows[column]).items():
        rows.assign(**{column: cells}).to_csv(scratch / "changed.csv", index=False)
        fresh = bp.models.import_file(exported, model=entry["name"])  # with no calls of its own yet
        if not all(record(change, fresh, scratch / "changed.csv")):
            missed.append(change)
    alarm = "yes" if any(ordinary) else None
    return [entry["name"], ", ".join(drifted) or None, alarm, column, ", ".join(missed) or None]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--members", type=int, help="fewer than the default train sooner")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    totals = {}
    with (
        tempfile.TemporaryDirectory() as scratch,
        Server(scratch, workers=1) as server,
        server.client() as bp,
    ):
        for folder in arguments.folders:
            rows = [
                measure(server, bp, folder / entry["name"], entry, arguments.members, totals)
                for entry in json.loads((folder / "index.json").read_text())
            ]
            print_table(["Table", "Drifted", "False alarm", "Most important column", "Missed"], rows)
    rows = [[case, own["tables"], own["file"], own["live"]] for case, own in totals.items()]
    print_table(["Rows", "Tables", "Alarms for a file", "For live calls"], rows)


if __name__ == "__main__":
    main()
