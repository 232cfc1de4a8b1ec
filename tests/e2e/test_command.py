import csv
import io
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from backprop.cli import backprop
from tests.harness import clean_environment

PENGUINS = Path(__file__).parents[2] / "docs/examples/penguins.csv"
COMMAND = [sys.executable, "-m", "backprop.cli"]
QUICK = ["--preset", "plain", "--hidden", "8", "--epochs", "30", "--learning-rate", "0.05", "--seed", "1"]


@pytest.fixture(scope="module")
def run(server):
    """Runs a command in this process, which is quicker, and returns its stdout."""

    def run(*words, stdin=None):
        words = [*map(str, words), "--server", server.address]
        result = CliRunner().invoke(backprop, words, stdin, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


@pytest.fixture
def spawn(server):
    def spawn(*words):
        env = clean_environment(BACKPROP_SERVER=server.address)
        pipe = subprocess.PIPE
        return subprocess.Popen([*COMMAND, *map(str, words)], stdout=pipe, stderr=pipe, text=True, env=env)

    return spawn


@pytest.fixture(scope="module")
def report(run):
    return run("train", PENGUINS, "--target", "species", "--model", "cli", *QUICK)


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_training_ends_with_a_curve_the_scores_and_the_next_command(report):
    for words in ("loss by epoch", "accuracy", "baseline", "Published cli@1", "backprop predict cli@1"):
        assert words in report


def test_predictions_are_csv_in_input_order(run, report):
    text = run("predict", "cli", "-", "--keep", "species", "--probabilities", stdin=PENGUINS.read_bytes())
    rows = rows_of(text)
    assert [row["species"] for row in rows] == [row["species"] for row in rows_of(PENGUINS.read_text())]
    assert sum(row["species"] == row["prediction"] for row in rows) > 335
    assert all(float(row[f"probability_{row['prediction']}"]) > 1 / 3 for row in rows)


def test_reasons_quote_the_same_cells_however_the_file_names_its_columns(run, report):
    header, _, body = PENGUINS.read_text().partition("\n")
    unlabelled = "".join(f"{line.partition(',')[2]}\n" for line in body.splitlines())
    named, *others = (
        rows_of(run("predict", "cli", "-", "--explain", "2", stdin=text))
        for text in (f"{header}\n{body}", f"{header.upper()}\n{body}", unlabelled)
    )
    assert others == [named, named] and list(named[0]) == ["prediction", "reason_1", "reason_2"]
    column, cell = re.fullmatch(r"(\w+) = (\S+)  [+-][\d.]+", named[0]["reason_1"]).groups()
    assert rows_of(PENGUINS.read_text())[0][column] == cell


def test_every_command_prints_text_and_json(run, report, tmp_path):
    # Equal uploads share a dataset. This one is deleted below, so an unused option sets it apart.
    unique = ["--missing", "cli-all"]
    dataset = json.loads(run("datasets", "upload", PENGUINS, "--kind", "year=category", *unique, "--json"))
    assert dataset["columns"][-1]["kind"] == "category"
    job = json.loads(
        run("--json", "train", dataset["name"], "--target", "species", "--model", "cli-all", *QUICK)
    )
    file = tmp_path / "m.safetensors"
    for words, expected in {
        ("datasets", "list"): dataset["name"],
        ("datasets", "get", dataset["name"]): "Biscoe",
        ("jobs", "list", "--model", "cli-all"): job["name"],
        ("jobs", "get", job["name"]): "learning_rate",
        ("jobs", "watch", job["name"]): "cli-all@1",
        ("jobs", "cancel", job["name"]): "succeeded",
        ("jobs", "checkpoints", job["name"]): "",
        ("models", "list"): "cli-all",
        ("models", "get", "cli-all"): "bill_length_mm",
        ("models", "export", "cli-all", file): "cli-all@1",
        ("models", "import", file, "--model", "cli-all"): "cli-all@",
        ("models", "versions", "cli-all"): "cli-all@3",
        ("models", "promote", "cli-all@1"): "prod",
        ("describe", "cli-all", "--neurons"): "relu",
        ("evaluate", "cli-all", PENGUINS): "accuracy",
        ("predict", "cli-all", PENGUINS): "Gentoo",
        ("compare", "cli-all@1", "cli@1", PENGUINS): "cli@1",
        ("drift", "cli-all@1", PENGUINS): "bill_length_mm",
    }.items():
        assert expected in run(*words)
        assert expected in json.dumps(json.loads(run(*words, "--json")))
    run("models", "promote", "cli-all@2")
    assert "cli-all@prod is now cli-all@1" in run("models", "rollback", "cli-all")
    run("models", "unalias", "cli-all", "prod")
    for kind, name in {"jobs": job["name"], "datasets": dataset["name"], "models": "cli-all"}.items():
        run(kind, "delete", name)
        assert name not in run(kind, "list")


def test_a_stored_model_is_traced_from_a_labelled_row(run, report, tmp_path):
    cells = [word for pair in rows_of(PENGUINS.read_text())[0].items() for word in ("--set", "=".join(pair))]
    text = run("trace", "cli", *cells, "--check", "--svg", tmp_path / "t.svg")
    assert "Check passed" in text
    assert "Adelie" in (tmp_path / "t.svg").read_text()


def test_users_text_stays_text(run, tmp_path):
    name = "\x1b]0;x\x07[red]"
    labels = ["=1+1", "-1", "+1", "\x9b2J"]
    file = tmp_path / "odd; name.csv"
    file.write_text(f"{name},y\n" + "".join(f"{n % 4 + n / 1000},{labels[n % 4]}\n" for n in range(200)))
    trained = run("train", file, "--target", "y", "--model", "cli-text", *QUICK)
    assert "Next: backprop predict cli-text@1 NEW_ROWS.csv" in trained
    predicted = run("predict", "cli-text", file, "--keep", name)
    assert {row["prediction"] for row in rows_of(predicted)} == {"'=1+1", "-1", "+1", "\\x9b2J"}
    others = [
        run("datasets", "upload", file),
        run("describe", "cli-text"),
        run("describe", "cli-text", "--json"),
    ]
    assert not {"\x1b", "\x07", "\x9b"} & set("".join([trained, predicted, *others]))


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["predict", "cli-absent", PENGUINS], 1, "cli-absent"),
        (["train", "absent\n.csv", "--target", "y", "--model", "m"], 1, "no such file"),
        (["train", PENGUINS, "--target", "specie", "--model", "m"], 1, "species"),
        (["train", PENGUINS, "--target", "species", "--model", "m", "--hidden", "a"], 2, "--hidden"),
    ],
)
def test_an_error_is_one_line(spawn, words, status, cause):
    process = spawn(*words)
    stdout, stderr = process.communicate()
    assert (process.returncode, stdout, stderr.count("\n")) == (status, "", 1)
    assert cause in stderr


def test_an_errors_remedy_can_be_pasted_and_affects_only_its_column(spawn, run, tmp_path):
    file = tmp_path / "days.csv"
    file.write_text("it's = day,code,n\n01/02/2024,c,1\n03/04/2024,a,2\n05/06/2024,b,4\n")
    advice = spawn("datasets", "upload", file).communicate()[1].partition("; pass ")[2]
    assert advice.split()[0] in ("--day-first", "--month-first")
    missing = ["--missing", "it's \\= day=05/06/2024", "--missing", "1=a"]
    dataset = json.loads(run("datasets", "upload", file, advice.split()[0], *missing, "--json"))
    day, code, _ = dataset["columns"]
    assert (day["kind"], day["missing"]) == ("date", 1)
    assert "a" not in code["levels"] and "b" in code["levels"]


def test_commands_show_a_versions_warnings_and_report_a_changed_target(spawn, run, tmp_path):
    rows = "".join(f"{n % 7 + 0.5},{'ab'[n % 2]},{'yn'[n % 2]}\n" for n in range(300))
    file = tmp_path / "leak.csv"
    file.write_text(f"x,copy,y\n{rows}")
    assert "warning: " in run("train", file, "--target", "y", "--model", "cli-leak")
    assert "'copy'" in run("models", "get", "cli-leak").partition("warning: ")[2]
    assert " warning" in run("models", "versions", "cli-leak")
    other = spawn("train", file, "--target", "x", "--model", "cli-leak", *QUICK).communicate()[1]
    assert (
        "will answer the calls to cli-leak, but unlike cli-leak@1, it predicts 'x' in place of 'y'" in other
    )
    assert "'copy'" in spawn("models", "promote", "cli-leak@1").communicate()[1].rpartition("warning: ")[2]
    for listed in (run("jobs", "list", "--model", "cli-leak"), run("models", "versions", "cli-leak")):
        assert ["optimistic" in line for line in listed.splitlines()[1:]] == [True, False]


def test_a_search_lists_its_trials_within_their_ranges(run):
    search = ["--trials", 3, "--range", "hidden=6/7,5", "--epochs", 3, "--members", 1]
    job = json.loads(
        run("train", PENGUINS, "--target", "species", "--model", "cli-search", *search, "--json")
    )
    trials = json.loads(run("jobs", "trials", job["name"], "--json"))
    assert sorted(trial["number"] for trial in trials) == [1, 2, 3]
    assert all(trial["settings"]["hidden"] in ([6], [7, 5]) for trial in trials if trial["number"] > 1)
    assert "log loss" in run("jobs", "trials", job["name"])
    assert "3 trials" in run("jobs", "watch", job["name"])


def test_ctrl_c_detaches_and_training_goes_on(spawn, bp):
    process = spawn(
        "train", PENGUINS, "--target", "species", "--model", "cli-long", *QUICK, "--epochs", 5_000_000
    )
    name = process.stderr.readline().split()[-1]
    process.send_signal(signal.SIGINT)
    try:
        assert f"backprop jobs watch {name}" in process.communicate(timeout=60)[1]
        assert process.returncode == 130
        assert not bp.jobs.get(name).done
    finally:
        process.kill()
        bp.jobs.cancel(name)


def test_a_closed_pipe_is_quiet(spawn, report):
    with spawn("predict", "cli", PENGUINS) as process:
        process.stdout.close()
        assert process.stderr.read() == ""


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "click" in imports
    assert not {"numpy", "grpc", "rich", "plotext"} & set(imports)
