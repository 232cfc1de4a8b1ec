import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import numpy as np
import pytest
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

import backprop
from backprop.cli import backprop as command
from backpropd.core.access import Role, add_token, digest_of
from backpropd.core.call_metrics import MAX_LABEL_SETS
from tests.e2e.pages import calls, signed_in
from tests.e2e.tables import ENDLESS, QUICK, SEARCH, blobs
from tests.harness import Server, backpropd, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::backprop.ModelWarning")

ROW = {"x0": 1, "x1": 0, "x2": 0, "x3": 0}


@pytest.fixture(scope="module")
def shared(tmp_path_factory, new_backend):
    """A server with tokens. Each test has projects of its own."""
    folder = tmp_path_factory.mktemp("teams")
    tokens_file = folder / "tokens"
    operator = add_token(tokens_file, Role.ADMIN, "ops")
    flags = {"workers": 2, "serving_processes": 2, "tokens_file": tokens_file, "checkpoint_seconds": 0.1}
    with Server(folder, **flags, **new_backend()) as server, server.client(token=operator) as ops:
        server.tokens_file = tokens_file
        server.operator = operator
        server.ops = ops
        yield server
        assert not server.log("internal error")
        assert not re.search(r"bp_[\w-]{20}", server.log_file.read_text())


def new_token(server, role, name, project):
    token = add_token(server.tokens_file, role, name, project)
    headers = {"authorization": f"Bearer {token}"}
    for process in server.serving_processes():
        with server.http_connection_to(process) as http:
            wait_until(lambda: http.get("/v2", headers=headers).status_code == 200)
    wait_until(lambda: all(get(server, "/v2", token).status_code == 200 for _ in range(10)))
    return token


def get(server, path, token):
    return httpx.get(server.http_url + path, headers={"authorization": f"Bearer {token}"}, trust_env=False)


def samples(server, token, name=""):
    families = text_string_to_metric_families(get(server, "/metrics", token).text)
    return [sample for family in families for sample in family.samples if sample.name.startswith(name)]


def run(server, *words, token=None):
    environment = {"BACKPROP_TOKEN": token or server.operator, "BACKPROP_SERVER": server.address}
    return CliRunner().invoke(command, words, env=environment, catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def twins(shared):
    """Two projects with a model named `churn` each, and what those answer for ROW."""
    answers = {}
    for seed, project in enumerate(("north", "south")):
        shared.ops.projects.create(project)
        with shared.client(token=shared.operator, project=project) as bp:
            bp.train(blobs(seed=seed), "label", model="churn", seed=seed, **QUICK).wait()
            answers[project] = bp.predict("churn", ROW).probabilities
    assert not np.allclose(*answers.values())
    return answers


def test_a_name_answers_from_the_callers_own_project_on_every_transport(shared, twins, monkeypatch):
    for project, expected in twins.items():
        token = new_token(shared, Role.PREDICT, "app", project)
        with shared.client(token=token) as bp:
            for _ in range(30):  # enough for the SDK to keep a stream
                np.testing.assert_array_equal(bp.predict("churn", ROW).probabilities, expected)
        headers = {"authorization": f"Bearer {shared.operator}", "backprop-project": project}
        reply = httpx.post(
            f"{shared.http_url}/v1/models/churn/predict", json=ROW, headers=headers, trust_env=False
        )
        np.testing.assert_allclose(reply.json()["probabilities"], expected, rtol=1e-6)
    monkeypatch.setenv("BACKPROP_PROJECT", "north")
    with shared.client(token=shared.operator) as bp:
        np.testing.assert_array_equal(bp.predict("churn", ROW).probabilities, twins["north"])
    with pytest.raises(backprop.NotFound, match="no model named 'churn'"):
        shared.ops.predict("churn", ROW)


def test_metrics_carry_the_version_and_a_projects_token_reads_only_its_own(shared, twins):
    for project, rows in (("north", 300), ("south", 700)):
        with shared.client(token=shared.operator, project=project) as bp:
            before = bp.drift("churn").row_count
            bp.predict("churn", blobs(rows))
            assert bp.drift("churn").row_count == before + rows
    wanted = {"method": "Predict", "code": "OK", "project": "north", "model": "churn", "version": "churn@1"}
    own = samples(shared, new_token(shared, Role.PREDICT, "monitor", "north"))
    assert {sample.labels.get("project") for sample in own} == {"north"}
    assert wanted in [sample.labels for sample in own]
    assert {"backprop_call_seconds_bucket", "backprop_drifted_columns"} <= {sample.name for sample in own}
    everything = samples(shared, shared.operator)
    assert {sample.labels.get("project") for sample in everything} >= {None, "north", "south"}


def test_the_series_of_calls_are_bounded_and_every_call_still_counts(start_server):
    server = start_server(workers=0)
    calls = MAX_LABEL_SETS + 50
    with httpx.Client(base_url=server.http_url, trust_env=False) as http:
        for number in range(calls):
            http.get("/v2", headers={"backprop-project": f"p{number}"})
    counted = [each for each in samples(server, "x", "backprop_calls_total") if each.labels["method"] == "v2"]
    assert (len(counted), sum(each.value for each in counted)) == (MAX_LABEL_SETS + 1, calls)


def test_only_an_admin_of_the_whole_server_manages_projects(shared):
    shared.ops.projects.create("managed", max_running_jobs=1)
    words = ["token", "--tokens-file", shared.tokens_file, "--role", "admin", "--project"]
    assert "not a valid name" in backpropd(*words, "two words").stderr
    token = backpropd(*words, "managed").stdout.strip()
    new_token(shared, Role.PREDICT, "only to wait for the file", "managed")
    with shared.client(token=token) as bp:
        assert [project.name for project in bp.projects.list()] == [bp.projects.get().name] == ["managed"]
        for act in (bp.projects.create, bp.projects.update, bp.projects.delete):
            with pytest.raises(backprop.PermissionDenied, match="whole server"):
                act("managed")
        bp.datasets.delete(bp.datasets.upload(blobs()))
        assert bp.events()[0].actor == f"sha256:{digest_of(token)[:8]}"
        shared.ops.projects.delete("managed")
        with pytest.raises(backprop.NotFound, match="no project named 'managed'"):
            bp.datasets.upload(blobs())


def test_a_stream_ends_if_its_token_is_moved_to_another_project(shared, twins):
    token = new_token(shared, Role.TRAIN, "mover", "north")
    with shared.client(token=token) as bp, bp.learn("moved", inputs=1, outputs=1) as net:
        lines = shared.tokens_file.read_text()
        shared.tokens_file.write_text(
            lines.replace(f"north sha256:{digest_of(token)}", f"south sha256:{digest_of(token)}")
        )
        wait_until(lambda: bp.projects.get().name == "south")
        with pytest.raises(backprop.PermissionDenied):
            net.commit()


def test_every_change_has_one_event_which_outlives_it_and_is_logged(shared, tmp_path):
    shared.ops.projects.create("audited")
    ann = new_token(shared, Role.TRAIN, f"ann {shared.operator}", "audited")
    with shared.client(token=ann) as bp, shared.client(token=shared.operator, project="audited") as admin:
        job = bp.train(blobs(), "label", model="m", **QUICK)
        bp.models.import_file(job.wait().export(tmp_path / "m.safetensors"), model="m")
        for version in ("m@1", "m@2", "m@2"):
            admin.models.promote(version)
        admin.models.rollback("m")
        with pytest.raises(backprop.FailedPrecondition):
            admin.models.delete("m")
        admin.models.delete_alias("m", "prod")
        endless = bp.train(bp.datasets.get(job.dataset), "label", model="other", **ENDLESS)
        endless.cancel().cancel().resume().cancel()
        with bp.learn("live", inputs=1, outputs=1) as net:
            net.commit()
        admin.models.delete("m@2")
        admin.models.delete("m")
        bp.jobs.delete(job)
        bp.datasets.delete(job.dataset)
        events = bp.events()[::-1]
        assert bp.events("m", limit=3) == [event for event in events if event.model == "m"][:-4:-1]

    assert [(event.actor.split()[0], event.action, event.resource) for event in events] == [
        ("ops", "create_project", "audited"),
        ("ann", "upload", job.dataset),
        ("ann", "train", job.name),
        ("ann", "publish", "m@1"),
        ("ann", "export", "m@1"),
        ("ann", "import", "m@2"),
        ("ops", "promote", "m@1"),
        ("ops", "promote", "m@2"),
        ("ops", "rollback", "m@1"),
        ("ops", "unalias", "m@1"),
        ("ann", "train", endless.name),
        ("ann", "cancel", endless.name),
        ("ann", "resume", endless.name),
        ("ann", "cancel", endless.name),
        ("ann", "publish", "live@1"),
        ("ops", "delete", "m@2"),
        ("ops", "delete", "m"),
        ("ann", "delete", job.name),
        ("ann", "delete", job.dataset),
    ]
    assert shared.operator not in str(events)
    logged = [line for line in shared.log("audit") if line["project"] == "audited"]
    assert sorted((line["actor"], line["action"], line["resource"]) for line in logged) == sorted(
        (event.actor, event.action, event.resource) for event in events
    )
    assert re.search(r"ops +rollback +m@1 +prod, in place of m@2", run(shared, "events", "m", token=ann))


def test_past_the_stored_bytes_writes_are_refused_and_deleting_makes_room(shared):
    assert "0 bytes of 30.0 kB" in run(shared, "projects", "create", "small", "--max-stored-bytes", "30kB")
    with shared.client(token=shared.operator, project="small") as bp:
        dataset = bp.datasets.upload(blobs())
        with pytest.raises(
            backprop.ResourceExhausted, match=r"'small' stores .* of its quota of 30,000, and"
        ):
            bp.datasets.upload(blobs(5000))
        job = bp.train(dataset, "label", model="wide", preset="plain", hidden=[100, 100], epochs=1)
        with pytest.raises(backprop.JobFailed, match="quota"):
            job.wait()
        bp.projects.update("small", max_stored_bytes=0)
        version = job.resume().wait()
        shown = json.loads(run(shared, "projects", "get", "--project", "small", "--json"))
        assert shown["stored_bytes"] == dataset.size_bytes + version.size_bytes

        run(shared, "projects", "update", "small", "--max-stored-bytes", "20KiB")
        with pytest.raises(backprop.ResourceExhausted, match="quota of 20,480"):
            bp.train(dataset, "label", model="refused", **QUICK)
        assert bp.predict("wide", ROW).version == "wide@1"
        bp.models.delete("wide")
        bp.datasets.upload(blobs(seed=1))


def test_a_project_at_its_running_jobs_leaves_the_other_worker_to_others(shared):
    shared.ops.projects.create("capped", max_running_jobs=1)
    with shared.client(token=shared.operator, project="capped") as bp:
        dataset = bp.datasets.upload(blobs())
        first = bp.train(dataset, "label", model="first", **ENDLESS)
        search = bp.train(dataset, "label", model="search", **SEARCH)
        wait_until(lambda: first.refresh().state == "running")
        shared.ops.train(blobs(), "label", model="unhindered", **QUICK).wait()
        assert search.refresh().state == "queued"
        assert re.search(r"capped +1 of 1 +1 ", run(shared, "projects", "list"))
        first.cancel()
        seen = set()
        while not search.refresh().done:
            seen.add(bp.projects.get().running_jobs)
        assert (search.state, max(seen)) == ("succeeded", 1)


def test_racing_uploads_to_two_processes_fill_the_quota_and_no_more(shared):
    size = shared.ops.datasets.upload(blobs()).size_bytes
    shared.ops.projects.create("raced", max_stored_bytes=5 * size + size // 2)

    def upload(seed):
        with (
            shared.client(token=shared.operator, project="raced") as bp,
            suppress(backprop.ResourceExhausted),
        ):
            return bp.datasets.upload(blobs(seed=seed))

    with ThreadPoolExecutor(8) as pool:
        assert len(list(filter(None, pool.map(upload, range(24))))) == 5
    assert shared.ops.projects.get("raced").stored_bytes == 5 * size


def test_the_dashboard_remembers_the_chosen_project_and_an_action_keeps_its_pages(shared, twins):
    web = signed_in(shared, shared.operator)
    assert web.get("/models/churn/1").status_code == 404
    assert 'href="/?project=north"' in web.get("/projects").text
    web.get("/?project=north")
    page = web.get("/models/churn/1")
    assert 'data-project="north"' in page.text
    assert all("north" in call for call in calls(web.post("/models/churn/1/predict")).values())

    web.get("/?project=south")  # in another tab
    web.post("/models/churn/1/promote?project=north", data={"alias": "live", "despite": "live"})
    for project, aliases in (("north", {"live": 1}), ("south", {})):
        with shared.client(token=shared.operator, project=project) as bp:
            assert bp.models.get("churn").aliases == aliases

    web.post("/sign-in", data={"token": new_token(shared, Role.TRAIN, "sam", "south")})
    assert 'data-project="south"' in web.get("/jobs").text
    assert "north" not in web.get("/projects").text
