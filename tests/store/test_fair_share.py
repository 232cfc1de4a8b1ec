import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from backprop import v1 as pb
from backpropd.store.jobs.fair_share import OverQuota
from tests.store.records import WEIGHTS, add_dataset, add_job, add_project, begin, own, succeed, ticket


@pytest.fixture
def team(store):
    """Makes a project, and returns a function that queues a job in it. The model is named as the project."""

    def make(name, **quotas):
        dataset = add_dataset(store, project=add_project(store, name, **quotas)).name
        return lambda **fields: add_job(store, project=name, model=name, dataset=dataset, **fields)

    return make


def start_next(store):
    [head] = store.schedule.queued(1)
    return store.attempts.begin(head)


@pytest.mark.parametrize("workers", [1, 3])
def test_a_projects_first_job_is_the_next_to_start_behind_a_thousand(store, team, workers):
    busy, other = team("busy"), team("other")
    for number in range(1000):
        busy(caller=f"token-{number % 50}")
    running = [start_next(store) for _ in range(workers)]
    first = other()
    assert first.queue_position == 1
    succeed(running[0])
    due, passed = store.schedule.queued(2)
    assert [store.schedule.overtaker(each) for each in (due, passed)] == [None, due]
    assert start_next(store).job.name == first.name
    assert store.schedule.overtaker(passed) is None


def test_more_tokens_gain_a_project_nothing_but_take_turns_within_it(store, team):
    many, one = team("many"), team("one")
    for token in "aaaabbbbcccc":
        many(caller=token)
        one(caller="d")
    started = []
    for _ in range(12):
        attempt = start_next(store)
        started.append(attempt.row.caller)
        succeed(attempt)
    assert "".join(started[1::2]) == "dddddd"
    assert Counter(started[::2]) == {"a": 3, "b": 2, "c": 1}


def test_long_jobs_do_not_take_over_the_workers(store, team):
    slow, quick = team("slow"), team("quick")
    for _ in range(12):
        slow()
        quick()
    running = [start_next(store) for _ in range(4)]
    for _ in range(8):
        ended = next(attempt for attempt in running if attempt.job.model == "quick")
        succeed(ended)
        running.remove(ended)
        running.append(start_next(store))
    assert Counter(attempt.job.model for attempt in running) == {"slow": 2, "quick": 2}


def test_only_a_quota_holds_workers_back(store, team):
    capped, free = team("capped", max_running_jobs=2), team("free")
    waiting = [capped() for _ in range(4)]
    for _ in range(5):
        free()
    started = [store.attempts.begin(each) for each in store.schedule.queued(99)]
    assert Counter(attempt.job.model for attempt in started) == {"capped": 2, "free": 5}
    assert not store.schedule.queued(99)
    with pytest.raises(OverQuota):
        begin(store, waiting[2])
    assert begin(store, waiting[0]), "a job whose worker vanished keeps its place"

    project = store.projects.update(pb.UpdateProjectRequest(name="capped", max_running_jobs=3), "ops")
    assert (project.running_jobs, project.queued_jobs) == (2, 2)
    assert store.schedule.queued(99) == [ticket(waiting[2])]


def test_racing_workers_never_pass_the_quota(store, team):
    capped = team("capped", max_running_jobs=3)

    def try_to_start(job):
        with suppress(OverQuota):
            return begin(store, job)

    with ThreadPoolExecutor(8) as pool:
        assert len(list(filter(None, pool.map(try_to_start, [capped() for _ in range(24)])))) == 3


@pytest.mark.parametrize("quota", [1, 2, 3])
def test_searches_and_jobs_all_end_without_ever_passing_the_quota(store, team, quota):
    capped = team("capped", max_running_jobs=quota)
    jobs = [capped(spec=pb.TrainingSpec(trials=trials)) for trials in (5, 0, 5, 5, 0)]
    chance = random.Random(quota)
    on_workers = []
    most = 0

    def exists(bracket):
        return bracket < 5

    while (head := store.schedule.queued(4)) or on_workers:
        if head and (not on_workers or chance.random() < 0.7):
            attempt = store.attempts.begin(chance.choice(head))
            if attempt.job.spec.trials:
                store.searches.split(attempt, exists)
            else:
                on_workers.append(attempt)
                if attempt.row.parent:
                    store.searches.bracket(attempt).top_up(exists)
        else:
            attempt = on_workers.pop(chance.randrange(len(on_workers)))
            if not attempt.row.parent:
                succeed(attempt)
            elif not (child := store.searches.bracket(attempt)).leave(time_is_up=False):
                child.succeed(pb.Version(model="m"), WEIGHTS, [], {})
        shown_as_running = own(store, "capped").jobs.count_by_state().get(pb.JOB_STATE_RUNNING, 0)
        assert (
            max(len(on_workers), shown_as_running) <= store.projects.get("capped", "").running_jobs <= quota
        )
        most = max(most, len(on_workers))
    assert most == quota
    assert own(store, "capped").jobs.count_by_state() == {pb.JOB_STATE_SUCCEEDED: len(jobs)}
