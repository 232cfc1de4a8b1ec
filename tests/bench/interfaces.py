"""The basic calls through every interface, small and large: python -m tests.bench.interfaces [FEATURE ...]

Each is timed in turn with its floor, which `callers` defines. A cell gives milliseconds and, in brackets, the
ratio to that floor. Lower is better.
"""

import io
import sys
import tempfile
import warnings
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
from sklearn import metrics
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import backprop
from backprop import v1 as pb
from backprop.wire import encode_tensor
from tests.bench.callers import INTERFACES, Callers
from tests.bench.timing import each_stored_anew, print_table
from tests.harness import Server

SIZES = {"small": (300, 7), "large": (200_000, 23)}
RANDOM = np.random.default_rng(11)


class Bench(Callers):
    """A table, with a model trained on it here and there."""

    def __init__(self, stack, server, folder, size):
        super().__init__(stack, server, folder)
        self.size = size
        self.is_small = size == "small"
        self.inputs = RANDOM.normal(size=SIZES[size]).round(4)
        self.labels = np.array(["low", "middle", "high"])[np.digitize(self.inputs[:, :3].sum(1), [-1, 1])]
        self.columns = {f"x{index}": column for index, column in enumerate(self.inputs.T)}
        self.file = folder / f"{size}.csv"
        pyarrow.csv.write_csv(pa.table(self.columns | {"label": self.labels}), self.file)
        self.shape = "{:,} × {}".format(*self.inputs.shape)
        self.dataset = self.bp.datasets.upload(self.file, separate=True)
        self.epochs = 50 if self.is_small else 3
        self.version = self.train_here()
        self.peer = self.train_peer()

    def train_here(self):
        options = {"preset": "plain", "hidden": [48], "batch_size": 64, "epochs": self.epochs}
        return self.bp.train(self.dataset, "label", model=self.size, **options).wait()

    def train_peer(self):
        peer = MLPClassifier([48], batch_size=64, max_iter=self.epochs, n_iter_no_change=self.epochs)
        return peer.fit(self.inputs.astype(np.float32), self.labels)

    def read_inputs(self):
        table = pyarrow.csv.read_csv(self.file)
        return np.column_stack(table.columns[:-1]).astype(np.float32), table["label"].to_numpy()


# Each feature returns its input, its floor's name, the floor, and a function or None for each interface.


def upload(b):
    def floor():
        pyarrow.csv.read_csv(b.file)
        b.write_synced(b.inputs.data)

    return (
        f"CSV, {b.shape}",
        "Arrow's parser, and a synced write",
        floor,
        *each_stored_anew(
            b.bp,
            partial(b.bp.datasets.upload, b.file),
            b.command("datasets", "upload", b.file),
            partial(b.send_file, pb.UploadDatasetRequest, b.file),
            b.http("POST", "/datasets", b.file.read_bytes),
        ),
    )


def train(b):
    spec = pb.TrainingSpec(
        targets=["label"], preset=pb.PRESET_PLAIN, hidden=[48], batch_size=64, epochs=b.epochs
    )

    def raw():
        [job] = b.call(pb.CreateJobRequest(job=pb.Job(dataset=b.dataset.name, model="raw", spec=spec)))
        assert b.call(pb.WatchJobRequest(name=job.name))[-1].job.version

    flags = f"--target label --model typed --preset plain --hidden 48 --batch-size 64 --epochs {b.epochs}"
    typed = b.command("train", b.dataset.name, *flags.split())
    return f"{b.shape}, {b.epochs} epochs", "scikit-learn", b.train_peer, b.train_here, typed, raw, None


def watch(b):
    epochs = 70 if b.is_small else 70_000
    job = b.bp.train(np.eye(2), [0.5, 1.5], model="watched", preset="plain", hidden=[2], epochs=epochs)
    job.wait()
    request = pb.WatchJobRequest(name=job.name)
    history = orjson.dumps(
        [{"epoch": e.epoch, "train_loss": e.train_loss, "metric": e.metric} for e in job.watch()]
    )
    return (
        f"{epochs:,} epochs",
        "orjson, writing and reading them",
        lambda: orjson.dumps(orjson.loads(history)),
        lambda: [progress.epoch for progress in job.watch()],
        b.command("jobs", "watch", job.name),
        partial(b.call, request),
        b.http("GET", f"/jobs/{job.name}"),
    )


def learn(b):
    calls, rows = (100, 1) if b.is_small else (1, 2000)
    inputs = b.inputs[:rows]
    targets = (b.inputs[:rows, :1] > 0).astype(float)
    batch = pb.Batch(inputs=encode_tensor(inputs), targets=encode_tensor(targets))
    start = pb.StartLearning(
        model="live", inputs=inputs.shape[1], outputs=1, spec=pb.TrainingSpec(hidden=[9])
    )

    def floor():
        peer = MLPClassifier([9], "logistic", solver="sgd", batch_size=1, momentum=0, shuffle=False)
        for _ in range(calls):
            peer.partial_fit(inputs, targets[:, 0], classes=[0, 1])

    def sdk():
        with b.bp.learn("live", inputs=inputs.shape[1], outputs=1, hidden=[9]) as net:
            for _ in range(calls):
                net.step(inputs, targets)

    requests = [
        pb.LearnRequest(start=start),
        *[pb.LearnRequest(step=batch)] * calls,
        pb.LearnRequest(commit={}),
    ]
    return f"{calls} × {rows:,} samples", "scikit-learn", floor, sdk, None, partial(b.call, *requests), None


def trace(b):
    width = 3 if b.is_small else 150
    weights = RANDOM.normal(size=(2, width, width)) / width
    sample = RANDOM.normal(size=width)
    layers = [backprop.Layer(matrix, None, "tanh") for matrix in weights]
    file = b.folder / "trace.json"
    step = {"layers": [layer._asdict() for layer in layers], "inputs": sample, "targets": sample}
    file.write_bytes(orjson.dumps(step, option=orjson.OPT_SERIALIZE_NUMPY))
    request = pb.TraceStepRequest(
        layers=[pb.Layer(weights=encode_tensor(matrix), activation=pb.ACTIVATION_TANH) for matrix in weights],
        sample=pb.Sample(inputs=sample, targets=sample),
    )

    def floor():
        hidden = np.tanh(sample @ weights[0])
        output = np.tanh(hidden @ weights[1])
        last = (output - sample) * (1 - output**2)
        return weights - [np.outer(sample, weights[1] @ last * (1 - hidden**2)), np.outer(hidden, last)]

    sdk = partial(b.bp.trace, layers, sample, sample)
    return (
        f"{width}-{width}-{width}",
        "NumPy",
        floor,
        sdk,
        b.command("trace", file, "--json"),
        partial(b.call, request),
        None,
    )


def predict_file(b):
    return (
        f"CSV, {b.shape}",
        "Arrow's parser and scikit-learn",
        lambda: b.peer.predict(b.read_inputs()[0]),
        lambda: b.bp.predict(b.version, b.file).values,
        b.command("predict", b.version, b.file),
        partial(b.send_file, pb.StreamPredictRequest, b.file, model=b.version.name),
        None,
    )


def predict_records(b):
    records = [
        dict(zip(b.columns, row, strict=True)) for row in b.inputs[: 1 if b.is_small else 10_000].tolist()
    ]

    def floor():
        received = orjson.loads(orjson.dumps(records))
        b.peer.predict_proba(
            np.array([[record[name] for name in b.columns] for record in received], np.float32)
        )

    def raw():
        b.call(pb.PredictRequest(model=b.version.name, rows=pb.Rows(records_json=orjson.dumps(records))))

    return (
        f"{len(records):,} × {len(b.columns)}",
        "orjson and scikit-learn",
        floor,
        lambda: b.bp.predict(b.version, records).values,
        None,
        raw,
        b.http("POST", f"/v1/models/{b.version.name}/predict", lambda: orjson.dumps({"records": records})),
    )


def evaluate(b):
    def floor():
        inputs, labels = b.read_inputs()
        codes = np.searchsorted(b.peer.classes_, labels)
        probabilities = b.peer.predict_proba(inputs)
        metrics.confusion_matrix(codes, probabilities.argmax(1))
        metrics.log_loss(codes, probabilities)
        metrics.roc_auc_score(codes, probabilities, multi_class="ovr")

    return (
        f"CSV, {b.shape}",
        "Arrow's parser and scikit-learn",
        floor,
        partial(b.bp.evaluate, b.version, b.file),
        b.command("evaluate", b.version, b.file),
        partial(b.send_file, pb.EvaluateRequest, b.file, model=b.version.name),
        None,
    )


def export(b):
    hidden = [20] if b.is_small else [2000, 2000]
    version = b.bp.train(
        np.eye(9), np.arange(9) / 2, model="exported", preset="plain", hidden=hidden, epochs=1
    ).wait()
    weights = np.ones(version.parameter_count, np.float32)
    file = b.folder / "model.onnx"

    def floor():
        np.save(buffer := io.BytesIO(), weights)
        file.write_bytes(buffer.getbuffer())

    return (
        f"ONNX, {version.parameter_count:,} weights",
        "NumPy, saving the weights",
        floor,
        partial(version.export, file),
        b.command("models", "export", version, file),
        partial(b.call, pb.ExportVersionRequest(name=version.name, format=pb.EXPORT_FORMAT_ONNX)),
        None,
    )


def list_jobs(b):
    count = 5 if b.is_small else 1000
    dataset = b.bp.datasets.upload({"x": [0.5, 1.5], "y": [2.5, 1.0]})
    for job in [b.bp.train(dataset, "y", model="listed", preset="plain", epochs=1) for _ in range(count)]:
        job.wait()
    listed = orjson.dumps([job.to_dict() for job in b.bp.jobs.list(limit=count)])
    return (
        f"{count:,} jobs",
        "orjson, writing and reading them",
        lambda: orjson.dumps(orjson.loads(listed)),
        lambda: [job.state for job in b.bp.jobs.list(limit=count)],
        b.command("jobs", "list", "--limit", count),
        partial(b.call, pb.ListJobsRequest(page_size=count)),
        b.http("GET", "/jobs") if b.is_small else None,
    )


FEATURES = [upload, train, watch, learn, trace, predict_file, predict_records, evaluate, export, list_jobs]


def measure(feature, bench):
    what, floor_name, floor, *ways = feature(bench)
    seconds, cells = bench.measure(floor, ways, rounds=7 if bench.is_small else 3)
    return [feature.__name__.replace("_", " "), what, floor_name, 1000 * seconds["floor"], *cells]


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    chosen = [feature for feature in FEATURES if feature.__name__ in sys.argv[1:]] or FEATURES
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(Server(folder))
        benches = [Bench(stack, server, folder, size) for size in SIZES]
        rows = [measure(feature, bench) for feature in chosen for bench in benches]
    print_table(["Feature", "Input", "Floor", "Floor, ms", *INTERFACES], rows)


if __name__ == "__main__":
    main()
