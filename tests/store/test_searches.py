from concurrent.futures import ThreadPoolExecutor

import pytest

from backprop import v1 as pb
from backprop.errors import NotFound, ResourceExhausted
from backpropd.config.limits import Limits
from backpropd.store.admin import copying
from backpropd.store.database import schema
from backpropd.store.jobs.attempts import MAX_CRASHES, Cancelled, Superseded
from tests.store.records import WEIGHTS, add_job, begin, own

BRACKETS = 8


def exists(bracket):
    return bracket < BRACKETS


@pytest.fixture
def search(store):
    job = add_job(store, spec=pb.TrainingSpec(trials=BRACKETS))
    store.searches.split(begin(store, job), exists)
    return job


def take(store, ticket=None):
    """Start the next child. Returns its Attempt and its BracketAttempt."""
    attempt = store.attempts.begin(ticket or store.schedule.queued(1)[0])
    child = store.searches.bracket(attempt)
    child.top_up(exists)
    return attempt, child


def end(child, score=1.0, max_results=24):
    trial = pb.Trial(number=child.number + 1, state=pb.TRIAL_STATE_SUCCEEDED, score=score)
    child.end([trial], (trial.number, WEIGHTS), max_results)


def running(child):
    return [pb.Trial(number=child.number + 1, state=pb.TRIAL_STATE_RUNNING)]


def rows(store, table):
    with store.database.read() as connection:
        return connection.execute(table.select()).all()


def test_of_children_that_end_together_just_one_stays_to_publish(store, search):
    children = [take(store)[1] for _ in range(BRACKETS)]
    assert not store.schedule.queued(1)

    def finish(child):
        end(child, score=-child.number, max_results=2)
        return child.leave(time_is_up=False)

    with ThreadPoolExecutor(BRACKETS) as pool:
        [last] = [child for child, left in zip(children, pool.map(finish, children), strict=True) if not left]
    assert {row.number for row in rows(store, schema.trials) if row.blob} == {1, 7, 8}
    assert len(last.results()) == 3
    assert last.succeed(pb.Version(model="m"), WEIGHTS, [], {8: 1.0}) == "m@1"

    ended = own(store).jobs.get(search.name)
    assert (ended.state, ended.progress.trials, ended.progress.fraction) == (pb.JOB_STATE_SUCCEEDED, 8, 1)
    assert [(trial.number, trial.weight) for trial in ended.progress.leaders][:2] == [(8, 1), (7, 0)]
    assert [trial.number for trial in own(store).jobs.trials(search.name)] == list(range(8, 0, -1))
    assert len(rows(store, schema.jobs)) == 1
    assert store.collect(0) == BRACKETS


def test_users_never_see_a_child_and_runners_never_the_search(store, search):
    attempt, _ = take(store)
    assert [job.name for job in own(store).jobs.list(pb.ListJobsRequest()).jobs] == [search.name]
    assert own(store).jobs.count_by_state() == {pb.JOB_STATE_RUNNING: 1}
    for act in (own(store).jobs.get, own(store).jobs.cancel, own(store).jobs.delete, own(store).jobs.trials):
        with pytest.raises(NotFound):
            act(attempt.job.name)
    assert [ticket.name for ticket in store.schedule.running()] == [attempt.job.name]
    assert begin(store, search) is None


def test_another_job_waits_for_only_a_few_brackets(store, search):
    take(store)
    assert add_job(store).queue_position <= 3


@pytest.mark.parametrize("stopped_by", ["cancel", "failure"])
def test_a_stopped_search_stops_its_children_and_resumes_them(store, search, stopped_by):
    first, _ = take(store)
    second, child = take(store)
    if stopped_by == "cancel":
        own(store).jobs.cancel(search.name)
    else:
        first.fail(ResourceExhausted("the disk is full"))
        assert own(store).jobs.get(search.name).error == "the disk is full"
    assert not store.schedule.queued(9) and not store.schedule.running()
    with pytest.raises(Cancelled):
        child.report(running(child), pb.Progress(), [])
    second.save_checkpoint(WEIGHTS, pb.Progress())
    assert [trial.state for trial in own(store).jobs.trials(search.name)] == [pb.TRIAL_STATE_DROPPED]

    store.searches.split(store.attempts.begin(own(store).jobs.resume(search.name, Limits())), exists)
    take(store)
    again, resumed_child = take(store)
    assert (resumed_child.recorded(), again.last_checkpoint()[0].keys()) == (running(child), WEIGHTS.keys())
    with pytest.raises(Superseded):
        end(child)

    own(store).jobs.cancel(search.name)
    own(store).jobs.delete(search.name)
    assert not any(rows(store, table) for table in (schema.jobs, schema.trials, schema.checkpoints))


def test_when_time_is_up_only_the_default_is_waited_for(store, search):
    default, other = store.schedule.queued(2)
    assert take(store, other)[1].leave(time_is_up=True)
    assert store.schedule.queued(9) == [default]
    assert not take(store)[1].leave(time_is_up=True)
    assert not store.schedule.queued(9)


@pytest.mark.parametrize(("bracket", "state"), [(0, pb.JOB_STATE_FAILED), (1, pb.JOB_STATE_RUNNING)])
def test_a_bracket_that_keeps_killing_its_worker_fails_alone_unless_it_is_the_default(
    store, search, bracket, state
):
    ticket = store.schedule.queued(2)[bracket]
    for _ in range(MAX_CRASHES):
        attempt, child = take(store, ticket)
        child.report(running(child), pb.Progress(), [])
        store.attempts.record_crash(ticket, attempt.job.attempt, "boom")
    assert own(store).jobs.get(search.name).state == state
    if bracket:
        [trial] = own(store).jobs.trials(search.name)
        assert (trial.state, trial.error[-4:]) == (pb.TRIAL_STATE_FAILED, "boom")
        assert take(store, ticket)[1].number is None


def test_a_copy_of_a_search_goes_on(store, search, new_store):
    end(take(store)[1])
    copy = new_store()
    assert copying.copy_store(store, copy) == (2, [])
    assert len(take(copy)[1].results()) == 1
