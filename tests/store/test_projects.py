import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import sqlalchemy as sa
from structlog.testing import capture_logs

from backprop import v1 as pb
from backprop.errors import AlreadyExists, FailedPrecondition, InvalidArgument, NotFound, ResourceExhausted
from backpropd.store import Scope
from backpropd.store.admin import copying
from backpropd.store.database import schema
from backpropd.store.events import record_event
from tests.store.records import WEIGHTS, add_dataset, add_job, add_project, add_version, begin, own, succeed


def set_quota(store, name, size):
    store.projects.update(pb.UpdateProjectRequest(name=name, max_stored_bytes=size), "ops")


def stored(store, name):
    return store.projects.get(name, "").stored_bytes


def size_of_files(store):
    """Of every blob that a row names, by the files themselves."""
    total = 0
    with store.database.read() as connection:
        for table in schema.metadata.tables.values():
            for key in filter(None, connection.scalars(sa.select(table.c.blob)) if "blob" in table.c else ()):
                with store.blobs.fetch(key) as file:
                    total += file.stat().st_size
    return total


def events(store, project, **request):
    return own(store, project).events.list(pb.ListEventsRequest(**request)).events


def test_one_name_is_two_models_in_two_projects(store):
    risk = add_project(store, "risk")
    for project in ("default", "default", risk):
        own(store, project).models.promote(add_version(store, project=project).name, "prod")
    assert own(store, risk).models.get("m").aliases == {"prod": 1}
    assert own(store, risk).models.resolve("m@1").blob != own(store).models.resolve("m@1").blob
    add_job(store, start_from="m@1")
    own(store, risk).models.delete_alias("m", "prod")
    own(store, risk).models.delete("m")
    assert own(store).models.roll_back("m", "prod").aliases == {"prod": 1}
    assert own(store).models.get("m").version_count == 2


def test_a_request_id_repeats_only_within_its_project(store):
    risk = add_project(store, "risk")
    names = [add_dataset(store, "same", project).name for project in ("default", risk, risk)]
    assert names[0] != names[1] == names[2]


def test_a_missing_project_is_named_as_the_cause(store):
    nowhere = own(store, "rsik")
    for act in (
        lambda: nowhere.datasets.list(pb.ListDatasetsRequest()),
        lambda: nowhere.events.list(pb.ListEventsRequest()),
        lambda: nowhere.jobs.get("job-a"),
        lambda: nowhere.models.resolve("m"),
        lambda: add_version(store, project="rsik"),
    ):
        with pytest.raises(NotFound, match="no project named 'rsik'"):
            act()


def test_only_an_empty_project_is_deleted_and_its_events_stay(store):
    risk = add_project(store, "risk")
    job = add_job(store, project=risk)
    with pytest.raises(AlreadyExists):
        add_project(store, risk)
    with pytest.raises(InvalidArgument, match="negative"):
        set_quota(store, risk, -1)
    with pytest.raises(FailedPrecondition, match="holds 1 dataset, 1 job;"):
        store.projects.delete(risk, "ops")
    with pytest.raises(FailedPrecondition, match="cannot be deleted"):
        store.projects.delete("default", "ops")
    own(store, risk).jobs.cancel(job.name)
    own(store, risk).jobs.delete(job.name)
    own(store, risk).datasets.delete(job.dataset)
    store.projects.delete(risk, "ops")
    last, *_, first = events(store, risk)
    assert (first.action, last.action, last.actor) == (
        pb.ACTION_CREATE_PROJECT,
        pb.ACTION_DELETE_PROJECT,
        "ops",
    )


@pytest.mark.parametrize("seed", range(3))
def test_stored_bytes_are_those_of_the_files_and_never_pass_the_quota(store, seed):
    chance = random.Random(seed)
    quota = 12 * add_version(store).size_bytes
    set_quota(store, "default", quota)
    records = own(store)
    refusals = 0

    def train(ending):
        attempt = begin(store, add_job(store))
        try:
            for _ in range(3):
                attempt.save_checkpoint(WEIGHTS, pb.Progress())
            ending(attempt)
        finally:
            records.jobs.cancel(attempt.job.name)

    def delete_one(kind, listed):
        if listed:
            kind(chance.choice(listed).name)

    acts = [
        lambda: add_dataset(store),
        lambda: add_version(store),
        lambda: train(succeed),
        lambda: train(lambda attempt: attempt.release()),
        lambda: delete_one(records.datasets.delete, records.datasets.list(pb.ListDatasetsRequest()).datasets),
        lambda: delete_one(records.jobs.delete, records.jobs.list(pb.ListJobsRequest()).jobs),
        lambda: delete_one(records.models.delete, records.models.list(pb.ListModelsRequest()).models),
    ]
    for _ in range(40):
        try:
            chance.choice(acts)()
        except ResourceExhausted:
            refusals += 1
        assert stored(store, "default") == size_of_files(store) <= quota
    assert refusals


def test_a_searchs_plan_and_trials_count_as_stored(store):
    store.searches.split(
        begin(store, add_job(store, spec=pb.TrainingSpec(trials=1))), lambda number: number < 1
    )
    before = stored(store, "default")
    child = store.searches.bracket(store.attempts.begin(store.schedule.queued(1)[0]))
    child.keep_plan(WEIGHTS)
    child.end([pb.Trial(number=1, state=pb.TRIAL_STATE_SUCCEEDED, score=1)], (1, WEIGHTS), 1)
    assert before < stored(store, "default") == size_of_files(store)
    child.succeed(pb.Version(model="m"), WEIGHTS, [], {})
    assert stored(store, "default") == size_of_files(store)


def test_racing_writes_fill_the_quota_and_no_more(store):
    set_quota(store, "default", 6 * add_version(store).size_bytes)

    def publish(number):
        with suppress(ResourceExhausted):
            return add_version(store, f"m{number % 3}")

    with ThreadPoolExecutor(8) as pool:
        assert len(list(filter(None, pool.map(publish, range(24))))) == 5
    assert len(events(store, "default")) == 1 + 1 + 5


def test_an_event_is_kept_and_logged_only_if_its_change_commits(store):
    with capture_logs() as log:
        with pytest.raises(ZeroDivisionError), store.database.write() as connection:
            record_event(connection, Scope("default", "ann"), pb.ACTION_DELETE, "undone")
            raise ZeroDivisionError
        name = add_dataset(store, "retried").name
        add_dataset(store, "retried")
    assert [event.resource for event in events(store, "default")] == [name]
    assert [(line["event"], line["action"], line["resource"]) for line in log] == [("audit", "upload", name)]


def test_events_come_in_pages_newest_first(store):
    names = [add_version(store, model).name for model in "ababa"]
    request = pb.ListEventsRequest(page_size=2, model="a")
    first = own(store).events.list(request)
    request.page_token = first.next_page_token
    second = own(store).events.list(request)
    assert [event.resource for event in (*first.events, *second.events)] == names[::-2]
    assert not second.next_page_token


def test_a_copy_has_the_projects_their_use_and_their_events(store, new_store):
    set_quota(store, "default", 10**6)
    risk = add_project(store, "risk", max_running_jobs=2)
    succeed(begin(store, add_job(store, project=risk)))
    copy = new_store()
    copying.copy_store(store, copy)
    assert copy.projects.list(pb.ListProjectsRequest(), "") == store.projects.list(
        pb.ListProjectsRequest(), ""
    )
    assert events(copy, risk) == events(store, risk)
    assert own(copy, risk).models.get("m") == own(store, risk).models.get("m")

    taken = new_store()
    add_project(taken, "sales")
    with pytest.raises(FailedPrecondition, match="already holds"):
        copying.copy_store(store, taken)
