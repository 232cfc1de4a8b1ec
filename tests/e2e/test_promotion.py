"""Gates and canaries, through the SDK, the command and every interface."""

import asyncio
import json
from collections import Counter

import httpx
import numpy as np
import pandas as pd
import psutil
import pytest
from click.testing import CliRunner

import backprop
from backprop import v1 as pb
from backprop.cli import backprop as command
from backprop.v1.prediction_pb2_grpc import PredictionServiceStub
from backpropd.api.open_inference.inference import open_inference_pb2 as oip
from tests.e2e.tables import QUICK, blobs

pytestmark = pytest.mark.filterwarnings("ignore::backprop.ModelWarning")

ROW = {"x0": 0.1, "x1": 0.2, "x2": 0.3, "x3": 0.4}
GOOD = QUICK | {"epochs": 40, "learning_rate": 0.02}


@pytest.fixture(scope="module")
def files(bp, tmp_path_factory):
    """Exports of a weak version and a good one."""
    folder = tmp_path_factory.mktemp("promotion")
    for name, options in {"weak": QUICK | {"epochs": 1}, "good": GOOD}.items():
        bp.train(blobs(), "label", model="gate-source", **options).wait().export(
            folder / f"{name}.safetensors"
        )
    pd.DataFrame(blobs(500, seed=1)).to_csv(folder / "later.csv", index=False)
    return folder


@pytest.fixture
def model(bp, files, request):
    """Version 1 is weak and promoted. Versions 2 and 3 are the same good one."""
    name = f"gate-{abs(hash(request.node.name))}"
    for each in ("weak", "good", "good"):
        bp.models.import_file(files / f"{each}.safetensors", model=name)
    bp.models.promote(f"{name}@1")
    return name


@pytest.fixture
def run(server):
    return lambda *words: CliRunner().invoke(
        command, [*map(str, words), "--server", server.address], catch_exceptions=False
    )


def test_only_a_version_that_is_better_by_more_than_noise_passes_the_gate(bp, model, files, run):
    later = files / "later.csv"
    said = run("models", "promote", f"{model}@2", "--if-better", later).stdout
    assert f"{model}@2 is better than {model}@1" in said and f"{model}@prod is now {model}@2" in said
    for number, verdict in ((1, "is worse than"), (3, "cannot be told from"), (2, "already points at")):
        with pytest.raises(backprop.FailedPrecondition, match=verdict):
            bp.models.promote(f"{model}@{number}", if_better=later, force=True)
    with pytest.raises(backprop.FailedPrecondition, match="no version to beat"):
        bp.models.promote(model, "staging", if_better=later)
    with pytest.raises(backprop.InvalidArgument, match="if_better"):
        bp.models.promote(model, separator=";")
    assert bp.models.get(model).aliases == {"prod": 2}


def test_rows_that_a_version_learnt_are_no_evidence(bp, model):
    table = blobs(seed=2)
    learner = bp.train(table, "label", model=model, **GOOD).wait()
    with pytest.raises(backprop.FailedPrecondition, match="No verdict"):
        bp.models.promote(learner, if_better=table)
    promoted = bp.models.promote(learner, if_better=bp.datasets.upload(blobs(seed=3)), share=0.25)
    assert promoted.comparison.differences[0].better == learner.name
    assert (promoted.aliases, promoted.canaries["prod"].number) == ({"prod": 1}, learner.number)


def test_a_verdict_is_not_applied_to_an_alias_that_moved_meanwhile(server, bp, model, files):
    with server.client() as rival, pytest.raises(backprop.FailedPrecondition, match="any more"):
        bp.models.promote(
            f"{model}@3",
            if_better=files / "later.csv",
            on_progress=lambda *_: rival.models.promote(f"{model}@2"),
        )
    assert bp.models.get(model).aliases == {"prod": 2}


def test_a_version_that_would_break_callers_must_be_forced(bp, model):
    breaking = bp.train(blobs(columns=5), "label", model=model, **QUICK).wait()
    for share in (None, 0.1):
        with pytest.raises(backprop.FailedPrecondition, match=r"needs 'x4'; pass force=True"):
            bp.models.promote(breaking, share=share)
    assert bp.predict(model, ROW).version == f"{model}@1"
    assert bp.models.promote(breaking, force=True).aliases == {"prod": 4}
    assert bp.events(model)[0].detail == f"prod, in place of {model}@1, by force"
    assert bp.models.rollback(model).aliases == {"prod": 1}


def test_a_warning_can_be_the_exit_status(model, files, run, tmp_path):
    later = pd.read_csv(files / "later.csv")
    later.assign(label=np.where(later.label == "yes", "no", "yes")).to_csv(
        tmp_path / "flipped.csv", index=False
    )
    later.assign(x0=100 * later.x0).to_csv(tmp_path / "cents.csv", index=False)
    for action, spoilt in (("evaluate", "flipped.csv"), ("drift", "cents.csv")):
        assert run(action, f"{model}@2", files / "later.csv", "--fail-on-warning").exit_code == 0
        assert run(action, f"{model}@2", tmp_path / spoilt).exit_code == 0
        result = run(action, f"{model}@2", tmp_path / spoilt, "--fail-on-warning", "--json")
        assert result.exit_code == 3
        assert any(finding["serious"] for finding in json.loads(result.stdout)["findings"])


@pytest.fixture
def interfaces(server, bp):
    """For each interface, what asks about some rows, one a call, and returns the versions that answered."""

    def request(model, row):
        return pb.PredictRequest(model=model, rows={"records_json": json.dumps([row]).encode()})

    def batch(model, rows):
        reply = stub.BatchPredict(pb.BatchPredictRequest(requests=[request(model, row) for row in rows]))
        return [result.prediction.version for result in reply.results]

    def shared_messages(model, rows):
        async def ask():
            async with backprop.AsyncClient(server.address) as client:
                return await asyncio.gather(*(client.predict(model, row) for row in rows))

        return [answer.version for answer in asyncio.run(ask())]

    def v2_http(model, row):
        inputs = [{"name": name, "datatype": "FP64", "shape": [1], "data": [x]} for name, x in row.items()]
        reply = http.post(f"/v2/models/{model}/infer", json={"inputs": inputs}).json()
        return f"{model}@{reply['model_version']}"

    def v2_grpc(model, row):
        inputs = [
            {"name": name, "datatype": "FP64", "shape": [1], "contents": {"fp64_contents": [x]}}
            for name, x in row.items()
        ]
        reply = oip.ModelInferResponse.FromString(
            infer(oip.ModelInferRequest(model_name=model, inputs=inputs).SerializeToString())
        )
        return f"{model}@{reply.model_version}"

    def each(ask):
        return lambda model, rows: [ask(model, row) for row in rows]

    with server.channel() as channel, httpx.Client(base_url=server.http_url, trust_env=False) as http:
        stub = PredictionServiceStub(channel)
        infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        yield [
            each(lambda model, row: stub.Predict(request(model, row)).version),
            each(lambda model, row: bp.predict(model, pd.DataFrame([row])).version),
            each(lambda model, row: http.post(f"/v1/models/{model}/predict", json=row).json()["version"]),
            each(v2_http),
            each(v2_grpc),
            batch,
            shared_messages,
        ]


def test_a_canary_gets_its_share_of_the_calls_by_every_interface(bp, model, interfaces):
    bp.models.promote(f"{model}@2", share=0.3)
    for ask in interfaces:
        answered = Counter(ask(model, [ROW] * 100))
        assert answered.keys() == {f"{model}@1", f"{model}@2"}
        assert 8 <= answered[f"{model}@2"] <= 55  # five standard deviations
    batch = interfaces[-2]
    assert batch(f"{model}@prod", [ROW] * 4000).count(f"{model}@2") == pytest.approx(1200, abs=150)
    assert set(batch(f"{model}@1", [ROW] * 100)) == {f"{model}@1"}


def test_a_canary_is_shown_and_then_completed_or_ended(server, bp, model, files, run, interfaces):
    def answering():
        return {version.partition("@")[2] for version in interfaces[-2](model, [ROW] * 500)}

    assert "answers 90.0% of the calls" in run("models", "promote", f"{model}@2", "--share", 0.9).stdout
    assert f"{model}@2 answers 90.0% of the calls to prod" in run("models", "get", model).stdout
    assert "90.0% of prod" in run("models", "versions", model).stdout
    assert "90.0% of prod" in httpx.get(f"{server.http_url}/models/{model}", trust_env=False).text
    for _ in range(5):  # files and measurements stay with the alias's own version
        assert bp.predict(model, files / "later.csv").version == f"{model}@1"
        assert bp.evaluate(model, files / "later.csv").version == f"{model}@1"
    run("models", "rollback", model)
    assert answering() == {"1"}

    bp.models.promote(f"{model}@3", share=0.5)
    assert answering() == {"1", "3"}
    assert bp.models.promote(f"{model}@3").canaries == {}
    assert answering() == {"3"}
    bp.models.rollback(model)
    assert answering() == {"1"}
    assert [(event.action, event.resource[-1], event.detail) for event in bp.events(model, limit=5)] == [
        ("rollback", "1", f"prod, in place of {model}@3"),
        ("promote", "3", f"prod, in place of {model}@1"),
        ("promote", "3", f"prod, for 50.0% of its calls, beside {model}@1"),
        ("rollback", "1", f"prod, ending the canary {model}@2"),
        ("promote", "2", f"prod, for 90.0% of its calls, beside {model}@1"),
    ]


def test_a_key_gets_one_version_by_every_interface_and_process(server, bp, model, interfaces):
    bp.log.enable(model, key="loan")
    bp.models.promote(f"{model}@2", share=0.4)
    rows = [ROW | {"loan": number} for number in range(60)]
    first, *others = (ask(model, rows) for ask in interfaces)
    assert all(other == first for other in others)
    assert set(first) == {f"{model}@1", f"{model}@2"}
    assert [bp.predict(model, rows[start:]).version for start in range(20)] == first[:20]
    for process in (psutil.Process(server.process.pid), *server.serving_processes()):
        with server.http_connection_to(process) as http:
            assert [
                http.post(f"/v1/models/{model}/predict", json=row).json()["version"] for row in rows
            ] == first
    assert len(set(interfaces[-2](model, [ROW] * 100))) == 2  # without the key, by chance

    bp.models.promote(f"{model}@2", share=0.7)
    assert (f"{model}@2", f"{model}@1") not in set(zip(first, interfaces[-2](model, rows), strict=True))
