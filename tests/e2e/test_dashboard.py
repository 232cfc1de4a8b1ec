"""The dashboard over plain HTTP. tests/browser drives it in Chromium."""

import csv
import html
import json
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backprop.scores import score_text
from backpropd.dashboard.charts import thin
from tests.e2e.pages import PENGUINS, calls, problems, visitor
from tests.harness import clean_environment, wait_until

AWKWARD = ["it's $(touch made) `id` !x", '"\\ <b>\x1b[2J\u202e é']


@pytest.fixture(scope="module")
def web(server):
    with visitor(server, follow_redirects=True) as client:
        yield client


@pytest.fixture(scope="module")
def job(bp):
    job = bp.train(PENGUINS, "species", model="shown", hidden=[4], epochs=20)
    job.wait()
    return job


def test_a_file_becomes_a_model_with_the_settings_of_the_form(web, bp):
    dataset = web.post("/datasets?name=birds.csv&kinds=year%3Dcategory", content=PENGUINS.read_bytes())
    assert "344 rows" in dataset.text
    form = {
        "targets": "0",
        "model": "formed",
        "drop": ["1", "6"],
        "hidden": "5, 4",
        "epochs": "3",
        "nonce": "n",
    }
    first, again = (web.post(f"{dataset.url.path}/train", data=form).url for _ in range(2))
    assert first == again != web.post(f"{dataset.url.path}/train", data=form | {"epochs": "2"}).url

    version = bp.jobs.get(first.path.rpartition("/")[2]).wait()
    assert (version.spec.hidden, version.spec.epochs, version.spec.drop) == ([5, 4], 3, ["island", "sex"])
    assert version.signature.inputs[-1].kind == "category"
    web.post(f"/models/formed/{version.number}/promote", data={"alias": "canary"})
    assert bp.models.get("formed").aliases == {"canary": version.number}


def test_the_chart_holds_each_of_the_jobs_losses_once_however_often_it_is_seen(web, job):
    epochs = list(job.watch())
    chart, again = (
        json.loads(re.search(r"id=\"loss\".*? data-chart='(.*?)'", web.get(f"/jobs/{job.name}").text)[1])
        for _ in range(2)
    )
    assert again == chart
    training, validation = chart["lines"]
    assert training["y"] == pytest.approx([epoch.train_loss for epoch in epochs], rel=1e-5)
    assert validation["y"] == pytest.approx([epoch.validation_loss for epoch in epochs], rel=1e-5)
    assert chart["marks"] == [{"x": job.progress.best_epoch, "label": "best"}]


@given(st.integers(1, 200_000), st.integers(0, 99))
def test_a_thinned_curve_keeps_its_ends_and_extremes(length, seed):
    values = np.random.default_rng(seed).normal(size=length)
    places = thin(values).tolist()
    assert len(places) <= 802 and places == sorted(set(places))
    assert {0, length - 1, values.argmin(), values.argmax()} <= set(places) and places[-1] < length


def test_a_failed_job_shows_its_error(web, bp):
    job = bp.train(PENGUINS, "body_mass_g", model="lost", preset="plain", optimizer="sgd", learning_rate=1e6)
    wait_until(lambda: bp.jobs.get(job.name).state == "failed")
    page = web.get(f"/jobs/{job.name}").text
    assert "diverged" in page and "Resume" not in page
    assert job.name in web.get("/jobs?state=failed").text
    assert job.name not in web.get("/jobs?state=succeeded").text


def test_a_version_outlives_its_job_and_dataset(web, bp):
    job = bp.train(PENGUINS, "body_mass_g", model="orphan", separate=True, epochs=1)
    job.wait()
    bp.datasets.delete(job.dataset)
    assert "a deleted dataset" in web.get(f"/jobs/{job.name}").text
    bp.jobs.delete(job.name)
    page = web.get("/models/orphan/latest").text
    assert "Predicted against actual" in page and job.name not in page


def test_a_cancelled_job_offers_to_resume_only_while_its_table_is_there(web, bp):
    job = bp.train(PENGUINS, "species", model="halted", separate=True, epochs=5_000_000, patience=0).cancel()
    assert "Resume" in web.get(f"/jobs/{job.name}").text
    bp.datasets.delete(job.dataset)
    assert "Resume" not in web.get(f"/jobs/{job.name}").text


def test_every_list_says_which_rows_a_score_is_on(web, bp, job):
    plain = bp.train(PENGUINS, "species", model="shown-plain", preset="plain", epochs=2)
    plain.wait()
    both = f"/jobs/compare?job={job.name}&job={plain.name}"
    for path in ("/jobs?model=shown-plain", both, "/models", "/models/shown-plain", "/models/shown-plain/1"):
        assert "training rows (optimistic)" in web.get(path).text, path
    listed = web.get("/jobs?model=shown").text
    assert "optimistic" not in listed and f"on {job.evaluation.rows}" in listed
    assert score_text("accuracy", job.evaluation.metrics.accuracy) in listed


def test_training_that_would_break_a_models_callers_needs_confirmation(web, bp, job):
    def train(**form):
        form = {"targets": "0", "model": "asked", "epochs": "1"} | form
        answer = web.post(f"/datasets/{job.dataset}/train", data=form)
        if answer.url.path.startswith("/jobs/"):
            return bp.jobs.get(answer.url.path.rpartition("/")[2]).wait().name
        return html.unescape(answer.text)

    assert [train(), train(drop="1")] == ["asked@1", "asked@2"]
    assert "Unlike asked@2, it needs 'island'" in train()
    assert "predicts 'sex' in place of 'species'" in train(targets="6")
    assert train(targets="6", replace="asked") == "asked@3"

    bp.models.promote("asked@1")
    assert "not been promoted yet" in web.post("/models/asked/3/promote", data={"alias": "prod"}).text
    assert (
        "name the alias"
        in problems(web.post("/models/asked/2/promote", data={"alias": " "}))["alias"].lower()
    )
    assert bp.models.get("asked").aliases == {"prod": 1}
    web.post("/models/asked/3/promote", data={"alias": "prod", "despite": "prod"})
    assert bp.models.get("asked").aliases == {"prod": 3}


def test_the_trace_starts_from_a_mispredicted_row_and_shows_the_updates(web, bp):
    rows = [{"x": n + 0.5, "y": "low" if n < 50 or n == 90 else "high"} for n in range(100)]
    bp.train(rows, "y", model="missed", preset="plain", hidden=[4], epochs=100, learning_rate=0.02).wait()
    assert re.findall(r'name="column\d" value="(.*?)"', web.get("/models/missed/1/trace").text) == [
        "90.5",
        "low",
    ]
    last = web.post("/models/missed/1/trace", data={"column0": "90.5", "column1": "low", "stage": "99"}).text
    _, gradient, change = map(float, re.findall(r'<td class="figure">(.*?)</td>', last)[:3])
    assert change and change == pytest.approx(-0.02 * gradient, rel=0.01)


def test_a_file_is_scored_and_its_predictions_are_downloaded(web, bp, job):
    scored = web.post("/models/shown/1/score", content=PENGUINS.read_bytes()).text
    assert (
        score_text("accuracy", bp.evaluate("shown@1", PENGUINS).metrics.accuracy)
        in scored.partition('id="result"')[2]
    )
    answer = web.post("/models/shown/1/download?keep=island", content=PENGUINS.read_bytes())
    table, _, page = answer.text.partition("\0")
    rows = list(csv.DictReader(table.splitlines()))
    assert [row["prediction"] for row in rows] == bp.predict("shown@1", PENGUINS).values.tolist()
    assert rows[0]["island"] == "Torgersen" and "344 rows predicted by shown@1" in page
    assert (
        "isle"
        in problems(web.post("/models/shown/1/download?keep=isle", content=PENGUINS.read_bytes()))["keep"]
    )


@pytest.mark.parametrize(("path", "status"), [("/jobs/", 200), ("/models/shown/", 200), ("/jobs/a/b", 404)])
def test_a_trailing_slash_or_an_unknown_path_gets_an_html_page(web, job, path, status):
    answer = web.get(path)
    assert (answer.status_code, answer.headers["content-type"][:9]) == (status, "text/html")


def test_text_is_typed_into_a_box_and_quoted_as_a_reason(web, bp):
    random = np.random.default_rng(0)
    fillers = random.choice(["the", "room", "was", "our", "stay", "food", "and", "very", "hotel"], (400, 8))
    rows = [
        {"review": " ".join([*words, ["lovely", "filthy"][n % 2]]), "y": ["good", "bad"][n % 2]}
        for n, words in enumerate(fillers)
    ]
    bp.train(rows, "y", model="worded").wait()
    page = web.post("/models/worded/1/predict", data={"column0": "a <filthy> room"}).text
    assert "<strong>bad</strong>" in page and "review = a &lt;filthy&gt; room" in page
    assert re.search(r'<textarea[^>]*name="column0"', page)
    assert web.get("/models/worded/1/trace").status_code < 500


def test_a_version_with_no_interval_still_answers_and_says_why(web, bp):
    bp.train(PENGUINS, "body_mass_g", model="unsure", preset="plain", epochs=2).wait()
    page = web.post("/models/unsure/1/predict", data={"interval": "0.9"})
    assert page.status_code == 200 and "<strong>" in page.text and "held-out rows" in page.text
    assert "interval" not in calls(page)["curl"]
    assert "no rows in the recent calls" in web.get("/models/unsure/1/drift").text


def test_a_live_networks_version_can_be_stepped_through(web, bp):
    with bp.learn("taught", inputs=2, outputs=1) as network:
        network.commit()
    assert "has no scores" in web.get("/models/taught/1").text
    assert "The sample goes in" in web.get("/models/taught/1/trace").text


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("hidden", "8 wide", "'8 wide' is not a list of numbers separated by commas"),
        ("epochs", "many", "'many' is not a whole number"),
        ("learning_rate", "-1", "learning_rate must be above 0"),
        ("task", "guess", "choose from classification"),
        ("model", "my model", "is not a valid name"),
        ("targets", "99", "no column at place '99'"),
    ],
)
def test_a_bad_setting_is_explained_beside_its_field(web, job, field, value, message):
    answer = web.post(f"/datasets/{job.dataset}/train", data={"targets": "0", "model": "m", field: value})
    assert answer.status_code == 400
    assert message in problems(answer)[field]


def test_a_bad_file_cell_or_alias_is_explained_beside_its_field(web, job):
    assert "the table is empty" in problems(web.post("/datasets", content=b""))["file"]
    assert "encoding" in problems(web.post("/datasets?encoding=morse", content=b"a,b\n1,2\n"))
    answer = web.post("/models/shown/1/predict", data={"column3": "deep"})
    assert "'deep' is not a number" in problems(answer)["column3"] and 'value="deep"' in answer.text
    assert "cannot be an alias" in problems(web.post("/models/shown/1/promote", data={"alias": "7"}))["alias"]


@settings(max_examples=40)
@given(st.sampled_from(["", "0", "-1", "nan", "1e999", "9" * 5000, "²", "\0", "{{x}}"]) | st.text(max_size=8))
def test_no_value_breaks_a_page(web, job, value):
    names = [
        "page",
        "state",
        "model",
        "job",
        "from",
        "stage",
        "column1",
        "column2",
        "skip_rows",
        "size",
        "seed",
    ]
    fields = dict.fromkeys(names, value)
    for name in ("page", "state", "model"):
        assert web.get("/jobs", params={name: value}).status_code < 500
    for path in ("/jobs/compare", f"/datasets/{job.dataset}", "/models/shown"):
        assert web.get(path, params=fields).status_code < 500
    for path in ("/models/shown/1/predict", "/models/shown/1/trace", f"/datasets/{job.dataset}/train"):
        assert web.post(path, data=fields).status_code < 500


def test_code_snippets_reproduce_the_pages_prediction_for_any_column_names(web, bp, tmp_path):
    rows = [{AWKWARD[0]: n * 0.3, AWKWARD[1]: AWKWARD[n % 2], "y": n + 40.5 * (n % 2)} for n in range(50)]
    version = bp.train(rows, "y", model="awkward", epochs=5).wait()
    page = web.post("/models/awkward/1/predict", data={"column0": "2.5", "column1": AWKWARD[0]})
    shown = calls(page)
    answer = float(re.search(r"<strong>(.*?)</strong>", page.text)[1])
    assert all(line.isprintable() for call in shown.values() for line in call.split("\n"))

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=clean_environment(), text=True)

    def words(call):
        """What a real shell hands to the program."""
        return run("bash", "-c", f"printf '%s\\0' {call}").split("\0")[:-1]

    record = dict(zip([field.name for field in version.signature.inputs], [2.5, AWKWARD[0]], strict=True))
    assert bp.predict("awkward", [record]).values[0] == pytest.approx(answer, rel=1e-5)
    assert float(run(sys.executable, "-c", shown["Python"]).strip("[] \n")) == pytest.approx(answer, rel=1e-5)
    _, url, _, header, _, body = words(shown["curl"])
    assert json.loads(body) == {"records": [record]}
    assert web.post(url, content=body, headers=[header.split(": ")]).status_code == 200
    *_, body, address, _ = words(shown["grpcurl"])
    assert (json.loads(body), address) == ({"model": "awkward@1", "rows": {"records": [record]}}, bp.address)
    assert not list(tmp_path.iterdir())


def test_pages_allow_only_our_own_scripts_which_are_compressed_and_cached(web):
    for page in (web.get("/datasets"), web.get("/jobs/job-absent")):
        policy = page.headers["content-security-policy"].split("; ")
        assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy)
    bundle = web.get(re.search(r'data-plotly="(.*?)"', page.text)[1])
    assert "plotly.js" in bundle.text[:100] and "immutable" in bundle.headers["cache-control"]
    assert bundle.num_bytes_downloaded < len(bundle.content) / 2
    assert web.get("/static/dashboard.js?v=other").headers["cache-control"] == "no-cache"
    assert web.get("/static/page.py").status_code == 404


def test_the_server_starts_without_importing_the_dashboards_libraries():
    program = "import sys, backpropd.app; print(*{'jinja2', 'plotly', 'backprop.cli'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", program], text=True).strip()
