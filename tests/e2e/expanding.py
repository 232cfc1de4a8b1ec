"""Inputs that are small on the wire and huge once decoded, and a way to send each to every method."""

import gzip
import io
import threading
from contextlib import contextmanager
from functools import cache, partial

import grpc
import httpx
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from backprop import v1 as pb
from backpropd.api.open_inference.inference import open_inference_pb2 as oip
from tests.e2e.test_expanding_files import packed, xlsx

MIB = 2**20
GIB = 2**30
MODEL = "small"  # takes four numbers, in the columns "0" to "3", and is logged under the first


def repeated(item, count):
    return b"[" + (item + b",") * (count - 1) + item + b"]"


def parquet(columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, compression="zstd", store_schema=False, write_statistics=False)
    return file.getvalue()


@cache
def files():
    numbers = "".join(f'<row r="{n}"><c r="A{n}"><v>{n}</v></c></row>' for n in range(1, 9))
    one_text = pa.DictionaryArray.from_arrays(np.zeros(120_000, np.int32), ["x" * 32_000])
    return {
        "gzip of records": gzip.compress(repeated(b"{}", 22_000_000), 1),
        "shared string": xlsx('<row><c t="s"><v>0</v></c></row>' * 120_000, "x" * 32_000),
        "stray cell": xlsx(f'{numbers}<row r="1048576"><c r="Z1048576"><v>1</v></c></row>'),
        "gzip of lines": packed((b"0,1,2,3,target\n", 1), (b"0,0,0,0,3\n" * MIB, 110)),
        "parquet of nulls": parquet({str(n): pa.nulls(1_000_000, pa.float64()) for n in range(400)}),
        "parquet of one text": parquet(dict.fromkeys(["0", "1", "2", "3", "target"], one_text)),
    }


@cache
def rows():
    """Serialised Rows messages."""
    deep = b'[{"0":' + b"[" * 1000 + b"]" * 1000 + b',"1":1,"2":1,"3":1}]'
    return {
        "empty records": pb.Rows(records_json=repeated(b"{}", 22_000_000)).SerializeToString(),
        "deep cell": pb.Rows(records_json=deep).SerializeToString(),
        "long shape": _field(1, _field(1, b"\x01" * 60_000_000)),
        "empty rows": pb.Rows(matrix={"shape": [2**31, 0], "dtype": pb.DTYPE_FLOAT32}).SerializeToString(),
        "empty columns": _field(2, b"") * 30_000_000,
        "empty structs": _field(3, b"") * 30_000_000,
    }


@cache
def bodies():
    """Gzipped JSON, for the plain route and the inference protocol alike."""
    tensor = b'{"inputs":[{"name":"x","datatype":"FP32","shape":[1,4],"data":%s}]}'
    cell = b"[" * 1000 + b"]" * 1000
    return {
        name: gzip.compress(text, 1)
        for name, text in {
            "empty records": repeated(b"{}", 22_000_000),
            "empty arrays": tensor % repeated(b"[]", 22_000_000),
            "zeros": tensor % repeated(b"0", 33_000_000),
            "spaces": b" " * 70 * MIB,
            "deep cell": b'{"0":%s,"1":1,"2":1,"3":1}' % cell,
            "deep tensor": tensor % b'["a",1,1,%s]' % cell,
        }.items()
    }


def _field(number, content):
    """A field of bytes, as protobuf writes it. No message is built, as that would take the gigabytes here."""
    sized = pb.Rows(records_json=content).SerializeToString()[1:] if content else b"\0"
    return bytes([number << 3 | 2]) + sized


def _over_grpc(channel, method, payload):
    call = channel.stream_stream(f"/{method}")
    try:
        list(call(iter([payload()]), timeout=120))
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def _over_http(server, path, content, **headers):
    headers["origin"] = server.http_url
    reply = httpx.post(server.http_url + path, content=content, headers=headers, timeout=120, trust_env=False)
    return str(reply.status_code)


def calls(server, channel):
    """By name, every reading method with every input. Each returns its status, such as "OK" or "413"."""

    predict = "backprop.v1.PredictionService/"
    model = _field(1, MODEL.encode())
    tables = {
        "backprop.v1.DatasetService/UploadDataset": b"",
        f"{predict}StreamPredict": model,
        f"{predict}Evaluate": model,
        f"{predict}Compare": model + model,
        f"{predict}MeasureDrift": model,
        "backprop.v1.LogService/AddOutcomes": model,
        "backprop.v1.LogService/ForgetKeys": model,
    }
    found = {}

    def add(method, name, payload):
        found[method.rpartition("/")[2], name] = partial(_over_grpc, channel, method, payload)

    for name, file in files().items():
        found["dashboard", name] = partial(_over_http, server, "/datasets", file)
        add("backprop.v1.ModelService/ImportVersion", name, lambda file=file: model + _field(3, file))
        for method, head in tables.items():
            add(method, name, lambda file=file, head=head: head + _field(4, file))
    for name, content in rows().items():
        request = lambda content=content: model + _field(2, content)  # noqa: E731
        add(f"{predict}Predict", name, request)
        for method in ("BatchPredict", "StreamBatchPredict"):
            add(f"{predict}{method}", name, lambda request=request: _field(1, request()))
        add("backprop.v1.LearningService/TraceStep", name, partial(_trace, content))
        for method, head in tables.items():
            add(method, name, lambda content=content, head=head: head + _field(5, content))
    add(
        "inference.GRPCInferenceService/ModelInfer",
        "empty inputs",
        lambda: model + _field(5, b"") * 30_000_000,
    )
    add("inference.GRPCInferenceService/ModelInfer", "empty texts", _empty_texts)
    for name, body in bodies().items():
        for path in (f"/v1/models/{MODEL}/predict", f"/v2/models/{MODEL}/infer"):
            found[path, name] = partial(_over_http, server, path, body, **{"content-encoding": "gzip"})
    return found


def _trace(content):
    row = pb.TraceStepRequest.DESCRIPTOR.fields_by_name["row"].number
    return pb.TraceStepRequest(model=MODEL).SerializeToString() + _field(row, content)


def _empty_texts():
    tensor = {"name": "x", "datatype": "BYTES", "shape": [4_000_000, 4]}
    request = oip.ModelInferRequest(model_name=MODEL, inputs=[tensor], raw_input_contents=[bytes(64_000_000)])
    return request.SerializeToString()


@contextmanager
def memory_watched(server, most_bytes):
    """Yields a list that ends with the peak of the server and its children. Kills a server that passes it."""
    process = psutil.Process(server.process.pid)
    peak = [0]
    done = threading.Event()
    workers = set(server.workers())

    def watch():
        while peak[0] <= most_bytes and not done.wait(0.02 if peak[0] else 0):
            try:
                family = {process, *process.children(recursive=True)} - workers
                peak[0] = max(peak[0], sum(member.memory_info().rss for member in family))
            except psutil.NoSuchProcess:
                continue
        if peak[0] > most_bytes:
            process.kill()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()
