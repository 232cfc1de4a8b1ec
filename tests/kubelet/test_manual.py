"""docs/operations.md on a real kubelet, from the install to a cluster. The tests run in this order."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import backprop
from tests.cluster.services import ACCESS_KEY, SECRET_KEY
from tests.e2e.tables import QUICK, STATEFUL, blobs, epochs_for, history
from tests.kubelet.cluster import PATIENCE_SECONDS
from tests.kubelet.images import IMAGE, TAG
from tests.kubelet.node import NODE_PORT
from tests.kubelet.operator import APP, HERE

pytestmark = [
    pytest.mark.timeout(3 * PATIENCE_SECONDS),
    pytest.mark.filterwarnings("ignore::backprop.ModelWarning"),
]

ROWS = blobs(20, seed=2)
WAIT = f"--timeout={PATIENCE_SECONDS}s"


def eventually(condition):
    """Polls slowly, since each look costs the guest much."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition was not met in time"
        time.sleep(10)
    return result


def containers(operator):
    """Which pods there are, and how often each has restarted."""
    pods = operator.get("pods")["items"]
    return {pod["metadata"]["uid"]: pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods}


def logs(operator):
    return operator.shell("kubectl -n backprop logs backprop-0")


@pytest.fixture(scope="module")
def bp(operator):
    """Installs `standalone`, and has the client's pod train `churn`."""
    operator.shell(f"kubectl apply -f {HERE / 'surroundings.yaml'}")
    [operator.token] = re.findall(r"^bp_\S+", operator.follow("docker build"), re.MULTILINE)
    operator.shell(f"""
        kubectl -n {APP} create secret generic client --from-literal=token={operator.token} --from-file=ca.pem
        kubectl -n backprop create service nodeport tests --tcp=50051 --node-port={NODE_PORT}
        kubectl -n backprop set selector service tests app.kubernetes.io/component=api
        kubectl -n {APP} wait --for=condition=Ready pod/client {WAIT}
    """)
    operator.wait_for_rollout("statefulset/backprop")
    operator.in_client_pod("tee churn.csv", pd.DataFrame(blobs()).to_csv(index=False))
    operator.in_client_pod(
        "backprop train churn.csv --target label --model churn --preset plain --epochs 100"
    )
    with operator.client() as client:
        yield client


def test_standalone_runs_confined_and_serves_another_pod(operator, bp):
    table = pd.DataFrame(blobs(seed=1))
    operator.in_client_pod("tee new.csv", table.drop(columns="label").to_csv(index=False))
    answers = operator.in_client_pod("backprop predict churn new.csv")
    labels = [re.search("yes|no", line)[0] for line in answers.splitlines()[1:]]
    assert (labels == table["label"]).mean() > 0.8

    def inside(command):
        return operator.shell(f"kubectl -n backprop exec backprop-0 -- {command}")

    status = dict(re.findall(r"^(\w+):\s+(\S+)", inside("cat /proc/1/status"), re.MULTILINE))
    assert (status["Uid"], status["Seccomp"], status["NoNewPrivs"]) == ("10001", "2", "1")
    assert int(status["CapBnd"], 16) == 0
    mounts = dict(re.findall(r"^\S+ (\S+) \S+ (r[ow])", inside("cat /proc/1/mounts"), re.MULTILINE))
    assert [mounts[path] for path in ("/", "/data", "/etc/backprop/tokens")] == ["ro", "rw", "ro"]
    built, used = (
        sorted(inside(f"find {cache} -name '*.nbc' -printf '%P\\n'").split())
        for cache in ("/opt/backprop/engine", "/tmp/numba")
    )
    assert used == built != [], "the engine was compiled again"
    assert list(containers(operator).values()) == [0]


def test_a_job_outlives_its_pod_and_ends_with_the_same_weights(operator, bp):
    dataset = bp.datasets.upload(blobs(1000))
    options = STATEFUL | {"epochs": epochs_for(bp, dataset, 40, **STATEFUL)}
    unbroken = bp.train(dataset, "label", model="unbroken", **options)
    fingerprint = unbroken.wait().fingerprint

    job = bp.train(dataset, "label", model="evicted", **options)
    next(job.watch())
    operator.shell("kubectl -n backprop delete pod backprop-0")
    operator.wait_for_rollout("statefulset/backprop")
    assert job.wait().fingerprint == fingerprint
    assert 0 < job.resumed_epochs[0] < options["epochs"]
    assert history(job) == history(unbroken)


def test_a_job_that_outgrows_the_memory_limit_is_stopped_alone(operator, bp):
    before = containers(operator)
    job = bp.train(blobs(), "label", model="huge", preset="plain", hidden=[8000, 8000], epochs=1)
    eventually(lambda: containers(operator) != before or "memory ran out" in logs(operator))
    job.cancel()  # each further attempt would cost a new worker's start
    events = operator.shell("kubectl -n backprop exec backprop-0 -- cat /sys/fs/cgroup/memory.events")
    assert "oom_kill 0" in events
    assert containers(operator) == before
    assert bp.predict("churn", ROWS).version == "churn@1"


def test_a_changed_token_secret_applies_without_a_restart(operator, bp):
    def is_let_in(token):
        with operator.client(token) as client:
            try:
                return bool(client.predict("churn", ROWS))
            except backprop.Unauthenticated:
                return False

    before = containers(operator)
    token = operator.shell("backpropd token --tokens-file tokens --name passing").strip()
    assert not is_let_in(token)
    operator.follow("kubectl replace")
    eventually(lambda: is_let_in(token))
    operator.shell("sed -i /passing/d tokens")
    operator.follow("kubectl replace")
    eventually(lambda: not is_let_in(token))
    assert is_let_in(operator.token)
    assert containers(operator) == before


def test_the_cron_job_retrains_and_promotes(operator, bp):
    operator.shell(f"sed -i 's|image: .*|image: {IMAGE}:{TAG}|' deploy/retrain/cronjob.yaml")
    operator.follow("secret generic backprop-retrain", "retraining.md")
    bp.models.promote("churn@1")
    for seed, file in enumerate(("churn.csv", "churn-later.csv"), 3):
        changed = pd.DataFrame(blobs(seed=seed)).eval("x1 = -x1")
        operator.in_client_pod(f"tee {file}", changed.to_csv(index=False))
    log = operator.shell(f"""
        kubectl -n {APP} create job now --from=cronjob/retrain-churn
        kubectl -n {APP} wait --for=jsonpath={{.status.conditions[0].status}}=True job/now {WAIT}
        kubectl -n {APP} logs job/now
    """)
    served = bp.models.version("churn@prod")
    assert (served.name, served.tags) == ("churn@2", {"trigger": "monthly"}), log
    bp.models.delete_alias("churn", "prod")


@pytest.fixture(scope="module")
def answer(operator, bp):
    """Takes a backup, and gives an answer of a model in it."""
    operator.follow("backpropd backup /data/backup")
    return bp.predict("churn@1", ROWS).probabilities


def test_a_backup_is_restored(operator, bp, answer):
    bp.models.delete("churn")
    operator.follow("--copy-to restore")
    operator.wait_for_rollout("statefulset/backprop")
    np.testing.assert_array_equal(bp.predict("churn@1", ROWS).probabilities, answer)
    assert bp.datasets.upload(blobs(seed=4)).row_count == 200


@pytest.fixture(scope="module")
def moved(kubernetes, operator, answer):
    """Moves that backup to `cluster`."""
    services = kubernetes.services
    services.postgresql.execute("CREATE ROLE backprop LOGIN PASSWORD 'secret'")
    services.postgresql.execute("CREATE DATABASE backprop OWNER backprop")
    keys = {"AWS_REGION": "us-east-1", "AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
    shared = keys | {"PGPASSWORD": "secret", "BACKPROPD_BLOB_URL": "s3://backprop/moved"}

    def variables(database, s3, files):
        return shared | {
            "BACKPROPD_DATABASE_URL": f"postgresql://backprop@{database}/backprop?sslmode=verify-full",
            "PGSSLROOTCERT": f"{files}/ca.pem",
            "PGSSLCERT": f"{files}/cert.pem",
            "PGSSLKEY": f"{files}/key.pem",
            "AWS_ENDPOINT_URL": s3,
            "AWS_METADATA_ENDPOINT": s3,
            "AWS_CA_BUNDLE": f"{files}/ca.pem",
        }

    in_pods = variables("db.example.com", "https://s3.example.com", "/etc/backprop/backend")
    in_pods["BACKPROPD_TEMPORAL"] = "temporal.example.com:7233"
    (operator.folder / "backend.env").write_text("".join(f"{name}={it}\n" for name, it in in_pods.items()))
    operator.follow("--from-env-file")
    operator.shell("""
        kubectl -n backprop create secret generic backprop-backend-files --from-file={ca,cert,key}.pem
        chmod 600 key.pem
    """)
    here = variables(f"localhost:{services.postgresql.port}", services.s3.tls_url, operator.folder)
    operator.follow("backpropd move", **here)
    for name, count in {"api": 2, "worker": 1}.items():
        ready = f"--for=jsonpath={{.status.readyReplicas}}={count}"
        operator.shell(f"kubectl -n backprop wait {ready} deployment/backprop-{name} {WAIT}")


def test_the_cluster_has_the_data_and_trains(operator, bp, answer, moved):
    np.testing.assert_array_equal(bp.predict("churn@1", ROWS).probabilities, answer)
    assert bp.train(blobs(), "label", model="clustered", **QUICK).wait().name == "clustered@1"
    assert list(containers(operator).values()) == [0] * 3


def test_a_rolling_restart_fails_no_prediction(operator, bp, moved):
    before = containers(operator)
    with ThreadPoolExecutor() as threads:
        steady = threads.submit(operator.in_client_pod, "python -", (HERE / "steady.py").read_text())
        try:
            eventually(lambda: steady.done() or "started" in operator.in_client_pod("ls"))
            operator.shell("kubectl -n backprop rollout restart deployment/backprop-api")
            operator.wait_for_rollout("deployment/backprop-api")
            eventually(lambda: len(operator.get("pods")["items"]) == 3)
        finally:
            operator.in_client_pod("touch stop")
    outcomes = json.loads(steady.result())
    print(outcomes)
    assert [list(counts) for counts in outcomes.values()] == [["ok"]] * 3
    assert len(containers(operator).keys() - before.keys()) == 2
