"""Nightly scoring: a file that appears whole, and rejected rows."""

import datetime
import io
import json
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import backprop
from backprop.cli import backprop as command
from tests.e2e.customers import INPUTS, customers, train
from tests.harness import clean_environment

TABLE = customers(50_000, seed=1)[INPUTS].assign(id=np.arange(1, 50_001))
HEADER, *LINES = TABLE.to_csv(index=False).splitlines()
FAULTS = {
    "word": lambda line: "many" + line[line.index(",") :],
    "boolean": lambda line: ",".join([*(cells := line.split(","))[:4], "perhaps", *cells[5:]]),
    "wide": lambda line: line + ",1,2",
    "short": lambda line: "1," + line.split(",")[-1],
    "quote": lambda line: '"' + line,
}


@pytest.fixture(scope="module")
def version(bp):
    return train(bp, "nightly", "plan")


@pytest.fixture(scope="module")
def clean(bp, version):
    return bp.predict(version, TABLE)


def csv_with(faults, rows=None):
    """`faults` has a kind for some rows, by their numbers from 1."""
    lines = [FAULTS[faults[row]](line) if row in faults else line for row, line in enumerate(LINES[:rows], 1)]
    return io.BytesIO("\n".join([HEADER, *lines, ""]).encode())


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_the_output_has_the_answers_and_names_the_version(bp, version, clean, tmp_path, ending):
    path = tmp_path / f"out.{ending}"
    progress = []
    scored = bp.predict_to_file(
        "nightly",
        csv_with({}),
        path,
        keep=["id"],
        probabilities=True,
        on_rows=lambda *at: progress.append(at),
    )
    found = getattr(pd, f"read_{ending}")(path)
    probabilities = ["probability_3", "probability_10", "probability_62"]
    assert list(found) == ["id", "prediction", *probabilities, "expected", "model_version"]
    assert set(found.model_version) == {scored.version} == {version.name}
    assert np.allclose(found[probabilities], clean.probabilities, atol=1e-6)
    assert found.prediction.dtype == np.int64 and (found.prediction == clean.values).mean() > 0.9999
    assert list(found.id.astype(int)) == list(TABLE.id) and list(tmp_path.iterdir()) == [path]
    assert len(progress) > 2 and progress[-1][0] == scored.row_count == 50_000 <= progress[0][1] < 50_010


def test_kept_columns_keep_their_types_in_parquet(bp, version, tmp_path):
    moment = datetime.datetime(2024, 3, 1, 12, 30, 0, 5)
    kept = {
        "long": pa.array([2**63 - 1, None, -5]),
        "small": pa.array([1, 2, None], pa.int16()),
        "share": pa.array([0.1, None, 1e30], pa.float32()),
        "flag": pa.array([True, None, False]),
        "day": pa.array([moment.date(), None, datetime.date(9999, 12, 31)]),
        "at": pa.array([moment, None, moment]),
        "zoned": pa.array([moment, None, moment], pa.timestamp("us", "UTC")),
        "code": pa.array(["007", None, "=1+1"]),
    }
    table = pa.Table.from_pandas(TABLE[:3], preserve_index=False)
    for name, column in kept.items():
        table = table.append_column(name, column)
    bp.predict_to_file(version, table.to_reader(), tmp_path / "out.parquet", keep=list(kept))
    assert pq.read_table(tmp_path / "out.parquet", columns=list(kept)) == pa.table(kept)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_late_bad_cell_leaves_the_earlier_output_as_it_was(bp, version, tmp_path, ending):
    (path := tmp_path / f"out.{ending}").write_text("yesterday")
    with pytest.raises(backprop.InvalidArgument, match=r"row 45001 \(line 45002\)"):
        bp.predict_to_file(version, csv_with({45_001: "word"}), path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "yesterday"


def test_one_version_answers_though_the_alias_moves(bp, tmp_path):
    first = train(bp, "moving")
    second = train(bp, "moving", seed=5)
    bp.models.promote(first)
    moved = []

    def move(done, total):
        moved.append(moved or bp.models.promote(second, force=True))

    for data in (csv_with({}), TABLE):
        scored = bp.predict_to_file("moving", data, tmp_path / "out.csv", on_rows=move)
        assert set(pd.read_csv(tmp_path / "out.csv").model_version) == {scored.version} == {first.name}
        assert len(moved) > 2 and bp.predict("moving", TABLE[:1]).version == second.name
        bp.models.rollback("moving")
        moved.clear()


@settings(max_examples=25)
@given(st.dictionaries(st.integers(1, 300), st.sampled_from(sorted(FAULTS)), max_size=8))
def test_every_row_is_answered_or_rejected(bp, version, clean, faults):
    # Two open quotes may make one cell, and two short rows may show that the file leaves out empty cells.
    for once in ("quote", "short"):
        faults |= dict.fromkeys([row for row, kind in faults.items() if kind == once][1:], "wide")
    rejected = []
    answer = bp.predict(version, csv_with(faults, 300), keep=["id"], rejects=rejected)
    assert [(each.row, each.line) for each in rejected] == [(row, row + 1) for row in sorted(faults)]
    answered = [row for row in range(1, 301) if row not in faults]
    assert list(answer.row_numbers) == answered == list(map(int, answer.kept["id"]))
    assert np.allclose(answer.probabilities, clean.probabilities[answer.row_numbers - 1], atol=1e-6)


def test_rejects_have_their_line_reason_and_cells_across_batches(bp, version, tmp_path):
    faults = dict.fromkeys(range(19_000, 41_000), "word") | {1: "boolean", 45_000: "wide", 50_000: "short"}
    scored = bp.predict_to_file(
        version, csv_with(faults), tmp_path / "out.parquet", keep=["id"], rejects=tmp_path / "bad.csv"
    )
    good = pd.read_parquet(tmp_path / "out.parquet")
    bad = pd.read_csv(tmp_path / "bad.csv", dtype=str)
    assert (scored.row_count, scored.rejected_count) == (len(good), len(bad)) == (27_997, 22_003)
    assert list(good.row_number) == list(good.id.astype(int)) == sorted(set(TABLE.id) - set(faults))
    assert list(bad) == ["rejected_row", "rejected_line", "rejected_reason", *TABLE]
    assert list(bad.rejected_line.astype(int)) == [row + 1 for row in sorted(faults)]
    assert list(bad.id[:-1]) == [*bad.rejected_row[:-2], "45000,1,2"]
    assert list(bad.rejected_reason.drop_duplicates()) == [
        "column 'paperless': 'perhaps' is neither true nor false",
        "column 'tenure': 'many' is not a number",
        "the line has 9 cells, but the table has 7 columns",
        "the line has 2 cells, but the table has 7 columns",
    ]


def test_every_form_of_table_can_have_rejects(bp, version, clean):
    table = TABLE[:40_000].astype({"tenure": str}).assign(joined=TABLE.joined.astype(str))
    table.loc[[2, 39_999], "tenure"] = "many"
    lines = table.to_json(orient="records", lines=True).splitlines()
    lines[2] = lines[2][:20]
    forms = {
        "frame": (table, [0, 0]),
        "records": (table.to_dict("records"), [0, 0]),
        "parquet": (io.BytesIO(table.to_parquet()), [0, 0]),
        "json lines": (io.StringIO("\n" + "\n".join(lines)), [4, 40_001]),
    }
    for form, (data, on_lines) in forms.items():
        rejected = []
        answer = bp.predict(version, data, rejects=rejected)
        assert [(each.row, each.line) for each in rejected] == list(zip([3, 40_000], on_lines, strict=True))
        expected = np.delete(clean.probabilities[:40_000], [2, 39_999], axis=0)
        assert np.allclose(answer.probabilities, expected, atol=1e-6), form


@pytest.mark.parametrize("last", ["Total,1,,,,,", "5,1.5,One year,Town 1,true,2020-01-0"])
def test_a_last_row_of_totals_or_cut_off_is_rejected(bp, version, last):
    rejected = []
    data = io.BytesIO(csv_with({}, 200).read() + last.encode())
    assert len(bp.predict(version, data, rejects=rejected)) == 200
    assert [each.line for each in rejected] == [202]


def test_findings_name_rows_as_the_file_has_them(bp, version):
    table = TABLE[:9].astype({"tenure": object}).assign(town="Town 1")
    table.loc[1, "tenure"] = "many"
    table.loc[6, "contract"] = "Lifelong"
    (finding,) = [f for f in bp.predict(version, table, rejects=[]).findings if f.code == "unseen_category"]
    assert "'Lifelong' in row 7" in finding.message


@pytest.mark.parametrize(("bad", "kind"), [(range(150, 351), "word"), (range(200, 401), "wide")])
def test_a_run_that_rejects_most_rows_fails(bp, version, tmp_path, bad, kind):
    data = csv_with(dict.fromkeys(bad, kind), 400)
    with pytest.raises(backprop.InvalidArgument, match=f"most rows cannot be read: 201 .* row {bad[0]} "):
        bp.predict_to_file(version, data, tmp_path / "out.csv", rejects=tmp_path / "bad.csv")
    assert not list(tmp_path.iterdir())
    with pytest.raises(backprop.InvalidArgument, match="most rows cannot be read"):
        bp.predict(version, TABLE[:3].assign(tenure="many"), rejects=[])
    assert len(bp.predict(version, csv_with(dict.fromkeys(bad[1:], kind), 400), rejects=[])) == 200


def test_an_empty_table_in_memory_gives_empty_files(bp, version, tmp_path):
    paths = tmp_path / "out.parquet", tmp_path / "bad.parquet"
    assert bp.predict_to_file(version, TABLE[:0], paths[0], rejects=paths[1]).row_count == 0
    assert [len(pq.read_table(path)) for path in paths] == [0, 0]


def test_a_file_that_broke_off_is_not_answered_or_logged(bp, tmp_path):
    class Breaking(io.BytesIO):
        def read(self, size):
            if self.tell():
                time.sleep(0.2)  # for the first part to arrive
                raise ConnectionResetError
            return super().read(size)

    version = train(bp, "broken-off")
    bp.log.enable("broken-off", key="id")
    for _ in range(3):
        with pytest.raises(backprop.InvalidArgument, match="cannot read"):
            bp.predict(version, Breaking(csv_with({}, 500).read()))
    bp.predict(version, csv_with({2: "word"}, 4), rejects=[])
    bp.predict(version, TABLE[4:7].assign(tenure=["1", "many", "2"]), rejects=[])
    logged = pd.read_parquet(bp.log.download("broken-off", tmp_path / "log.parquet"))
    assert sorted(logged.id.astype(int)) == [1, 3, 4, 5, 7]


def test_bad_destinations_are_refused_before_the_work(bp, version, tmp_path):
    (table := tmp_path / "in.csv").write_bytes(csv_with({}, 5).read())
    for output, rejects, words in (
        (table, None, "output would replace the table"),
        (tmp_path / "a.csv", tmp_path / "a.csv", "rejects would replace output"),
        (tmp_path / "a.xlsx", None, r"must end in \.csv or \.parquet"),
        (tmp_path / "none/a.csv", None, "cannot write"),
        (tmp_path / "a.csv", True, "rejects must be a path"),
    ):
        with pytest.raises(backprop.InvalidArgument, match=words):
            bp.predict_to_file(version, table, output, rejects=rejects)
    assert list(tmp_path.iterdir()) == [table]


def test_the_command_writes_both_files_and_replaces_old_rejects(server, version, tmp_path):
    def run(faults, *words):
        words = ["predict", "nightly", "-", "--rejects", bad, *words, "--server", server.address]
        result = CliRunner().invoke(command, list(map(str, words)), csv_with(faults, 200).read())
        assert result.exit_code == 0, result.output
        return result

    bad = tmp_path / "bad.parquet"
    result = run({2: "word"})
    assert result.stdout.splitlines()[0] == "row_number,prediction" and "rejected 1 row" in result.stderr
    assert pq.read_table(bad)["rejected_line"].to_pylist() == [3]
    summary = json.loads(run({}, "--output", tmp_path / "out.csv", "--explain", "1", "--json").stdout)
    assert (summary["version"], summary["row_count"], summary["rejected_count"]) == (version.name, 200, 0)
    assert list(pd.read_csv(tmp_path / "out.csv")) == [
        "row_number",
        "prediction",
        "reason_1",
        "model_version",
    ]
    assert not len(pq.read_table(bad))


def test_a_scheduler_that_ends_the_command_finds_no_file(server, version, tmp_path):
    words = ["predict", "nightly", "-", "--output", tmp_path / "out.parquet"]
    with subprocess.Popen(
        [sys.executable, "-m", "backprop.cli", *words],
        stdin=subprocess.PIPE,
        env=clean_environment(BACKPROP_SERVER=server.address),
    ) as process:
        process.stdin.write(csv_with({}).read())  # more than a pipe holds, so the command is under way
        assert list(tmp_path.iterdir())
        time.sleep(0.5)  # until it waits for more
        process.terminate()
        assert process.wait(30) == 143
    assert not list(tmp_path.iterdir())
