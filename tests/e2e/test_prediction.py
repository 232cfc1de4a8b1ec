"""An answer depends on its row and its version, and on nothing else that the server is doing."""

import asyncio
import io
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import orjson
import pandas as pd
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import backprop
from backprop import v1 as pb
from backprop.v1.prediction_pb2_grpc import PredictionServiceStub
from backprop.wire import decode_tensor, encode_tensor
from tests.e2e.customers import customers, records, train, train_on_array

MB = 10**6


@pytest.fixture(scope="module")
def matrix(bp):
    return train_on_array(bp, "p-array")


@pytest.fixture(scope="module")
def named(bp):
    train(bp, "p-named", ["churn", "late"])
    return records(customers(40))


@pytest.fixture(scope="module")
def stub(server):
    with server.channel() as channel:  # with gRPC's default limit of 4 MiB a reply
        yield PredictionServiceStub(channel)


def test_each_row_matches_its_solo_answer_among_16_callers(bp, matrix):
    solo = np.concatenate([bp.predict("p-array", row).probabilities for row in matrix])
    # Around the sizes at which the code takes another path: a tile, a pass, a thread, and a stream.
    sizes = [1, 6, 7, 32, 33, 96, 97, 1024, 1025, 16_384, 16_385]

    def call(seed):
        random = np.random.default_rng(seed)
        for size in random.permutation(sizes):
            rows = random.integers(len(matrix), size=size)
            np.testing.assert_allclose(
                bp.predict("p-array", matrix[rows]).probabilities, solo[rows], atol=1e-5
            )

    with ThreadPoolExecutor(16) as callers:
        list(callers.map(call, range(16)))


def test_each_request_of_a_batch_gets_what_it_would_alone(stub, matrix, named):
    def array(rows, model="p-array", **more):
        return pb.PredictRequest(model=model, rows=pb.Rows(matrix=encode_tensor(rows)), **more)

    def record(*rows):
        return pb.PredictRequest(model="p-named", rows=pb.Rows(records_json=orjson.dumps(rows)))

    cut_short = array(matrix[:1])
    two_forms = record(named[0])
    cut_short.rows.matrix.data = cut_short.rows.matrix.data[:-4]
    two_forms.rows.matrix.CopyFrom(encode_tensor(matrix[:1]))
    lacking = {name: value for name, value in named[0].items() if name != "charges"}
    sound = [array(matrix[start : start + rows]) for start in range(4) for rows in (1, 3)]
    sound += [record(row) for row in named[:8]]
    odd = [
        *(array(matrix[:1].astype(dtype)) for dtype in ("f8", "i4")),
        *(array(matrix[:2].reshape(1, 8)), array(matrix[:0]), array(matrix[:1], readable=True)),
        *(array(matrix[:1] * np.inf), array(matrix[:1], "p-absent"), cut_short, two_forms),
        *(record(named[0] | {"contract": "Never seen"}), record(named[0] | {"tenure": "abc"})),
        *(record(lacking), record(lacking, named[1]), record(*named[:3]), record({}), record()),
        pb.PredictRequest(model="p-named", rows=pb.Rows(records_json=b"[{")),
        pb.PredictRequest(model="p-named"),
    ]

    def alone(request):
        try:
            return pb.PredictResult(prediction=stub.Predict(request))
        except grpc.RpcError as error:
            return pb.PredictResult(code=error.code().value[0], message=error.details())

    def split(result):
        rest = pb.PredictResult(code=result.code, message=result.message, prediction=result.prediction)
        shares = [decode_tensor(target.probabilities) for target in result.prediction.targets]
        for target in rest.prediction.targets:
            target.probabilities.data = b""
            del target.probabilities.values[:]
        return rest, shares

    requests = sound + odd
    expected = [split(alone(request)) for request in requests]
    assert not any(rest.code for rest, _ in expected[: len(sound)])

    @settings(max_examples=60)
    @given(st.lists(st.integers(0, len(requests) - 1), max_size=12), st.integers(0, 6))
    def check(picks, rounds):
        picks = picks * 2 + list(range(len(sound))) * rounds * 2
        results = stub.BatchPredict(pb.BatchPredictRequest(requests=[requests[i] for i in picks])).results
        for pick, (rest, shares) in zip(picks, map(split, results), strict=True):
            assert rest == expected[pick][0]
            np.testing.assert_allclose(shares, expected[pick][1], atol=1e-5)

    check()


def test_a_finding_counts_the_rows_of_all_batches(bp, named, tmp_path):
    table = customers(500).sample(50_000, replace=True, random_state=0).assign(town=None)
    table.iloc[np.linspace(0, 49_999, 15_001).astype(int), table.columns.get_loc("contract")] = "Weekly"
    table.to_csv(tmp_path / "rows.csv", index=False)
    for result in (
        bp.predict("p-named", tmp_path / "rows.csv"),
        bp.evaluate("p-named", tmp_path / "rows.csv"),
    ):
        [unseen] = [finding for finding in result.findings if finding.code == "unseen_category"]
        assert "15,001 rows" in unseen.message


def test_a_batch_of_too_many_requests_is_refused(stub):
    with pytest.raises(grpc.RpcError, match="a batch takes 4,096 requests, not 4,097"):
        stub.BatchPredict(pb.BatchPredictRequest(requests=[{}] * 4097))


def test_200_mb_are_uploaded_and_50_mb_predicted_with_default_settings(start_server, tmp_path):
    block = np.random.default_rng(0).normal(size=(1000, 20))
    header = ",".join(f"x{index}" for index in range(20)) + ",label\n"
    lines = "".join(",".join(map(repr, row)) + f",{'ab'[row[0] > 0]}\n" for row in block.tolist())
    file = tmp_path / "large.csv"
    server = start_server()

    def write(size):
        repeats = size // len(lines) + 1
        file.write_text(header + lines * repeats)
        return repeats

    with server.client() as bp:
        write(0)
        bp.train(file, "label", model="large", preset="plain", epochs=2).wait()
        expected = bp.predict("large", file).probabilities
        repeats = write(50 * MB)
        np.testing.assert_allclose(
            bp.predict("large", file).probabilities, np.tile(expected, (repeats, 1)), atol=1e-5
        )
        repeats = write(200 * MB)
        assert bp.datasets.upload(file).row_count == 1000 * repeats
    file.unlink()


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_replies_to_a_file_stay_under_4_mib_with_kept_columns(stub, matrix, form):
    notes = np.array([f"note {row}" for row in range(12_000)], object)
    notes[5000:5600] += "é" * 10_000
    table = pd.DataFrame(np.resize(matrix, (len(notes), 4))).rename(columns=str)
    file = io.BytesIO()
    getattr(table.assign(note=notes), f"to_{form}")(file, index=False)
    text = file.getvalue()
    first = pb.StreamPredictRequest(model="p-array", keep=["note"])
    chunks = [pb.StreamPredictRequest(chunk=text[start : start + MB]) for start in range(0, len(text), MB)]
    replies = list(stub.StreamPredict(iter([first, *chunks])))
    assert [note for reply in replies for note in reply.kept[0].texts] == notes.tolist()
    assert all(reply.targets[0].values.shape == [len(reply.kept[0].texts)] for reply in replies)


def test_no_call_fails_while_an_alias_moves_and_each_names_its_version(bp):
    for seed in (1, 2):
        row = train_on_array(bp, "p-moving", seed=seed)[:1]
    expected = {name: bp.predict(name, row).probabilities for name in ("p-moving@1", "p-moving@2")}
    assert not np.allclose(*expected.values(), atol=1e-3)
    bp.models.promote("p-moving@1")
    stop = threading.Event()

    def call(reference):
        seen = set()
        while not stop.is_set():
            answer = bp.predict(reference, row)
            np.testing.assert_allclose(answer.probabilities, expected[answer.version], atol=1e-5)
            seen.add(answer.version)
        return seen

    with ThreadPoolExecutor(4) as callers:
        seen = callers.map(call, ["p-moving", "p-moving@prod"] * 2)
        try:
            for _ in range(20):
                bp.models.promote("p-moving@2")
                assert bp.predict("p-moving", row).version == "p-moving@2"
                bp.models.rollback("p-moving")
                assert bp.predict("p-moving", row).version == "p-moving@1"
        finally:
            stop.set()
        assert set.union(*seen) == set(expected)


def test_a_bare_name_follows_the_newest_version_only_until_one_is_promoted(bp):
    def served():
        return [bp.predict(name, row).version for name in ("p-bare", "p-bare@latest")]

    row = train_on_array(bp, "p-bare")[:1]
    assert served() == ["p-bare@1", "p-bare@1"]
    train_on_array(bp, "p-bare")
    assert served() == ["p-bare@2", "p-bare@2"]
    bp.models.promote("p-bare@2")
    train_on_array(bp, "p-bare")
    assert served() == ["p-bare@2", "p-bare@3"]
    bp.predict("p-bare@3", row)
    bp.models.delete("p-bare@3")
    with pytest.raises(backprop.NotFound, match="no version 3"):
        bp.predict("p-bare@3", row)


def test_a_stream_keeps_its_version_when_the_alias_moves(bp, stub):
    for _ in range(2):
        rows = pb.Rows(matrix=encode_tensor(train_on_array(bp, "p-stream")))
    bp.models.promote("p-stream@1")
    moved = threading.Event()

    def requests():
        yield pb.StreamPredictRequest(model="p-stream", rows=rows)
        moved.wait(60)
        yield pb.StreamPredictRequest(rows=rows)

    replies = stub.StreamPredict(requests())
    assert next(replies).version == "p-stream@1"
    bp.models.promote("p-stream@2")
    moved.set()
    assert [reply.version for reply in replies] == ["p-stream@1"]


def test_memory_levels_off_while_200_versions_are_cycled(start_server, tmp_path):
    server = start_server(max_cache_bytes=8 * MB)
    with server.client() as bp:
        rows = train_on_array(bp, "cycled", hidden=[350, 350], epochs=1)
        file = bp.models.version("cycled").export(tmp_path / "model.safetensors")
        expected = bp.predict("cycled", rows).probabilities
        for _ in range(199):
            bp.models.import_file(file, model="cycled")

        def call(number):
            answer = bp.predict(f"cycled@{number}", rows)
            assert answer.version == f"cycled@{number}"
            np.testing.assert_array_equal(answer.probabilities, expected)

        with ThreadPoolExecutor(4) as callers:
            list(callers.map(call, range(1, 41)))
            process = psutil.Process(server.process.pid)
            before = process.memory_info().rss
            list(callers.map(call, [*range(41, 201), *range(1, 201)]))
        assert process.memory_info().rss - before < 160 * file.stat().st_size / 4


def test_shared_calls_keep_their_deadline_behind_a_frozen_server(start_server):
    server = start_server()

    async def call_many():
        async with backprop.AsyncClient(server.address, timeout=0.5) as bp:
            await bp.models.list()
            psutil.Process(server.process.pid).suspend()
            calls = [bp.predict("any", [1.0]) for _ in range(10_000)]
            # If they waited for each other 512 at a time, they would take twenty deadlines.
            return await asyncio.wait_for(asyncio.gather(*calls, return_exceptions=True), 8)

    assert {type(error) for error in asyncio.run(call_many())} == {backprop.DeadlineExceeded}
