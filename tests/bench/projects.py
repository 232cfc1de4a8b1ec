"""What 100 projects and 100,000 jobs cost lists and predictions: python -m tests.bench.projects

The reference server has one token and no other project. With --against, it runs another checkout's code.
"""

import argparse
import os
import sqlite3
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import psutil

from backprop import v1 as pb
from backprop.v1.prediction_pb2_grpc import PredictionServiceStub
from backpropd.core.access import Role, add_token
from tests.bench.timing import print_table
from tests.e2e.tables import QUICK, blobs
from tests.harness import Server

PROJECTS = 100
JOBS = 100_000
LISTED = 20  # datasets and models in each project
ROW = {"x0": 1, "x1": 0, "x2": 0, "x3": 0}


def multiply(folder, projects, jobs):
    """Copies the first project's rows into the others, and one job until there are so many."""
    with closing(sqlite3.connect(folder / "backprop.db")) as records, records:
        records.row_factory = sqlite3.Row

        def insert(table, rows):
            columns = [column for column in rows[0] if column != "seq"]
            values = ", ".join(f":{column}" for column in columns)
            records.executemany(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({values})", rows)

        for table in ("datasets", "models", "versions", "promotions") if projects[1:] else ():
            rows = [dict(row) for row in records.execute(f"SELECT * FROM {table}")]
            copies = [row | {"project": project} for project in projects[1:] for row in rows]
            for number, row in enumerate(copies if table == "datasets" else ()):
                row["name"] = f"ds-{number}"
            insert(table, copies)
        job = dict(records.execute("SELECT * FROM jobs").fetchone())
        copies = [job | {"name": f"job-{number}"} for number in range(jobs - LISTED)]
        for number, row in enumerate(copies if projects else ()):
            row["project"] = projects[number % len(projects)]
        insert("jobs", copies)


def prepare(stack, projects, jobs, env=None):
    """Returns the server's process, and each kind of call as a function."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    tokens = folder / "tokens"
    token = operator = add_token(tokens, Role.ADMIN, "ops")
    for project in projects[::-1]:
        token = add_token(tokens, Role.ADMIN, project, project)
    server = stack.enter_context(Server(folder, workers=1, tokens_file=tokens, env=env))
    with server.client(token=operator) as bp:
        for project in projects:
            bp.projects.create(project, max_running_jobs=4, max_stored_bytes=10**12)
    bp = stack.enter_context(server.client(token=token))
    for number in range(LISTED):
        bp.models.promote(bp.train(blobs(seed=number), "label", model=f"m{number}", **QUICK).wait())
    server.stop()
    multiply(server.data_dir, projects, jobs)
    server.start()

    headers = {"authorization": f"Bearer {token}"}
    http = stack.enter_context(httpx.Client(base_url=server.http_url, headers=headers, trust_env=False))
    stub = PredictionServiceStub(stack.enter_context(server.channel()))
    request = pb.PredictRequest(model="m0", rows={"samples": [{"inputs": list(ROW.values())}]})
    return psutil.Process(server.process.pid), {
        "Predict": partial(stub.Predict, request, metadata=list(headers.items())),
        "The SDK's predict": partial(bp.predict, "m0", ROW),
        "JSON": lambda: http.post("/v1/models/m0/predict", json=ROW).raise_for_status(),
        "50 jobs": partial(bp.jobs.list, limit=50),
        "50 jobs of a state": partial(bp.jobs.list, state="succeeded", limit=50),
        "50 jobs of a model": partial(bp.jobs.list, model="m0", limit=50),
        "20 datasets": bp.datasets.list,
        "20 models": bp.models.list,
        "Versions": partial(bp.models.versions, "m0"),
    }


def cpu_microseconds(process, call, count):
    """Linux counts each thread's time in nanoseconds, and the process's only in ticks."""

    def spent():
        return sum(
            int(it.read_text().split()[0]) for it in Path(f"/proc/{process.pid}/task").glob("*/schedstat")
        )

    before = spent()
    for _ in range(count):
        call()
    return (spent() - before) / count / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="a checkout whose server is the reference")
    parser.add_argument("--rounds", type=int, default=21)
    arguments = parser.parse_args()
    env = None
    if arguments.against:
        env = {"PYTHONPATH": os.pathsep.join(str(arguments.against / part) for part in ("client", "service"))}
    with ExitStack() as stack:
        servers = [
            prepare(stack, [], JOBS // PROJECTS, env),
            prepare(stack, [f"team-{number}" for number in range(PROJECTS)], JOBS),
        ]
        rows = []
        for name in servers[0][1]:
            rounds = [
                [cpu_microseconds(process, calls[name], 200) for process, calls in servers]
                for _ in range(arguments.rounds)
            ]
            reference, crowded = np.median(rounds, axis=0)
            rows.append([name, reference, crowded, np.median([crowded / alone for alone, crowded in rounds])])
    print_table(["Call", "Reference, µs of CPU", "100 projects", "Ratio"], rows)


if __name__ == "__main__":
    main()
