"""Rows that a version was trained on flatter no score, and the record of them stays on the server."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from safetensors.numpy import load_file

from backprop.cli import backprop
from tests.e2e.pages import visitor
from tests.harness import Server

QUICK = {"members": 1, "epochs": 3}


def loans(rows, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 6)).round(3), columns=list("abcdef"))
    table["region"] = random.choice(["north", "south", "west"], rows)
    return table.assign(bad=np.where(table["a"] + random.logistic(size=rows) > 0.5, "yes", "no"))


MAY, JUNE, JULY = (loans(300, seed) for seed in range(3))


def by_code(evaluation):
    return {found.code: found for found in evaluation.findings}


@pytest.fixture(scope="module", autouse=True)
def versions(bp):
    """The second learns June by heart, with a column fewer. The third knows May only through the first."""
    bp.train(MAY, "bad", model="t-loans", **QUICK).wait()
    by_heart = {"preset": "plain", "hidden": [64, 64], "epochs": 300, "learning_rate": 0.01, "drop": ["f"]}
    bp.train(pd.concat([MAY, JUNE]), "bad", model="t-loans", **by_heart).wait()
    bp.train(JUNE, "bad", model="t-loans", start_from="t-loans@1", epochs=2).wait()


@pytest.fixture
def run(server, tmp_path):
    def run(*words, table):
        table.to_csv(tmp_path / "rows.csv", index=False)
        result = CliRunner().invoke(
            backprop, [*words, str(tmp_path / "rows.csv"), "--server", server.address]
        )
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


@pytest.fixture
def page(server):
    def page(versions, table):
        with visitor(server) as web:
            file = {"file": ("rows.csv", table.to_csv(index=False))}
            response = web.post("/compare", params={"version": versions}, files=file)
        assert response.status_code == 200
        return response.text.partition('id="result"')[2].partition("</section>")[0]

    return page


@pytest.mark.parametrize(
    ("version", "table", "count"),
    [(1, MAY, 300), (1, pd.concat([JULY, MAY[:15]]), 15), (2, JUNE[:8], 8), (3, pd.concat([MAY, JULY]), 300)],
)
def test_evaluate_counts_the_rows_that_a_version_or_its_ancestor_learnt(bp, run, version, table, count):
    evaluation = bp.evaluate(f"t-loans@{version}", table)
    assert by_code(evaluation)["rows_trained_on"].serious
    assert evaluation.trained_row_count == pytest.approx(count, abs=3)
    assert "warning: The version was trained on" in run("evaluate", f"t-loans@{version}", table=table)


def test_the_false_positives_of_the_record_are_not_reported(bp):
    evaluation = bp.evaluate("t-loans@3", loans(20_000, seed=9))
    assert evaluation.trained_row_count == 0 and "rows_trained_on" not in by_code(evaluation)


def test_the_verdict_comes_from_the_rows_that_no_version_learnt(bp):
    comparison = bp.compare(["t-loans@1", "t-loans@2"], pd.concat([JUNE] * 20 + [JULY]))
    assert "t-loans@2 is worse than t-loans@1" in comparison.verdict
    assert comparison.left_out_row_count == pytest.approx(6000, abs=4)
    alone = bp.evaluate("t-loans@2", JULY).metrics.log_loss
    assert comparison.evaluations[1].metrics.log_loss == pytest.approx(alone, rel=0.05)


def test_without_enough_new_rows_no_face_gives_a_verdict_or_sets_scores_side_by_side(bp, run, page):
    names, table = ["t-loans@1", "t-loans@2"], pd.concat([JUNE, JULY[:10]])
    comparison = bp.compare(names, table)
    assert comparison.verdict.startswith("No verdict") and "all but 10" in comparison.verdict
    assert not any(each.better for each in comparison.differences)
    for shown in (run("compare", *names, table=table), page(names, table)):
        assert "No verdict" in shown and "log loss" not in shown


def test_recall_of_different_positive_classes_is_not_set_side_by_side(bp, run, page):
    bp.train(MAY, "bad", model="t-other", positive="no", **QUICK).wait()
    for other, is_shown in (("t-loans@3", True), ("t-other@1", False)):
        names = ["t-loans@1", other]
        assert ("\nrecall " in run("compare", *names, table=JULY)) == is_shown
        assert ("<th>recall</th>" in page(names, JULY)) == is_shown


@pytest.mark.parametrize("options", [{}, {"time": "day", "refit": False}, {"trials": 3}], ids=str)
def test_no_export_holds_the_record_or_any_row_s_target(bp, tmp_path, options):
    table = MAY.drop(columns="bad").assign(
        day=pd.date_range("2024-01-01", periods=300), y=3 * MAY["a"] + 1e-3
    )
    version = bp.train(table, "y", model="t-exported", **QUICK, **options).wait()
    file = version.export(tmp_path / "model.safetensors")
    assert not [name for name in load_file(file) if "ancestry" in name]
    copy = bp.models.import_file(file, model="t-copy")
    assert version.evaluation.targets[0].actual
    assert not any(each.targets[0].actual for each in (copy.evaluation, *copy.evaluation.others))
    assert bp.evaluate(version, table).trained_row_count == 300


def test_versions_that_release_0_2_0_stored_are_exported_without_their_record(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/format-0002-2/data", tmp_path / "data")
    with Server(tmp_path, workers=1) as server, server.client() as bp:
        assert any("extras.ancestry.rows" in load_file(blob) for blob in server.blobs())
        exports = [
            bp.models.version(it.name).export(tmp_path / f"{it.name}.safetensors") for it in bp.models.list()
        ]
    assert len(exports) > 2
    assert not [name for file in exports for name in load_file(file) if "ancestry" in name]


def test_an_imported_version_says_that_its_rows_are_unknown_and_so_does_its_heir(bp, tmp_path):
    file = bp.models.version("t-loans@1").export(tmp_path / "model.safetensors")
    copy = bp.models.import_file(file, model="t-imported")
    heir = bp.train(JUNE, "bad", model="t-imported", start_from=copy, epochs=2).wait()
    assert "training rows" in heir.evaluation.rows
    for version in (copy, heir):
        evaluation = bp.evaluate(version, MAY)
        assert evaluation.trained_row_count is None and "training_rows_unknown" in by_code(evaluation)
    assert bp.compare(["t-loans@1", copy], JULY).verdict.endswith("was trained on these rows is unknown.")
    assert bp.evaluate(heir, JUNE).trained_row_count == 300


def visits(patients, seed, each=25):
    """Each patient has a level of their own, which no column tells."""
    random = np.random.default_rng(seed)
    own = random.normal(size=(patients, 4)).round(3).repeat(each, axis=0)
    table = pd.DataFrame(own[:, :3], columns=["height", "weight", "girth"])
    table["dose"] = random.normal(size=len(table))
    table["ref"] = [f"P{seed}-{number}" for number in np.arange(patients).repeat(each)]
    return table.assign(y=table["height"] + table["dose"] + 2 * own[:, 3])


@pytest.mark.parametrize(
    ("options", "columns"),
    [({"group": "ref"}, "y ref"), ({"drop": ["ref"]}, "y ref"), ({"drop": ["ref"]}, "y")],
)
def test_intervals_keep_an_entity_s_rows_together(bp, options, columns):
    names = [
        bp.train(visits(40, seed, 5), "y", model="t-visits", **QUICK, **options).wait() for seed in (0, 1)
    ]
    table = visits(40, seed=2).sample(frac=1, random_state=0)
    first, second = (abs(bp.predict(name, table).values - table["y"]) for name in names)
    by_patient = (second - first).groupby(table["ref"]).mean()
    comparison = bp.compare(names, table[["height", "weight", "girth", "dose", *columns.split()]])
    [mae] = [each for each in comparison.differences if each.metric == "mae"]
    assert mae.upper - mae.lower == pytest.approx(2 * 2.023 * by_patient.sem(), rel=0.05)  # Student's t
    assert comparison.entity_columns
