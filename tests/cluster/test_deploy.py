"""The manifests and alert rules in deploy/."""

import re
import ssl
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pandas as pd
import pytest
import yaml

import backprop
from backpropd.core.access import Role, add_token
from tests.cluster.daemon import ROOT, run, tool
from tests.cluster.kubernetes import api_server
from tests.cluster.pod import Pod
from tests.e2e.tables import QUICK, blobs
from tests.harness import clean_environment, wait_until

DEPLOY = ROOT / "deploy"
DRY_RUN = ("apply", "--dry-run=server", "--warnings-as-errors")
READ_BYTES_PER_UPLOAD_BYTE = 26  # docs/operations.md adds them up

overlays = pytest.mark.parametrize("name", ["standalone", "cluster"])


def rendered(name):
    return list(yaml.safe_load_all(run(tool("kubectl"), "kustomize", DEPLOY / name)))


def workloads(overlay):
    return [each for each in overlay if each["kind"] in ("StatefulSet", "Deployment")]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("kubernetes")) as api:
        # Its labels turn the restricted profile on, but only once it really exists.
        made = api.kubectl("apply", "-n", "backprop", "-f", DEPLOY / "common/namespace.yaml")
        assert made.returncode == 0, made.stderr
        yield api.kubectl


@overlays
def test_an_api_server_accepts_the_overlay_under_the_restricted_profile(kubectl, name):
    result = kubectl(*DRY_RUN, "-k", DEPLOY / name)
    assert (result.returncode, result.stderr) == (0, "")


def test_the_cron_job_is_accepted_and_its_commands_retrain_and_promote(kubectl, services, start, tmp_path):
    result = kubectl(*DRY_RUN, "-n", "backprop", "-f", DEPLOY / "retrain/cronjob.yaml")
    assert (result.returncode, result.stderr) == (0, "")

    cron_job = yaml.safe_load((DEPLOY / "retrain/cronjob.yaml").read_text())
    pod = cron_job["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    secret = {
        "token": add_token(tmp_path / "tokens", Role.TRAIN, "monthly"),
        "admin-token": add_token(tmp_path / "tokens", Role.ADMIN, "gate"),
    }
    cert, key = services.authority.issue("backprop")
    server = start(workers=1, tokens_file=tmp_path / "tokens", tls_cert=cert, tls_key=key)
    given = {"BACKPROP_SERVER": server.address, "BACKPROP_TLS_CA": str(services.authority.file)}
    pd.DataFrame(blobs(4000, seed=1)).to_csv(tmp_path / "churn.csv", index=False)
    pd.DataFrame(blobs(1000, seed=2)).to_csv(tmp_path / "churn-later.csv", index=False)
    with server.client(token=secret["admin-token"], tls_ca=services.authority.file) as bp:
        bp.models.promote(bp.train(blobs(), "label", model="churn", **QUICK).wait())
        for container in [*pod["initContainers"], *pod["containers"]]:
            env = {
                each["name"]: given.get(each["name"]) or secret[each["valueFrom"]["secretKeyRef"]["key"]]
                for each in container["env"]
            }
            words = [word.replace("/tables", str(tmp_path)) for word in container["args"]]
            run(Path(sys.executable).with_name(*container["command"]), *words, env=clean_environment(**env))
        version = bp.models.version("churn@prod")
    assert (version.lineage.dataset_display_name, version.tags) == ("churn.csv", {"trigger": "monthly"})


def test_that_api_server_refuses_a_pod_that_may_be_root(kubectl):
    [workload] = workloads(rendered("standalone"))
    del workload["spec"]["template"]["spec"]["securityContext"]["runAsNonRoot"]
    result = kubectl(*DRY_RUN, "-f", "-", stdin=yaml.safe_dump(workload))
    assert result.returncode == 1
    assert 'PodSecurity "restricted' in result.stderr


@overlays
def test_every_selector_finds_pods_and_no_secret_is_committed(name):
    overlay = rendered(name)
    pods = [workload["spec"]["template"]["metadata"]["labels"] for workload in workloads(overlay)]
    for each in overlay:
        assert each["kind"] != "Secret"
        spec = each.get("spec", {})
        if selector := spec.get("selector") or spec.get("podSelector"):
            assert any(selector.get("matchLabels", selector).items() <= pod.items() for pod in pods), each
        if target := spec.get("scaleTargetRef"):
            assert target["name"] in [workload["metadata"]["name"] for workload in workloads(overlay)]


@overlays
def test_the_gateway_routes_lead_to_the_service_and_verify_it(name):
    overlay = rendered(name)
    [service] = [each for each in overlay if each["kind"] == "Service" and "clusterIP" not in each["spec"]]
    metadata = service["metadata"]
    ports = {port["name"]: port["port"] for port in service["spec"]["ports"]}
    gateway = rendered("gateway")
    assert {each["metadata"]["namespace"] for each in gateway} == {metadata["namespace"]}
    specs = {each["kind"]: each["spec"] for each in gateway}
    for kind, port in {"GRPCRoute": "grpc", "HTTPRoute": "https"}.items():
        assert specs[kind]["rules"][0]["backendRefs"] == [{"name": metadata["name"], "port": ports[port]}]
    policy = specs["BackendTLSPolicy"]
    assert policy["targetRefs"][0]["name"] == metadata["name"]
    assert policy["validation"]["hostname"] == "{name}.{namespace}.svc".format(**metadata)


def test_the_scratch_volume_holds_all_that_the_limits_let_in():
    overlay = rendered("cluster")
    [settings] = [each["data"] for each in overlay if each["kind"] == "ConfigMap"]
    waiting, upload = (int(settings[f"BACKPROPD_MAX_{name}_BYTES"]) for name in ("SCRATCH", "UPLOAD"))
    for workload in workloads(overlay):
        pod = workload["spec"]["template"]["spec"]
        sizes = {each["name"]: each["emptyDir"]["sizeLimit"] for each in pod["volumes"] if "emptyDir" in each}
        sizes["requested"] = pod["containers"][0]["resources"]["requests"]["ephemeral-storage"]
        sizes = {name: int(size.removesuffix("Gi")) * 2**30 for name, size in sizes.items()}
        if pod["containers"][0]["args"] == ["serve"]:
            assert waiting + READ_BYTES_PER_UPLOAD_BYTE * upload < sizes["data"]
        assert sizes["data"] + sizes["tmp"] <= sizes["requested"]


def test_the_only_pod_stays_reachable_while_it_is_not_ready():
    [service] = [each for each in rendered("standalone") if each["kind"] == "Service"]
    assert service["spec"]["publishNotReadyAddresses"]


@overlays
def test_the_pods_start_as_their_manifests_say_and_serve_a_job(name, services, backend, tmp_path_factory):
    tokens = tmp_path_factory.mktemp("secrets") / "tokens"
    token = add_token(tokens, Role.TRAIN, "")
    authority = services.authority.file
    cert, key = services.authority.issue("backprop")
    secrets = {
        "backprop-tokens": {"tokens": tokens.read_text()},
        "backprop-tls": {"tls.crt": cert.read_text(), "tls.key": key.read_text()},
        "backprop-backend": {f"BACKPROPD_{flag.upper()}": value for flag, value in backend.items()}
        | {"AWS_ENDPOINT_URL": services.s3.tls_url, "AWS_CA_BUNDLE": "/etc/backprop/backend/ca.pem"},
        "backprop-backend-files": {"ca.pem": authority.read_text()},
    }
    overlay = rendered(name)
    trusting = ssl.create_default_context(cafile=authority)
    with ExitStack() as stack:
        pods = [Pod(tmp_path_factory.mktemp("pod"), each, overlay, secrets) for each in workloads(overlay)]
        for pod in pods:
            pod.env["BACKPROPD_WORKERS"] = "" if pod is not pods[-1] else "1"  # there is no CPU limit here
            stack.enter_context(pod)
            assert [pod.probe(kind) for kind in ("startup", "readiness", "liveness")] == [200, 200, 200]
            assert httpx.get(f"{pod.http_url}/metrics", verify=trusting).status_code == 401
            drain = sum(float(value) for flag, value in pod.variables.items() if "_DRAIN_" in flag)
            assert 0 < drain < pod.spec["terminationGracePeriodSeconds"]

        api = pods[0]
        assert api.variables["BACKPROPD_LISTEN"] == f"0.0.0.0:{api.port_of('grpc')}"
        with api.client(tls_ca=authority) as stranger, pytest.raises(backprop.Unauthenticated):
            stranger.jobs.list()
        with api.client(tls_ca=authority, token=token) as bp:
            bp.train(blobs(), "label", model="deployed", **QUICK).wait()
            assert bp.predict("deployed", blobs(3)).version == "deployed@1"

        bearer = {"authorization": f"Bearer {token}"}
        scrapes = [httpx.get(f"{pod.http_url}/metrics", verify=trusting, headers=bearer).text for pod in pods]
        run(tool("promtool"), "check", "metrics", input=scrapes[0])
        rules = (DEPLOY / "monitoring/rules.yaml").read_text()
        used = set(re.findall(r"backprop_\w+", rules)) - set(re.findall(r"record: (\w+)", rules))
        assert used <= set(re.findall(r"^(?:# TYPE )?(\w+)", scrapes[0], re.MULTILINE))
        assert "backprop_queue_wait_seconds_count 1" in scrapes[-1]

        for pod in pods:
            pod.process.terminate()
        if name == "cluster":
            wait_until(lambda: api.probe("readiness") == 503)
            assert api.probe("liveness") == 200
        assert [pod.wait() for pod in pods] == [0] * len(pods)


def test_the_alert_rules_fire_when_they_should_and_only_then():
    run(tool("promtool"), "check", "rules", DEPLOY / "monitoring/rules.yaml")
    assert "SUCCESS" in run(tool("promtool"), "test", "rules", DEPLOY / "monitoring/rules_test.yaml")
