"""Small records to put in a store."""

import numpy as np

from backprop import v1 as pb
from backpropd.config.limits import Limits
from backpropd.config.names import new_name
from backpropd.store.jobs.ticket import Ticket
from backpropd.tables.frame import Frame

WEIGHTS = {"weights": np.arange(6, dtype=np.float32).reshape(2, 3)}


def add_dataset(store, request_id=""):
    fields = [pb.Field(name="x", kind=pb.COLUMN_KIND_NUMBER)]
    frame = Frame(fields, np.array([[1.5], [2.5]]), np.empty((2, 0), np.int32))
    return store.datasets.add(pb.Dataset(name=new_name("ds"), row_count=2), frame, request_id)


def add_job(store, request_id="", limits=None, caller="", **fields):
    fields = {"name": new_name("job"), "model": "m"} | fields
    job = pb.Job(dataset=fields.pop("dataset", None) or add_dataset(store).name, **fields)
    return store.jobs.add(
        job, limits or Limits(), memory_bytes=1, useful_threads=1, request_id=request_id, caller=caller
    )


def add_version(store, model="m"):
    return store.models.publish(pb.Version(model=model), WEIGHTS)


def ticket(job, resumes=0):
    return Ticket(job.name, 1, resumes)


def begin(store, job):
    return store.attempts.begin(ticket(job))


def epochs(first, last):
    return [pb.Epoch(epoch=number, train_loss=1 / number) for number in range(first, last + 1)]


def succeed(attempt):
    return attempt.succeed(pb.Version(model=attempt.job.model), WEIGHTS, [], pb.Progress(), [])


def is_stored(store, key):
    try:
        with store.blobs.fetch(key):
            return True
    except FileNotFoundError:
        return False
