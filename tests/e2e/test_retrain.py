"""Lineage, retraining, downloads and pruning, through the SDK and the command."""

import json
import re
from importlib.metadata import version as release_of

import numpy as np
import onnx
import pandas as pd
import pytest
from click.testing import CliRunner

import backprop
from backprop.cli import backprop as command
from backpropd.config.names import new_name
from backpropd.core.access import Role, add_token
from tests.e2e.tables import QUICK, blobs
from tests.fixtures.write import KINDS, SMALL, shops, weekly_sales
from tests.harness import backpropd

pytestmark = pytest.mark.filterwarnings("ignore::backprop.ModelWarning")

READING = {
    "decimal": ",",
    "kinds": {"zip": "category"},
    "missing": {"spend": "-1"},
    "drop": "note",
    "skip_rows": [2],
}


@pytest.fixture
def bp(server):
    """A client in a project of its own."""
    name = new_name("project")
    with server.client(project=name) as client:
        client.projects.create(name)
        yield client


@pytest.fixture
def run(server, bp):
    shared = ["--server", server.address, "--project", bp.projects.get().name]

    def run(*words, stdin=None):
        return CliRunner().invoke(command, [*map(str, words), *shared], stdin, catch_exceptions=False)

    return run


def customers(path, seed, rows=600):
    """A file that needs every one of READING."""
    random = np.random.default_rng(seed)
    spend = random.integers(1000, 9999, rows)
    zips = random.choice([1010, 2020, 3030], rows)
    leaves = spend / 3000 + (zips == 1010) + random.normal(0, 0.7, rows) > 3
    lines = ["zip;spend;note;churn", "test;row;to;skip"]
    for row in range(rows):
        amount = "-1" if row % 50 == 0 else f"{spend[row] // 1000},{spend[row] % 1000:03}"
        lines.append(f"{zips[row]};{amount};{'ab'[int(leaves[row])]};{'yes' if leaves[row] else 'no'}")
    path.write_text("\n".join(lines))
    return path


def awkward(rows=300):
    """A column of every kind, with the cells that are hardest to write back."""
    random = np.random.default_rng(0)
    weight = random.integers(20, 900, rows) / 10
    forms = ["{} kg"] * 12 + ["<{} kg", "about {} kg", "{} kg (est.)", "unknown", ""]
    moments = pd.Timestamp("2024-03-20", tz="Europe/Berlin") + pd.to_timedelta(
        random.integers(0, 10**6, rows), "s"
    )
    return pd.DataFrame(
        {
            "id": np.arange(rows) + 1,
            "weight": [forms[row % len(forms)].format(each) for row, each in enumerate(weight)],
            "exact": random.normal(size=rows),
            "town": random.choice(["Leeds", "LEEDS", "York", 'a "b", c', ""], rows),
            "member": random.choice(["true", "false"], rows),
            "born": (np.datetime64("1980-01-01") + random.integers(0, 9000, rows)).astype(str),
            "seen": [each.isoformat() for each in moments],
            "at": [f"{each // 60:02}:{each % 60:02}" for each in random.integers(0, 1440, rows)],
            "review": [
                f"the {random.choice(['good', 'bad'])} café on visit {row} of ours" for row in range(rows)
            ],
            "label": np.where(weight + random.normal(0, 20, rows) > 45, "+1", "-1"),
        }
    )


def test_a_restored_backup_retrains_to_the_same_weights_without_the_jobs(start_server, tmp_path):
    server = start_server()
    with server.client() as bp:
        originals = []
        for model, options in KINDS.items():
            table = weekly_sales() if model == "series" else shops()
            job = bp.train(table, model=model, epochs=10, seed=4, **SMALL, **options)
            originals.append(job.wait())
            bp.jobs.delete(job)
    assert originals[0].evaluation.scored_on == "later_rows"
    flags = {name: server.flags.get(name) for name in ("data_dir", "database_url", "blob_url")}
    words = [
        word for name, value in flags.items() if value for word in (f"--{name.replace('_', '-')}", value)
    ]
    assert backpropd("backup", tmp_path / "backup", *words).returncode == 0
    server.stop()

    restored = start_server(data_dir=tmp_path / "backup", database_url=None, blob_url=None, temporal=None)
    with restored.client() as bp:
        for original in originals:
            job = bp.retrain(original.model)
            again = job.wait()
            assert (again.number, again.fingerprint) == (2, original.fingerprint)
            assert (again.lineage.parent, again.lineage.data_hash) == (
                original.name,
                original.lineage.data_hash,
            )
        assert len(job.trials()) == KINDS["blend"]["trials"]


def test_lineage_and_tags_outlive_the_job_and_the_table_and_travel_with_exports(start_server, tmp_path):
    tokens = {name: add_token(tmp_path / "tokens", Role.ADMIN, name) for name in ("ann", "sam")}
    server = start_server(tokens_file=tmp_path / "tokens")
    file = customers(tmp_path / "june.csv", 0)
    with server.client(token=tokens["ann"]) as bp:
        job = bp.train(file, "churn", model="m", tags={"ticket": 7, "by": "50% <b>"}, **READING, **QUICK)
        job.wait()
        dataset = bp.datasets.get(job.dataset)
        assert (dataset.versions, dataset.read_options.decimal) == (["m@1"], ",")
        bp.jobs.delete(job)
        bp.datasets.delete(dataset)
        version = bp.models.version("m")
        lineage = version.lineage
        assert (lineage.dataset, lineage.data_hash, lineage.parent) == (dataset.name, dataset.data_hash, "")
        assert (lineage.author, lineage.release) == ("ann", release_of("backpropd"))
        assert (lineage.dataset_display_name, version.tags) == ("june.csv", {"by": "50% <b>", "ticket": "7"})
        assert (
            json.loads(json.dumps(version.to_dict()))["lineage"]["read_options"]["kinds"]["zip"] == "category"
        )
        with pytest.raises(backprop.FailedPrecondition, match="give the data"):
            bp.retrain("m")
        properties = {
            each.key: each.value for each in onnx.load(version.export(tmp_path / "m.onnx")).metadata_props
        }
        assert json.loads(properties["lineage"])["data_hash"] == dataset.data_hash
        assert json.loads(properties["tags"]) == version.tags
        version.export(tmp_path / "m.safetensors")
        bp.projects.create("other")

    with server.client(token=tokens["sam"], project="other") as bp:
        imported = bp.models.import_file(tmp_path / "m.safetensors", model="copy")
        assert imported.lineage.to_dict() == lineage.to_dict() | {"imported_from": "m@1", "importer": "sam"}
        assert imported.tags == version.tags
        bp.datasets.upload(file, **READING)  # found by its hash
        again = bp.retrain("copy").wait()
        assert (again.fingerprint, again.lineage.author, again.tags) == (version.fingerprint, "sam", {})


def test_lists_are_filtered_by_tags(bp, run):
    for model, tags in (("a", {"team": "Risk", "n": "1"}), ("a", {"team": "risk"}), ("b", {"team": "%"})):
        bp.train(blobs(), "label", model=model, tags=tags, **QUICK).wait()
    assert [each.name for each in bp.models.versions("a", tags={"team": "Risk"})] == ["a@1"]
    assert bp.models.versions("a", tags={"team": "risk", "n": 1}) == []
    assert [each.name for each in bp.models.list(tags={"team": "%"})] == ["b"]
    assert [
        job["version"] for job in json.loads(run("jobs", "list", "--tag", "team=risk", "--json").stdout)
    ] == ["a@2"]
    assert "n=1, team=Risk" in run("models", "versions", "a", "--tag", "n=1").stdout
    with pytest.raises(backprop.InvalidArgument, match="'two words' is not a valid name"):
        bp.train(blobs(), "label", model="a", tags={"two words": "x"})
    assert len(bp.datasets.list()) == 1, "a refusal must not delete a table that was there before"


def test_a_new_table_is_read_and_trained_as_the_first_was_asked_to_be(bp, tmp_path):
    asked = READING | {"optimize": "f1", "folds": 3, "hidden": [8], "members": 2}
    first = bp.train(customers(tmp_path / "june.csv", 0), "churn", model="m", **asked).wait()
    july = customers(tmp_path / "july.csv", 1, rows=3000)
    typed_again = bp.train(july, "churn", model="typed", **asked).wait()
    retrained = bp.retrain("m", july).wait()
    assert (retrained.fingerprint, retrained.spec) == (typed_again.fingerprint, typed_again.spec)
    assert retrained.spec != first.spec, "defaults follow the new table"
    assert retrained.lineage.dataset == typed_again.lineage.dataset


def test_changes_replace_add_to_or_reset_what_was_asked(bp, tmp_path):
    file = customers(tmp_path / "june.csv", 0)
    bp.train(file, "churn", model="m", optimize="f1", validation_fraction=0.2, **READING, **QUICK).wait()
    spec = bp.retrain("m@1", steps=50, hidden=[], drop="zip", seed=None).requested_spec
    assert (spec.steps, spec.epochs, spec.hidden, spec.no_hidden) == (50, None, [], True)
    assert (spec.drop, spec.optimize) == (["note", "zip"], "f1")

    version = bp.retrain("m@1", file, reset=["optimize", "drop"]).wait()
    assert version.spec.optimize == ""
    assert {field.name: field.kind for field in version.signature.inputs} == {
        "zip": "category",
        "spend": "number",
        "note": "category",
    }
    for mistake, message in [
        ({"reset": "optimise"}, "did you mean 'optimize'"),
        ({"reset": "drop"}, "give the file to reset drop"),
        ({"decimal": "."}, "already been read"),
        ({"epoch": 3}, "did you mean 'epochs'"),
    ]:
        with pytest.raises(backprop.InvalidArgument, match=message):
            bp.retrain("m@1", **mistake)


def test_starting_layers_validation_tables_and_warm_starts_are_repeated(bp):
    layers = [backprop.Layer(np.full((4, 1), 0.1), [0.0])]
    given = bp.train(blobs(), "label", model="given", preset="plain", layers=layers, epochs=3).wait()
    assert given.lineage.requested_spec.layers == []
    assert bp.retrain(given).wait().fingerprint == given.fingerprint

    bp.train(blobs(), "label", model="m", **QUICK).wait()
    warm = bp.train(
        blobs(seed=1), "label", model="m", start_from="m", validation=blobs(seed=2), epochs=3
    ).wait()
    assert warm.lineage.parent == "m@1"
    same = bp.retrain("m").wait()
    assert (same.fingerprint, same.lineage.start_from) == (warm.fingerprint, "m@1")
    onward = bp.retrain("m", blobs(seed=3)).wait().lineage
    assert (onward.start_from, onward.validation_dataset) == ("m@3", warm.lineage.validation_dataset)

    bp.models.delete("m@1")
    with pytest.raises(
        backprop.FailedPrecondition, match=r"m@1, which no longer exists.*reset=\['start_from'\]"
    ):
        bp.retrain(warm)
    afresh = bp.retrain(warm, reset=["start_from", "validation"]).wait().lineage
    assert (afresh.start_from, afresh.validation_dataset) == ("", "")


def test_the_command_compares_with_what_callers_get_and_names_the_next_step(bp, run, tmp_path):
    june = customers(tmp_path / "june.csv", 0)
    july = customers(tmp_path / "july.csv", 1, rows=2000)
    bp.models.promote(bp.train(june, "churn", model="m", validation_fraction=0.3, **READING, **QUICK).wait())
    better = run("retrain", "m", july, "--epochs", 60, "--tag", "month=july")
    assert re.search(r"Retraining m@1 with: .*decimal ,.*kinds zip=category.*epochs 60", better.stderr)
    assert re.search(r"m@2 is better than m@1: .* on \d+ new rows", better.stdout)
    assert "Callers still get m@1.\nNext: backprop models promote m@2" in better.stdout
    assert re.search(r"parent +m@1\n.*july.csv +2,000 rows", run("models", "get", "m@2").stdout)

    run("models", "promote", "m@2")
    worse = run("retrain", "m@1", "--json")
    assert json.loads(worse.stdout)["comparison"]["differences"][0]["better"] == "m@2"
    assert "Next: backprop compare m@2 m@4 FILE" in run("retrain", "m@1").stdout
    assert "m@5 has the same weights as m@2." in run("retrain", "m").stdout
    assert "Too few rows are new to both m@6 and m@2" in run("retrain", "m", "--refit").stdout


def test_train_and_promote_say_what_will_change_for_callers(bp, run, tmp_path):
    table = pd.DataFrame(blobs(2000))
    table["label"] = np.where(table.x0 + np.random.default_rng(1).normal(size=2000) > 1.5, "yes", "no")
    table.to_csv(file := tmp_path / "table.csv", index=False)
    first = bp.train(file, "label", model="m", optimize="recall=0.9", members=2).wait()
    bp.models.promote(first)
    forgot = run("train", file, "--target", "label", "--model", "m", "--members", 2)
    assert "m@1 tunes its threshold for recall=0.9, and this does not" in forgot.stderr
    pattern = r"warning: it flags (\S+)% of rows as 'yes', at a threshold of 0.5; m@1 flags (\S+)%, at 0\.\d"
    for said in (forgot.stdout, run("models", "promote", "m@2").stderr):
        shares = [100 * np.mean(bp.predict(name, file).values == "yes") for name in ("m@2", "m@1")]
        assert list(map(float, re.search(pattern, said).groups())) == pytest.approx(shares, abs=4)

    bp.retrain("m", positive="no").wait()
    assert "its positive class is 'no', in place of 'yes'" in run("models", "promote", "m@3").stderr
    table["label"] = np.where(table.x1 > 1, "maybe", table.label)
    bp.retrain("m@2", table.assign(x3=np.where(table.x3 > 0, "up", "down"), extra=table.x0**2)).wait()
    said = run("models", "promote", "m@4", "--force").stderr
    for change in ("needs 'extra'", "can also answer 'maybe'", "reads 'x3' as category"):
        assert change in said


def test_the_same_table_read_the_same_way_is_stored_once(bp, run, tmp_path):
    file = customers(tmp_path / "june.csv", 0)
    first = bp.datasets.upload(file, **READING)
    assert bp.train(file, "churn", model="m", **READING, **QUICK).dataset == first.name
    others = [
        bp.datasets.upload(file, separate=True, **READING),
        bp.datasets.upload(file, **READING | {"drop": "zip", "kinds": None}),
        bp.datasets.upload(customers(tmp_path / "july.csv", 1), **READING),
    ]
    assert len({first.name, *(each.name for each in others)}) == len(bp.datasets.list()) == 4
    assert [each.data_hash == first.data_hash for each in others] == [True, False, False]


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_a_download_trains_to_the_same_model(bp, run, tmp_path, form):
    awkward().to_csv(tmp_path / "awkward.csv", index=False)
    original = bp.train(tmp_path / "awkward.csv", "label", model="m", epochs=5, **SMALL).wait()
    assert len({field.kind for field in original.signature.inputs}) == 6
    said = run("datasets", "download", original.lineage.dataset, file := tmp_path / f"download.{form}")
    assert "not stored: 'id'" in said.stderr
    again = bp.train(file, "label", model="again", epochs=5, **SMALL).wait()
    assert again.fingerprint == original.fingerprint
    answers = [bp.predict(each, tmp_path / "awkward.csv") for each in (original, again)]
    np.testing.assert_array_equal(answers[0].probabilities, answers[1].probabilities)
    assert [event.detail.lower() for event in bp.events() if event.action == "download"] == [f"as {form}"]


def test_parquet_keeps_the_reading_and_csv_keeps_formulas_from_running(bp, tmp_path):
    file = customers(tmp_path / "june.csv", 0)
    file.write_text(file.read_text().replace("3030", "=1+1"))
    original = bp.train(file, "churn", model="m", **READING, **QUICK).wait()
    parquet = bp.datasets.download(original.lineage.dataset, tmp_path / "t.parquet")
    assert bp.train(parquet, "churn", model="again", **QUICK).wait().fingerprint == original.fingerprint
    assert bp.retrain("m", parquet).wait().fingerprint == original.fingerprint
    assert pd.read_parquet(parquet).spend.between(1, 10).sum() == 588
    lines = bp.datasets.download(original.lineage.dataset, tmp_path / "t.csv").read_text().splitlines()
    assert {line.partition(",")[0] for line in lines} == {"zip", "1010", "2020", "'=1+1"}


def test_an_array_is_downloaded_with_its_positions(bp, tmp_path):
    inputs = np.random.default_rng(0).normal(size=(100, 3))
    original = bp.train(inputs, inputs.sum(axis=1), model="m", **QUICK).wait()
    for name in ("t.parquet", "t.csv"):
        file = bp.datasets.download(original.lineage.dataset, tmp_path / name)
        assert bp.retrain(original, file).wait().fingerprint == original.fingerprint


def test_prune_shows_asks_and_then_deletes_only_what_nothing_needs(bp, run):
    jobs = [bp.train(blobs(seed=seed), "label", model="m", **QUICK) for seed in range(4)]
    versions = [job.wait() for job in jobs]
    first, idle, second, _ = sorted(versions, key=lambda version: version.number)
    for version in (first, second):
        bp.models.promote(version)
    assert run("prune").stdout == "There is nothing to prune.\n"
    planned = bp.prune(0, dry_run=True)
    assert planned.names == [*(job.name for job in jobs), idle.name, idle.lineage.dataset]
    assert bp.prune(0, only=[]).names == []

    before = bp.projects.get().stored_bytes
    refused = run("prune", "--older-than", "0", stdin="n\n")
    assert "Pruning would delete 1 version, 4 jobs, 1 dataset, and free" in refused.stderr
    assert "pass --yes" in run("prune", "--older-than", "0", stdin="").stderr
    assert bp.projects.get().stored_bytes == before
    assert run("prune", "--older-than", "0", stdin="y\n").stdout.startswith("Deleted 1 version, 4 jobs")
    assert bp.projects.get().stored_bytes == before - planned.size_bytes
    assert {event.resource for event in bp.events() if event.detail == "pruned"} == set(planned.names)
    bp.models.rollback("m")
    assert bp.retrain("m").wait().fingerprint == first.fingerprint
    with pytest.raises(backprop.InvalidArgument, match="older_than"):
        bp.prune(-1)
