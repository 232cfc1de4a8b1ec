"""The dashboard's pages on a full server, and what they cost predictions: python -m tests.bench.pages

The store holds 10,000 jobs. One has 100,000 epochs. Exits with 1 if a page's median is above 200 ms.
"""

import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import psutil
import sqlalchemy as sa

from backprop import v1 as pb
from backpropd.config.names import new_name
from backpropd.config.settings import Location
from backpropd.store.admin.data_folder import locked_store
from backpropd.store.database import schema
from backpropd.store.jobs import job_rows
from tests.bench.timing import print_table
from tests.harness import Server

JOBS = 10_000
EPOCHS = 100_000
ROUNDS = 20
TARGET_MS = 200
PENGUINS = Path(__file__).parents[2] / "docs/examples/penguins.csv"


def multiply(folder, source, total):
    """Copies a job, without its epochs, until a stopped server's store holds so many."""
    with locked_store(Location(folder)) as store, store.database.write() as connection:
        row = job_rows.find_any(connection, source)
        job = job_rows.to_job(row)
        copies = []
        for number in range(total - connection.scalar(sa.select(sa.func.count(schema.jobs.c.seq)))):
            job.name = new_name("job")
            job.state = (pb.JOB_STATE_SUCCEEDED, pb.JOB_STATE_CANCELLED)[number % 10 == 9]
            copies.append(row._asdict() | job_rows.columns_of(job) | {"name": job.name})
            del copies[-1]["seq"]
        connection.execute(sa.insert(schema.jobs), copies)


def milliseconds(work):
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def time_pages(web, server, pages):
    """Returns the slowest page's median. A first visit also loads templates and reads all epochs."""
    process = psutil.Process(server.process.pid)
    times = {name: [] for name in pages}
    for _ in range(1 + ROUNDS):
        for name, path in pages.items():
            before = sum(process.cpu_times()[:2])
            wall = milliseconds(lambda path=path: web.get(path).raise_for_status())
            times[name].append((wall, 1000 * (sum(process.cpu_times()[:2]) - before)))
    rows = []
    for name, (first, *later) in times.items():
        wall, cpu = np.transpose(later)
        rows.append([name, np.median(wall), wall.max(), cpu.mean(), *first])
    print_table(["Page", "Median ms", "Slowest", "Server's CPU ms", "First visit", "Its CPU"], rows)
    return max(row[1] for row in rows)


def browse(url, wanted):
    with httpx.Client(trust_env=False) as web:
        while wanted.wait():
            web.get(url).raise_for_status()


def time_predictions(bp, url):
    """In turn alone, and while another process asks for the page again as soon as it arrives."""
    context = multiprocessing.get_context("spawn")
    wanted = context.Event()
    times = {"alone": [], "beside a page asked for without pause": []}
    browser = context.Process(target=browse, args=(url, wanted), daemon=True)
    browser.start()
    for _ in range(ROUNDS):
        for switch, taken in zip((wanted.clear, wanted.set), times.values(), strict=True):
            switch()
            time.sleep(0.1)
            end = time.monotonic() + 0.3
            while time.monotonic() < end:
                taken.append(milliseconds(lambda: bp.predict("long", [[0.5, 0.5]])))
    browser.kill()
    rows = [[name, *np.percentile(taken, [50, 99])] for name, taken in times.items()]
    print_table(["Predictions", "Median ms", "99th percentile"], rows)


def main():
    with tempfile.TemporaryDirectory() as folder, Server(folder, workers=1) as server:
        with server.client() as bp:
            x = np.random.default_rng(0).normal(size=(50, 2))
            options = {"preset": "plain", "hidden": [4], "validation_fraction": 0.2}
            long = bp.train(x, x.prod(axis=1), model="long", epochs=EPOCHS, **options)
            long.wait()
            penguins = bp.train(PENGUINS, "species", model="penguins")
            penguins.wait()
        server.stop()
        multiply(server.data_dir, long.name, JOBS)
        server.start()
        pages = {
            "jobs": "/jobs",
            "jobs, filtered and far back": "/jobs?state=cancelled&model=long&page=2000",
            "a job of 100,000 epochs": f"/jobs/{long.name}",
            "100,000 epochs compared": f"/jobs/compare?job={long.name}&job={penguins.name}",
            "a version": "/models/penguins/1",
            "a dataset": f"/datasets/{penguins.dataset}",
        }
        with httpx.Client(base_url=server.http_url, trust_env=False) as web, server.client() as bp:
            slowest = time_pages(web, server, pages)
            time_predictions(bp, f"{server.http_url}/jobs")
    sys.exit(int(slowest > TARGET_MS))


if __name__ == "__main__":
    main()
