"""While predictions are being answered, a large file is read in a separate process, with the same result."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors import safe_open

import backprop
from backprop import v1 as pb
from backprop.v1.dataset_pb2_grpc import DatasetServiceStub
from tests.e2e.customers import train_on_array
from tests.harness import Server, has_ended, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::backprop.ModelWarning")

LINES = "".join(f"{n / 7},{'kind ' * 20}{n % 3},2020-01-{1 + n % 28:02}\n" for n in range(1000))
LARGE = f"x,kind,day\n{LINES * 270}".encode()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("throttle"), workers=1) as server:
        yield server
        assert not server.log("internal error")


@pytest.fixture(scope="module")
def on_threads(server, tmp_path_factory):
    """The file, and its dataset from before any prediction."""
    file = tmp_path_factory.mktemp("large") / "large.csv"
    file.write_bytes(LARGE)
    with server.client() as bp:
        dataset = bp.datasets.upload(file)
        train_on_array(bp, "m")
    return file, dataset


@pytest.fixture
def bp(server, on_threads):
    with server.client() as client:
        client.predict("m", np.zeros((1, 4)))
        yield client


def test_it_gives_the_same_dataset(server, bp, on_threads):
    file, expected = on_threads
    with ThreadPoolExecutor(1) as thread:
        uploading = thread.submit(bp.datasets.upload, file, separate=True)
        [reader] = wait_until(server.readers)
    dataset = uploading.result()
    assert has_ended(reader)
    assert dataset.to_dict() | {"name": "", "create_time": ""} == expected.to_dict() | {
        "name": "",
        "create_time": "",
    }
    large = [blob for blob in server.blobs("dataset") if blob.stat().st_size > 10**6]
    first, second = (safe_open(blob, "numpy").metadata()["checksum"] for blob in large)
    assert first == second


def test_a_fault_in_the_file_comes_back_whole(bp, tmp_path):
    (tmp_path / "bad.csv").write_bytes(LARGE + b"1,2,3,4,5\n" + LINES.encode())
    with pytest.raises(backprop.InvalidArgument, match=r"270,?002") as refusal:
        bp.datasets.upload(tmp_path / "bad.csv")
    assert refusal.value.field == "data"
    assert "skip_rows" in [remedy.option for remedy in refusal.value.remedies]


@pytest.mark.parametrize("ended", ["caller", "reader"])
def test_nothing_is_left_when_the_caller_leaves_or_the_reader_dies(server, bp, ended):
    before = len(bp.datasets.list())
    with server.channel() as channel:
        call = DatasetServiceStub(channel).UploadDataset.future(
            iter([pb.UploadDatasetRequest(chunk=LARGE, separate=True)])
        )
        [reader] = wait_until(server.readers)
        if ended == "caller":
            reader.send_signal(signal.SIGSTOP)
            call.cancel()
        else:
            reader.kill()
            assert "memory ran out" in call.exception().details()
    wait_until(lambda: has_ended(reader) and not list(server.data_dir.glob("backprop-scratch/*/upload")))
    assert len(bp.datasets.list()) == before
