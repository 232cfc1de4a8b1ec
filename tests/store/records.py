"""Small records to put in a store."""

import numpy as np

from backprop import v1 as pb
from backpropd.config.limits import Limits
from backpropd.config.names import new_name
from backpropd.store import Scope
from backpropd.store.jobs.ticket import Ticket
from backpropd.tables.frame import Frame

WEIGHTS = {"weights": np.arange(6, dtype=np.float32).reshape(2, 3)}


def own(store, project="default", caller=""):
    return store.within(Scope(project, "tester", caller))


def add_project(store, name, **quotas):
    return store.projects.create(pb.Project(name=name, **quotas), "tester").name


def add_dataset(store, request_id="", project="default", separate=True):
    fields = [pb.Field(name="x", kind=pb.COLUMN_KIND_NUMBER)]
    frame = Frame(fields, np.array([[1.5], [2.5]]), np.empty((2, 0), np.int32))
    return own(store, project).datasets.add(
        pb.Dataset(name=new_name("ds"), row_count=2), frame, request_id, separate=separate
    )


def add_job(store, request_id="", limits=None, caller="", project="default", **fields):
    fields = {"name": new_name("job"), "model": "m"} | fields
    job = pb.Job(dataset=fields.pop("dataset", None) or add_dataset(store, project=project).name, **fields)
    return own(store, project, caller).jobs.add(
        job, limits or Limits(), memory_bytes=1, useful_threads=1, request_id=request_id
    )


def add_version(store, model="m", project="default"):
    return own(store, project).models.publish(pb.Version(model=model, signature={}), WEIGHTS)


def ticket(job, resumes=0):
    return Ticket(job.name, 1, resumes)


def begin(store, job):
    return store.attempts.begin(ticket(job))


def epochs(first, last):
    return [pb.Epoch(epoch=number, train_loss=1 / number) for number in range(first, last + 1)]


def succeed(attempt):
    return attempt.succeed(pb.Version(model=attempt.job.model, signature={}), WEIGHTS, [], pb.Progress(), [])


def is_stored(store, key):
    try:
        with store.blobs.fetch(key):
            return True
    except FileNotFoundError:
        return False
