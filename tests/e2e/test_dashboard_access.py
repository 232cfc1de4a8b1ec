"""Who may see and do what on the dashboard."""

import shlex
import time

import pytest

from backpropd.core.access import Role, add_token
from backpropd.dashboard.session import seal
from tests.e2e.pages import PENGUINS, calls, problems, signed_in, visitor
from tests.harness import Server, wait_until


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A server with a token for each role, a model, and small limits."""
    folder = tmp_path_factory.mktemp("guarded")
    tokens = {role: add_token(folder / "tokens", role, "") for role in Role if role}
    limits = {"max_upload_bytes": 100_000, "max_stream_idle_seconds": 2}
    with Server(folder, workers=1, tokens_file=folder / "tokens", **limits) as server:
        server.tokens = tokens
        server.tokens_file = folder / "tokens"
        with server.client(token=tokens[Role.ADMIN]) as bp:
            server.job = bp.train(PENGUINS, "species", model="kept", hidden=[4], epochs=2)
            server.job.wait()
        yield server
        assert not server.log("internal error")


@pytest.mark.parametrize(
    "headers",
    [{}, {"origin": "http://127.0.0.1:1"}, {"origin": "null"}, {"sec-fetch-site": "same-site"}],
)
def test_only_our_own_pages_may_act_with_or_without_tokens(server, bp, guarded, headers):
    bp.train(PENGUINS, "species", model="open", hidden=[4], epochs=2).wait()
    for web, model in ((visitor(server), "open"), (signed_in(guarded, guarded.tokens[Role.ADMIN]), "kept")):
        del web.headers["origin"]
        refused = web.post(f"/models/{model}/1/promote", data={"alias": "forged"}, headers=headers)
        assert refused.status_code == 403
        assert web.get(f"/models/{model}/forged").status_code == 404


@pytest.mark.parametrize("role", Role)
def test_each_page_needs_the_role_of_its_call(guarded, role):
    job = f"/jobs/{guarded.job.name}"
    dataset = f"/datasets/{guarded.job.dataset}"
    needs = {
        Role.PREDICT: [
            "GET /",
            "GET /models",
            "GET /models/kept",
            "POST /models/kept/1/predict",
            *("POST /models/kept/1/score", "POST /models/kept/1/download", "GET /compare", "POST /compare"),
            *("GET /models/kept/1/drift", "POST /models/kept/1/drift"),
        ],
        Role.TRAIN: [
            *("GET /jobs", "GET /jobs/compare", f"GET {job}", f"POST {job}/cancel", f"POST {job}/resume"),
            *("GET /datasets", "POST /datasets", f"GET {dataset}", f"POST {dataset}/train"),
            *("GET /models/kept/1/trace", "POST /models/kept/1/trace"),
        ],
        Role.ADMIN: ["POST /models/kept/1/promote"],
    }
    web = signed_in(guarded, guarded.tokens[role]) if role else visitor(guarded)
    for needed, requests in needs.items():
        for request in requests:
            status = web.request(*request.split()).status_code
            assert status not in (401, 403) if role >= needed else status == (403 if role else 401), request

    version = web.get("/models/kept/1").text
    assert ("Confusion matrix" in version) == (role >= Role.PREDICT)
    assert (
        ('class="picture' in version) == ('value="4202"' in version) == (role >= Role.TRAIN)
    )  # weights, and a mean
    assert ("Promote" in version) == (role >= Role.ADMIN)


def test_the_cookie_hides_the_token_and_is_no_token_itself(guarded):
    token = guarded.tokens[Role.TRAIN]
    web = visitor(guarded)
    assert "not known" in problems(web.post("/sign-in", data={"token": "bp_wrong"}))["token"]
    answer = web.post("/sign-in", data={"token": f" {token}\n", "next": "/jobs?state=failed"})
    cookie = answer.headers["set-cookie"]
    [value] = web.cookies.values()
    assert answer.headers["location"] == "/jobs?state=failed"
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie
    assert token not in cookie and token.encode().hex() not in cookie
    assert web.get("/metrics").status_code == 401
    assert web.get("/metrics", headers={"authorization": f"Bearer {value}"}).status_code == 401

    page = web.get("/models/kept/1")
    assert token not in page.text and "authorization: Bearer $BACKPROP_TOKEN" in shlex.split(
        calls(page)["curl"]
    )
    web.post("/sign-out")
    assert web.get("/jobs").status_code == 401


def test_an_expired_or_altered_cookie_is_refused(guarded):
    def status(value):
        return visitor(guarded, cookies={"backprop_session_00000000": value}).get("/models").status_code

    token = guarded.tokens[Role.PREDICT]
    now = int(time.time())
    valid = seal(token, now + 60)
    assert status(valid) == 200
    assert status(seal(token, now - 2)) == status(valid[:20] + valid[20:].swapcase()) == status(token) == 401


@pytest.mark.parametrize(
    "wanted", ["//example.com", "/\\example.com", "https://example.com", "/\t/example.com"]
)
def test_signing_in_never_leads_to_another_host(guarded, wanted):
    answer = visitor(guarded).post("/sign-in", data={"token": guarded.tokens[Role.PREDICT], "next": wanted})
    assert answer.headers["location"] == "/"


def test_a_sign_in_works_on_any_replica_until_its_token_is_revoked(guarded, start_server):
    before = guarded.tokens_file.read_text()
    token = add_token(guarded.tokens_file, Role.PREDICT, "")
    replica = start_server(tokens_file=guarded.tokens_file)
    cookies = signed_in(replica, token).cookies
    wait_until(lambda: visitor(guarded, cookies=cookies).get("/models").status_code == 200)
    guarded.tokens_file.write_text(before)
    for server in (guarded, replica):
        wait_until(lambda server=server: visitor(server, cookies=cookies).get("/models").status_code == 401)


def test_uploads_keep_to_the_limits(guarded):
    def stalling():
        yield b"a,b\n"
        time.sleep(3)

    web = signed_in(guarded, guarded.tokens[Role.TRAIN])
    table = b"a,b\n" + b"1,2\n" * 30_000
    for content in (table, iter([table])):  # with a length, and without
        assert "--max-upload-bytes" in problems(web.post("/datasets", content=content))["file"]
    assert "--max-stream-idle-seconds" in problems(web.post("/datasets", content=stalling()))["file"]
    assert web.post("/sign-in", data={"token": "x" * 5000}).status_code == 400
    assert web.get("/datasets").text.count('href="/datasets/ds-') == 1
