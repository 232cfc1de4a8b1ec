"""Text, forecasts, folds, search, intervals, reasons, drift and file formats, through every interface.

    python -m tests.bench.features [FEATURE ...]

Each is timed in turn with its floor, which `callers` defines, on a made-up table of orders: small, of a usual
size, and ten times that. A cell gives milliseconds and, in brackets, the ratio to the floor. The last column
is the SDK's time over its time at the usual size, so above 10 is worse than linear. Jobs are default ones of
three epochs: each trains several networks, where its floor has one. Over HTTP they start from the dashboard's
form, and files are dropped on its pages.
"""

import sys
import tempfile
import warnings
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.json
import pyarrow.parquet
import pyreadstat
from python_calamine import CalamineWorkbook
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neural_network import MLPRegressor

from backprop import v1 as pb
from tests.bench.callers import INTERFACES, Callers
from tests.bench.timing import each_stored_anew, print_table
from tests.harness import Server

NUMBERS, CATEGORIES = [f"x{n}" for n in range(8)], ["shop", "item", "channel", "region"]
PLAIN = [*NUMBERS, *CATEGORIES, "sales"]
EPOCHS, WALKS = 3, 64


@cache
def orders(rows):
    random = np.random.default_rng(rows)
    table = pd.DataFrame(random.lognormal(size=(rows, len(NUMBERS))).round(2), columns=NUMBERS)
    codes = {name: random.zipf(1.3, rows) % n for name, n in zip(CATEGORIES, (40, 300, 3, 12), strict=True)}
    table = table.assign(**{name: np.char.add(f"{name} ", own.astype(str)) for name, own in codes.items()})
    days = np.sort(random.uniform(0, 1100, rows))
    table["date"] = pd.Timestamp("2021-01-01") + pd.to_timedelta((days * 86_400).round(), "s")
    vocabulary = np.array(["".join(random.choice(list("aeioulnrstkm"), 3 + n % 6)) for n in range(5000)])
    words = random.zipf(1.2, (rows, 16)) % len(vocabulary)
    table["note"] = list(map(" ".join, vocabulary[words].tolist()))
    level = np.log(table.x0 * table.x1 + 1) + codes["shop"] % 3 + np.sin(days / 58) + (words == 3).any(axis=1)
    return table.assign(sales=(50 + 10 * level + days / 100 + random.normal(size=rows)).round(2))


def encoded(table):
    """Numbers and the codes of categories, as the least that any model needs."""
    codes = [table[name].dictionary_encode().combine_chunks().indices for name in CATEGORIES]
    return np.column_stack([*(table[name] for name in NUMBERS), *codes]).astype(np.float32)


def peer(inputs, targets, layers=(128, 64)):
    return MLPRegressor(hidden_layer_sizes=layers, batch_size=128, max_iter=EPOCHS).fit(inputs, targets)


class Shop(Callers):
    """With a default model of the orders here, and one network there."""

    def __init__(self, stack, server, folder):
        super().__init__(stack, server, folder)
        table = orders(5000)[PLAIN]
        self.version = self.bp.train(table, "sales", model="sales", epochs=EPOCHS).wait()
        self.page = "/models/sales/1"
        self.peer = peer(encoded(pa.table(table)), table.sales)

    def csv(self, rows, columns=PLAIN):
        file = self.folder / "orders.csv"
        pyarrow.csv.write_csv(pa.table(orders(rows)[columns]), file)
        return file

    def job(self, rows, columns, **options):
        """A function for each interface, which trains on a stored dataset."""
        dataset, options = self.bp.datasets.upload(self.csv(rows, columns)), options | {"epochs": EPOCHS}

        def watch(name):
            assert self.call(pb.WatchJobRequest(name=name))[-1].job.version

        def raw():
            job = pb.Job(
                dataset=dataset.name, model="job", spec=pb.TrainingSpec(targets=["sales"], **options)
            )
            watch(self.call(pb.CreateJobRequest(job=job))[0].name)

        def form():
            fields = options | {"targets": columns.index("sales"), "model": "job", "replace": "job"}
            watch(self.web.post(f"/datasets/{dataset.name}/train", data=fields).headers["location"][6:])

        flags = [word for name, value in options.items() for word in (f"--{name}", value)]
        return (
            lambda: self.bp.train(dataset, "sales", model="job", **options).wait(),
            self.command("train", dataset.name, "--target", "sales", "--model", "job", *flags),
            raw,
            form,
        )

    def answers(self, version, file, flags=(), query="", **asks):
        """A function for each interface, which predicts for a file."""
        page = f"/models/{version.model}/{version.number}/download?{query}"
        return (
            lambda: self.bp.predict(version, file, **asks).values,
            self.command("predict", version, file, *flags),
            partial(self.send_file, pb.StreamPredictRequest, file, model=version.name, **asks),
            self.http("POST", page, file.read_bytes),
        )


def feature(small, usual):
    """Each takes a count of rows, and returns its floor's name, the floor and each interface's function."""

    def register(function):
        FEATURES[function.__name__] = function, (small, usual, 10 * usual)
        return function

    return register


FEATURES = {}


@feature(300, 2000)
def text_job(shop, rows):
    table = orders(rows)

    def floor():
        peer(TfidfVectorizer(ngram_range=(1, 2), min_df=2).fit_transform(table.note), table.sales, [32])

    return "tf-idf of words, and one network", floor, *shop.job(rows, ["note", "x0", "sales"])


@feature(300, 2000)
def forecast_job(shop, rows):
    inputs, sales, cut = encoded(pa.table(orders(rows))), orders(rows).sales, 3 * rows // 4

    def floor():
        peer(inputs[:cut], sales[:cut]).predict(inputs[cut:])
        peer(inputs, sales)

    return "One network, backtested and refitted", floor, *shop.job(rows, [*PLAIN, "date"])


def cross_validation(rows, fits):
    inputs, sales = encoded(pa.table(orders(rows))), orders(rows).sales

    def floor():
        for fit in range(fits):
            held_out = np.arange(rows) % 5 == fit % 5
            peer(inputs[~held_out], sales[~held_out]).predict(inputs[held_out])
        peer(inputs, sales)

    return f"One network, fitted {fits + 1} times", floor


@feature(300, 2000)
def folds_job(shop, rows):
    return *cross_validation(rows, 5), *shop.job(rows, PLAIN, folds=5)


@feature(300, 2000)
def search_job(shop, rows):
    return *cross_validation(rows, 5), *shop.job(rows, PLAIN, trials=5)


@feature(10, 5000)
def text(shop, rows):
    known = orders(5000)[["note", "sales"]]
    version = shop.bp.train(known, "sales", model="notes", epochs=1).wait()
    terms = TfidfVectorizer(ngram_range=(1, 2), min_df=2)
    network, file = peer(terms.fit_transform(known.note), known.sales, [32]), shop.csv(rows, ["note", "x0"])

    def floor():
        network.predict(terms.transform(pyarrow.csv.read_csv(file)["note"].to_pylist()))

    return "tf-idf of words, and one network", floor, *shop.answers(version, file)


@feature(10, 10_000)
def forecasts(shop, rows):
    known = orders(5000)[[*PLAIN, "date"]]
    known = known.assign(date=known.date - pd.Timedelta(days=1100))
    version = shop.bp.train(known, "sales", model="ahead", epochs=EPOCHS).wait()
    file = shop.csv(rows, [*PLAIN, "date"])
    floor = lambda: shop.peer.predict(encoded(pyarrow.csv.read_csv(file)))  # noqa: E731
    return "Arrow's parser, and one network", floor, *shop.answers(version, file)


@feature(10, 10_000)
def intervals(shop, rows):
    file = shop.csv(rows)

    def floor():
        answers = shop.peer.predict(encoded(pyarrow.csv.read_csv(file)))
        return answers - 1, answers + 1

    ways = shop.answers(shop.version, file, ["--interval", 0.9], "interval=0.9", interval=0.9)
    return "Arrow's parser, and one network", floor, *ways


@feature(1, 100)
def reasons(shop, rows):
    file = shop.csv(rows)

    def floor():
        for row in encoded(pyarrow.csv.read_csv(file)):
            shop.peer.predict(np.tile(row, (WALKS * len(row), 1)))

    ways = shop.answers(shop.version, file, ["--explain", 3], "reasons=3", explain=True)
    return "As many passes through one network", floor, *ways


@feature(300, 10_000)
def drift(shop, rows):
    file = shop.csv(rows)

    def floor():
        inputs = encoded(pyarrow.csv.read_csv(file))
        return [np.histogram(column) for column in (*inputs.T, shop.peer.predict(inputs))]

    return (
        "Arrow's parser, one network and histograms",
        floor,
        partial(shop.bp.drift, shop.version, file),
        shop.command("drift", shop.version, file),
        partial(shop.send_file, pb.MeasureDriftRequest, file, model=shop.version.name),
        shop.http("POST", f"{shop.page}/drift", file.read_bytes),
    )


@feature(300, 10_000)
def compare(shop, rows):
    file, other = shop.csv(rows), shop.bp.train(orders(300)[PLAIN], "sales", model="sales").wait()
    names = [shop.version.name, other.name]

    def floor():
        table = pyarrow.csv.read_csv(file)
        inputs, sales = encoded(table), table["sales"].to_numpy()
        return np.std(np.subtract(*((shop.peer.predict(inputs) - sales) ** 2 for _ in names)))

    return (
        "Arrow's parser, and two networks",
        floor,
        partial(shop.bp.compare, names, file),
        shop.command("compare", *names, file),
        partial(shop.send_file, pb.CompareRequest, file, models=names),
        shop.http("POST", "/compare?version={}&version={}".format(*names), file.read_bytes),
    )


def file_format(name, usual, write, reader, read):
    def upload(shop, rows):
        write(orders(rows), file := shop.folder / f"orders.{name}")

        def floor():
            read(str(file))
            shop.write_synced(bytes(4 * orders(rows).size))

        return (
            f"{reader}, and a synced write",
            floor,
            *each_stored_anew(
                shop.bp,
                partial(shop.bp.datasets.upload, file),
                shop.command("datasets", "upload", file),
                partial(shop.send_file, pb.UploadDatasetRequest, file),
                shop.http("POST", "/datasets", file.read_bytes),
            ),
        )

    upload.__name__ = name
    feature(300, usual)(upload)


def read_sheet(path):
    return CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()


as_json = partial(pd.DataFrame.to_json, orient="records", date_format="iso")
file_format("parquet", 10_000, pd.DataFrame.to_parquet, "Arrow", pyarrow.parquet.read_table)
file_format("feather", 10_000, pd.DataFrame.to_feather, "Arrow", pyarrow.feather.read_table)
file_format("jsonl", 10_000, partial(as_json, lines=True), "Arrow", pyarrow.json.read_json)
file_format("json", 10_000, as_json, "orjson", lambda path: orjson.loads(Path(path).read_bytes()))
file_format("xlsx", 2000, partial(pd.DataFrame.to_excel, index=False), "calamine", read_sheet)
file_format("sav", 5000, pyreadstat.write_sav, "pyreadstat", pyreadstat.read_sav)


def measure(shop, name):
    function, sizes = FEATURES[name]
    before = None
    for rows, rounds in zip(sizes, (3, 2, 1), strict=True):
        floor_name, floor, *ways = function(shop, rows)
        seconds, cells = shop.measure(floor, ways, rounds, warm=rows == sizes[0])
        growth = seconds["SDK"] / before if rows == sizes[2] else None
        before = seconds["SDK"]
        yield [name.replace("_", " "), f"{rows:,}", floor_name, 1000 * seconds["floor"], *cells, growth]


def main():
    warnings.simplefilter("ignore")  # no network is trained to its end
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shop = Shop(stack, stack.enter_context(Server(folder)), folder)
        rows = [row for name in sys.argv[1:] or FEATURES for row in measure(shop, name)]
    print_table(["Feature", "Rows", "Floor", "Floor, ms", *INTERFACES, "Growth"], rows)


if __name__ == "__main__":
    main()
