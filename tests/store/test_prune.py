"""Random histories of training, promoting and pruning. A prune's plan may be carried out much later."""

import random
import time
from contextlib import suppress

import numpy as np
import pytest

from backprop import v1 as pb
from backpropd.config.limits import Limits
from backpropd.store.models.traffic import Counts
from tests.store.records import WEIGHTS, add_dataset, add_job, add_project, add_version, begin, own, succeed


def prune(store, cutoff=None, project="default"):
    pruning = own(store, project).pruning
    cutoff = cutoff or time.time()
    return [each.name for each in pruning.plan(cutoff) if pruning.remove(each, cutoff)]


def submit(store, dataset, start_from="", **fields):
    lineage = {"dataset": dataset, "start_from": start_from}
    return add_job(store, dataset=dataset, start_from=start_from, lineage=lineage, **fields)


class History:
    """Acts on a store, and keeps its own account of what must go on working."""

    def __init__(self, store, seed):
        self.store = store
        self.records = own(store)
        self.random = random.Random(seed)
        self.datasets = []
        self.tables = {}  # of each version that is left
        self.newest = {}
        self.promotions = {}  # for each model and alias, oldest first
        self.unfinished = []
        self.planned = []
        self.pruned = 0

    def upload(self):
        self.datasets.append(add_dataset(self.store).name)

    def submit(self):
        if self.datasets:
            start = self.random.choice(["", self.random.choice([*self.tables, ""])])
            job = submit(self.store, self.random.choice(self.datasets), start, model=self.random.choice("ab"))
            self.unfinished.append(begin(self.store, job))

    def finish(self):
        if self.unfinished:
            attempt = self.unfinished.pop(self.random.randrange(len(self.unfinished)))
            attempt.save_checkpoint(WEIGHTS, pb.Progress())
            version = self.newest[attempt.job.model] = succeed(attempt)
            self.tables[version] = attempt.job.dataset

    def promote(self):
        if self.tables:
            version = self.random.choice([*self.tables])
            alias = self.random.choice(["prod", "canary"])
            self.records.models.promote(version, alias)
            history = self.promotions.setdefault((version[0], alias), [])
            if history[-1:] != [version]:
                history.append(version)

    def roll_back(self):
        for (model, alias), history in self.promotions.items():
            if len(history) > 1:
                history.pop()
                assert f"{model}@{self.records.models.roll_back(model, alias).aliases[alias]}" == history[-1]

    def unalias(self):
        if self.promotions:
            self.records.models.delete_alias(*self.promotions.popitem()[0])

    def plan(self):
        cutoff = time.time()
        self.planned = [(each, cutoff) for each in self.records.pruning.plan(cutoff)]

    def remove(self):
        for candidate, cutoff in self.planned:
            if self.records.pruning.remove(candidate, cutoff):
                self.pruned += 1
                self.tables.pop(candidate.name, None)
                with suppress(ValueError):
                    self.datasets.remove(candidate.name)
        self.store.collect(0)

    def check(self):
        models = self.records.models
        for (model, alias), history in self.promotions.items():
            assert models.resolve(f"{model}@{alias}").name == history[-1]
        for version in {*self.newest.values(), *(each for row in self.promotions.values() for each in row)}:
            assert models.load(models.resolve(version))
            assert self.records.datasets.load(self.tables[version]).row_count
        for attempt in self.unfinished:
            assert self.records.jobs.get(attempt.job.name).state == pb.JOB_STATE_RUNNING
            assert self.records.datasets.load(attempt.job.dataset).row_count
            if attempt.job.start_from:
                assert models.load(models.resolve(attempt.job.start_from))


@pytest.mark.parametrize("seed", range(10))
def test_no_sequence_of_prunes_breaks_a_prediction_a_rollback_or_a_running_job(store, seed):
    history = History(store, seed)
    weights = {
        "upload": 2,
        "submit": 5,
        "finish": 4,
        "promote": 2,
        "roll_back": 1,
        "unalias": 1,
        "plan": 2,
        "remove": 2,
    }
    for act in history.random.choices([*weights], [*weights.values()], k=120):
        getattr(history, act)()
        history.check()
    assert history.pruned

    history.plan()
    before = store.projects.get("default", "").stored_bytes
    history.remove()
    freed = sum(candidate.size_bytes for candidate, _ in history.planned)
    assert store.projects.get("default", "").stored_bytes == before - freed
    assert prune(store) == []


def test_what_was_made_or_used_since_the_cutoff_stays(store):
    called, idle, _ = (add_version(store).name for _ in range(3))
    uploaded_again = add_dataset(store, separate=False).name
    unused = add_dataset(store).name
    stopped = submit(store, add_dataset(store).name)
    cutoff = time.time()
    own(store).traffic.add(called, Counts(1, np.array([1])))
    add_dataset(store, separate=False)
    own(store).jobs.cancel(stopped.name)
    young, _ = (add_version(store, "other").name for _ in range(2))
    assert prune(store, cutoff) == [idle, unused]
    assert prune(store) == [stopped.name, called, young, uploaded_again, stopped.dataset]


def test_a_warm_starts_source_stays_for_a_retrain_but_not_the_whole_chain(store):
    dataset = add_dataset(store).name
    version = ""
    for _ in range(4):
        version = succeed(begin(store, submit(store, dataset, version)))
    assert [name for name in prune(store) if "@" in name] == ["m@1", "m@2"]


def test_a_prune_keeps_to_its_project(store):
    risk = add_project(store, "risk")
    for project in ("default", risk):
        for _ in range(2):
            add_version(store, project=project)
        add_dataset(store, project=project)
    own(store).models.promote("m@1", "prod")
    before = store.projects.get("default", "")
    assert len(prune(store, project=risk)) == 2
    assert store.projects.get("default", "") == before


def test_what_comes_into_use_after_the_plan_stays(store):
    records = own(store)
    rolled_back_to, _ = (add_version(store).name for _ in range(2))
    uploaded_again = add_dataset(store, separate=False).name
    resumed = submit(store, add_dataset(store).name)
    records.jobs.cancel(resumed.name)
    cutoff = time.time()
    planned = records.pruning.plan(cutoff)
    assert [each.name for each in planned] == [resumed.name, rolled_back_to, uploaded_again, resumed.dataset]

    for version in (rolled_back_to, "m@2"):
        records.models.promote(version, "prod")
    add_dataset(store, separate=False)
    records.jobs.resume(resumed.name, Limits())
    records.jobs.cancel(resumed.name)
    assert not any(records.pruning.remove(each, cutoff) for each in planned)
