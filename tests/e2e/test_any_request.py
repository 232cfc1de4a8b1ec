"""Whatever is sent, the answer is a reply or a refusal: never INTERNAL, UNKNOWN or a hang.

A request is a sound one with a few fields changed, since noise would not get past the first check.
"""

import math
import os

import grpc
import numpy as np
import pytest
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.json_format import ParseDict
from google.protobuf.message_factory import GetMessageClass
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.e2e.methods import call, reflected_methods
from tests.harness import Server

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 40))
CSV = b"size,colour,label\n" + b"".join(
    b"%d.5,%s\n" % (n, [b"red,yes", b"blue,no"][n % 2]) for n in range(20)
)
TEXTS = [
    "",
    "0",
    "1",
    "-1",
    "size",
    "colour",
    "label",
    "fuzz",
    "fuzz@1",
    "fuzz@9",
    "fuzz@x",
    "prod",
    ",",
    "utf-16",
]
INTEGERS = [0, 1, 2, 3, -1, 7, 2**31 - 1, -(2**31)]
NUMBERS = [0.0, 1.0, -1.0, 0.5, 1e-300, 1e30, 1e300, math.inf, -math.inf, math.nan]
BYTES = [
    b"",
    CSV,
    CSV[:25],
    b"\x1f\x8b",
    b"PAR1",
    b"PK\x03\x04",
    b"\x93NUMPY",
    b'[{"size": []}]',
    b"\xff" * 8,
]


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    flags = {"workers": 1, "max_job_seconds": 1, "max_parameters": 1_000_000, "max_job_memory_bytes": 2**30}
    with Server(tmp_path_factory.mktemp("fuzzed"), **flags) as server:
        yield server


@pytest.fixture(scope="module")
def sound(target, tmp_path_factory):
    """For each method that takes more than a name, the messages of a call that works."""
    file = tmp_path_factory.mktemp("table") / "table.csv"
    file.write_bytes(CSV)
    with target.client() as bp:
        job = bp.train(file, "label", model="fuzz", epochs=1)
        exported = job.wait().export(file.with_name("model.safetensors")).read_bytes()
        bp.train(np.eye(2), [0.5, 1.5], model="numbers", preset="plain", epochs=1).wait()
    rows = {"records": [{"size": 1, "colour": "red", "label": "yes"}]}
    columns = {"columns": [{"name": "size", "values": {"values": [1]}}, {"name": "colour", "texts": ["red"]}]}
    predict = {"model": "fuzz", "rows": columns}
    matrix = {"model": "numbers", "rows": {"matrix": {"shape": [1, 2], "values": [0, 1]}}}
    layer = {"weights": {"shape": [2, 1], "values": [1, 2]}, "activation": "ACTIVATION_SIGMOID"}
    sample = {"inputs": [0, 1], "targets": [1]}
    tensor = {"name": "input", "datatype": "FP32", "shape": [1, 2], "contents": {"fp32_contents": [0, 1]}}
    spec = {"targets": ["label"], "epochs": 1}
    return {
        "UploadDataset": [[{"chunk": CSV}], [{"rows": columns}] * 2, [{"rows": {"samples": [sample]}}]],
        "CreateJob": [
            [{"job": {"dataset": job.dataset, "model": "made", "spec": spec | {"preset": preset}}}]
            for preset in (1, 2, 3)
        ]
        + [[{"job": {"dataset": job.dataset, "model": "made", "spec": spec, "start_from": "fuzz"}}]],
        "Predict": [[predict], [matrix], [{"model": "fuzz", "rows": rows}]],
        "BatchPredict": [[{"requests": [predict, matrix, matrix]}]],
        "StreamPredict": [[predict, predict], [{"model": "fuzz", "chunk": CSV, "keep": ["label"]}]],
        "Evaluate": [[{"model": "fuzz", "chunk": CSV}], [{"model": "fuzz", "rows": rows}]],
        "TraceStep": [[{"layers": [layer], "sample": sample}], [{"model": "fuzz", "row": rows}]],
        "Learn": [
            [{"start": {"model": "live"} | start}, {"step": {"samples": [sample]}}, {"commit": {}}]
            for start in ({"inputs": 2, "outputs": 1}, {"start_from": "numbers"})
        ],
        "ImportVersion": [[{"model": "imported", "chunk": exported}]],
        "ModelInfer": [[{"model_name": "numbers", "inputs": [tensor]}]],
        **{name: [[{"name": job.name}]] for name in ("GetJob", "WatchJob", "CancelJob", "ResumeJob")},
        **{name: [[{"name": "fuzz"}]] for name in ("DescribeVersion", "ExportVersion", "PromoteVersion")},
        **{name: [[{"model": "fuzz"}]] for name in ("ListVersions", "RollbackAlias", "DeleteAlias")},
    }


def filled(message, values):
    chunk = values.get("chunk")
    ParseDict({name: value for name, value in values.items() if name != "chunk"}, message)
    if chunk:
        message.chunk = chunk
    return message


def scalars(field):
    if field.type == Field.TYPE_STRING:
        return st.sampled_from(TEXTS) | st.text(max_size=8) | st.just("é" * 5000)
    if field.type == Field.TYPE_BYTES:
        return st.sampled_from(BYTES) | st.binary(max_size=16)
    if field.type in (Field.TYPE_DOUBLE, Field.TYPE_FLOAT):
        return st.sampled_from(NUMBERS)
    if field.type == Field.TYPE_BOOL:
        return st.booleans()
    if field.type == Field.TYPE_ENUM:
        return st.integers(-1, len(field.enum_type.values))
    if field.type in (Field.TYPE_UINT32, Field.TYPE_UINT64):
        return st.sampled_from([number for number in INTEGERS if number >= 0])
    return st.sampled_from(INTEGERS + ([2**63 - 1, -(2**63)] if field.type == Field.TYPE_INT64 else []))


def mutate(draw, message, depth=0):
    present = [field for field, _ in message.ListFields() if field.message_type]
    fields = present if present and draw(st.integers(0, 3)) else list(message.DESCRIPTOR.fields)
    if not fields or depth > 6:
        return
    field = draw(st.sampled_from(fields))
    value = getattr(message, field.name)
    if draw(st.integers(0, 9)) == 9:
        message.ClearField(field.name)
    elif field.message_type and field.message_type.GetOptions().map_entry:
        key = draw(st.sampled_from(TEXTS))
        entry = field.message_type.fields_by_name["value"]
        if entry.message_type:
            mutate(draw, value[key], depth + 1)
        else:
            value[key] = draw(scalars(entry))
    elif field.message_type:
        if field.is_repeated:
            value = value[-1] if value and draw(st.booleans()) else value.add()
        mutate(draw, value, depth + 1)
    elif field.is_repeated:
        value[draw(st.integers(0, len(value))) :] = draw(st.lists(scalars(field), min_size=1, max_size=2))
    else:
        setattr(message, field.name, draw(scalars(field)))


def test_no_request_breaks_the_server(target, sound):
    broken = []  # collected, since shrinking means little against a server whose state has moved on

    def check(method, payloads):
        try:
            replies = call(channel, method, payloads)
            next(replies) if method.name == "Watch" else list(replies)  # a health watch never ends
        except grpc.RpcError as error:
            if error.code().name in ("INTERNAL", "UNKNOWN", "DEADLINE_EXCEEDED", "UNAVAILABLE"):
                broken.append((method.name, payloads, error.details()))

    def fuzz(method):
        @settings(max_examples=EXAMPLES * (4 if len(sound.get(method.name, "")) > 1 else 1))
        @given(st.data())
        def run(data):
            request_type = GetMessageClass(method.input_type)
            calls = sound.get(method.name, [[{}]])
            requests = [filled(request_type(), values) for values in data.draw(st.sampled_from(calls))]
            for _ in range(data.draw(st.integers(1, 3))):
                mutate(data.draw, requests[data.draw(st.integers(0, len(requests) - 1))])
            check(method, [request.SerializeToString() for request in requests])

        run()
        check(method, [b"\xff\xff not protobuf"])
        check(method, [])

    with reflected_methods(target) as methods, target.channel() as channel:
        for method in sorted(methods, key=lambda method: method.name.startswith("Delete")):
            fuzz(method)
    with target.client() as bp:
        assert not [job.error for job in bp.jobs.list() if job.refresh().done and "internal" in job.error]
    assert not target.log("internal error")
    assert not broken
    assert not target.log("worker died")
