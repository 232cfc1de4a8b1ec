import os
import pty
import re
import shutil
import ssl
import subprocess
import sys
from contextlib import suppress

import grpc
import httpx
import pytest

import backprop
from backpropd.core.access import Role, add_token
from tests.certificates import Authority
from tests.e2e.methods import call, every_route, reflected_methods
from tests.e2e.tables import QUICK, blobs
from tests.harness import READY, Server, backpropd, clean_environment, wait_until

# A method that is in none of these needs `train`.
OPEN = {"Check", "Watch", "List", "ServerLive", "ServerReady"}
PREDICT = {
    *(
        "Predict",
        "BatchPredict",
        "StreamBatchPredict",
        "StreamPredict",
        "Evaluate",
        "Compare",
        "MeasureDrift",
        "ServerReflectionInfo",
    ),
    *("GetModel", "ListModels", "GetVersion", "ListVersions", "GetProject", "ListProjects"),
    *("ServerMetadata", "ModelReady", "ModelMetadata", "ModelInfer"),
}
ADMIN = {"PromoteVersion", "RollbackAlias", "DeleteAlias", "DeleteVersion", "DeleteModel"}
ADMIN |= {"CreateProject", "UpdateProject", "DeleteProject", "Prune"}
ADMIN |= {"EnableLog", "DisableLog", "ForgetKeys"}


@pytest.fixture(scope="module")
def tokens_file(tmp_path_factory):
    return tmp_path_factory.mktemp("secrets") / "tokens"


@pytest.fixture(scope="module")
def tokens(tokens_file):
    return {role: add_token(tokens_file, role, "") for role in (Role.PREDICT, Role.TRAIN, Role.ADMIN)}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, tokens_file, tokens):
    with Server(
        tmp_path_factory.mktemp("guarded"), workers=1, tokens_file=tokens_file, log_level="debug"
    ) as server:
        yield server
        assert not any(token in server.log_file.read_text() for token in tokens.values())


def outcome(channel, method, token):
    try:
        next(call(channel, method, [b""], token), None)
    except grpc.RpcError as error:
        return (
            error.code().name if error.code().name in ("UNAUTHENTICATED", "PERMISSION_DENIED") else "let in"
        )
    return "let in"


def test_every_method_refuses_a_missing_token_and_too_low_a_role(server, guarded, tokens):
    with reflected_methods(server) as methods, guarded.channel() as channel:
        assert {method.name for method in methods} >= OPEN | PREDICT | ADMIN
        for method in methods:
            name = method.name
            needed = Role.ADMIN if name in ADMIN else Role.PREDICT if name in PREDICT else Role.TRAIN
            for stranger in (None, "bp_wrong"):
                assert outcome(channel, method, stranger) == (
                    "let in" if name in OPEN else "UNAUTHENTICATED"
                ), name
            for role, token in tokens.items():
                allowed = name in OPEN or role >= needed
                assert outcome(channel, method, token) == ("let in" if allowed else "PERMISSION_DENIED"), name


def test_whoever_may_train_may_delete_an_estimators_scratch_model_and_no_other(guarded, tokens):
    scratch = "sklearn-0123456789abcdef"
    named = "sklearn-churn"
    with guarded.client(token=tokens[Role.TRAIN]) as bp:
        for name in (scratch, named):
            bp.train(blobs(), "label", model=name, **QUICK).wait()
        with guarded.client(token=tokens[Role.PREDICT]) as lower, pytest.raises(backprop.PermissionDenied):
            lower.models.delete(scratch)
        bp.models.delete(scratch)
        with pytest.raises(backprop.PermissionDenied, match="admin"):
            bp.models.delete(named)
        assert [model.name for model in bp.models.list()] == [named]


def test_every_route_but_the_probes_and_signing_in_needs_a_token(guarded, tokens):
    with httpx.Client(
        base_url=guarded.http_url, headers={"origin": guarded.http_url}, trust_env=False
    ) as http:
        let_in = {
            route.path
            for route in every_route()
            if http.request(min(route.methods), re.sub(r"{\w+}", "x", route.path)).status_code != 401
        }
        probes = {"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"}
        assert let_in - {"/sign-in", "/sign-out", "/static/{name}"} == probes
        metrics = http.get("/metrics", headers={"authorization": f"Bearer {tokens[Role.PREDICT]}"})
        assert "backprop_jobs" in metrics.text


def test_tokens_are_added_and_revoked_without_a_restart(guarded, tokens_file):
    before = tokens_file.read_text()
    token = backpropd("token", "--role", "train", "--name", "ci", "--tokens-file", tokens_file).stdout.strip()
    assert token not in tokens_file.read_text()
    assert tokens_file.stat().st_mode & 0o077 == 0

    with guarded.client(token=token) as bp:

        def is_let_in():
            with suppress(backprop.Unauthenticated):
                return bp.jobs.list() is not None

        wait_until(is_let_in)
        with (
            pytest.raises(backprop.BackpropError, match="token is not known"),
            bp.learn("m", inputs=1, outputs=1) as net,
        ):
            tokens_file.write_text(before)
            wait_until(lambda: not is_let_in())
            net.step([0], [1])


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--listen", "0.0.0.0:0"], "--tokens-file"),
        (["--http-listen", "[::]:0"], "--tokens-file"),
        (["--listen", "0.0.0.0:0", "--mesh-provides-tls"], "--tokens-file"),
        (["--listen", ":0", "--tokens-file", __file__], "--tls-cert"),
        (["--tls-cert", __file__], "--tls-key"),
        (["--tokens-file", os.devnull], "holds no token"),
    ],
)
def test_an_unguarded_address_is_refused(tmp_path, flags, advice):
    refused = backpropd("serve", "--data-dir", tmp_path / "data", *flags)
    assert refused.returncode == 1
    assert advice in refused.stderr
    assert not (tmp_path / "data").exists()


def test_mutual_tls_guards_both_listeners_and_renews(start_server, tmp_path):
    ours = Authority(tmp_path / "ours")
    theirs = Authority(tmp_path / "theirs")
    (cert, key) = ours.issue("server")
    caller = ours.issue("caller")
    stranger = theirs.issue("stranger")
    server = start_server(tls_cert=cert, tls_key=key, tls_client_ca=ours.file)

    def grpc_call(authority, pair=(None, None)):
        with server.client(tls_ca=authority.file, tls_cert=pair[0], tls_key=pair[1]) as bp:
            return bp.jobs.list()

    def get(path, authority, pair=None):
        context = ssl.create_default_context(cafile=authority.file)
        if pair:
            context.load_cert_chain(*pair)
        url = server.http_url.replace("127.0.0.1", "localhost") + path
        return httpx.get(url, verify=context, trust_env=False).status_code

    assert grpc_call(ours, caller) == []
    assert [get("/metrics", ours, caller), get("/metrics", ours), get("/readyz", ours)] == [200, 401, 200]
    for uninvited in (lambda: grpc_call(ours), lambda: grpc_call(ours, stranger), server.client().jobs.list):
        with pytest.raises(backprop.Unavailable):
            uninvited()
    with pytest.raises(httpx.TransportError):
        get("/metrics", ours, stranger)

    for renewed, served in zip(theirs.issue("server"), (cert, key), strict=True):
        shutil.copyfile(renewed, served)
    assert grpc_call(theirs, caller) == []
    assert [get("/metrics", theirs, caller), get("/metrics", theirs)] == [200, 401]


def test_an_internal_error_gives_an_id_and_no_traceback(start_server):
    server = start_server(workers=0)
    shutil.rmtree(server.data_dir / "blobs")
    with server.client() as bp, pytest.raises(backprop.Internal) as raised:
        bp.datasets.upload(blobs())
    [entry] = server.log("internal error")
    assert raised.value.message.endswith(entry["error_id"])
    assert "Traceback" in entry["exception"]
    assert str(server.data_dir) not in raised.value.message


FORGERY = 'x\n{"event": "forged"}\n\x1b[2J\x9b\u202e'


def test_users_text_cannot_forge_a_log_line(server, bp):
    with pytest.raises(backprop.InvalidArgument):
        bp.train(blobs(), FORGERY, model="forged", **QUICK)
    assert "forged" in server.log("call refused")[-1]["error"]
    assert server.log("call refused")[-1]["request"]
    assert not server.log("forged")


def test_users_text_cannot_drive_the_servers_terminal(tmp_path):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "backpropd", "serve", "--workers", "0", "--data-dir", tmp_path]
    env = clean_environment(BACKPROPD_LISTEN="127.0.0.1:0", BACKPROPD_HTTP_LISTEN="127.0.0.1:0")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, text=True, env=env) as process:
        try:
            with (
                backprop.Client(READY.match(process.stdout.readline())[1]) as bp,
                suppress(backprop.InvalidArgument),
            ):
                bp.jobs.get(FORGERY)
            shown = os.read(screen, 65536).decode()
        finally:
            process.kill()
    assert "call refused" in shown
    assert '"level"' not in shown, "a terminal gets the readable form"
    assert not any(raw in shown for raw in ("\x1b[2J", "\x9b", "\u202e", '\n{"event'))
