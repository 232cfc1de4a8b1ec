import random

import pytest

from backprop import v1 as pb
from backprop.errors import ResourceExhausted
from backpropd.config.limits import Limits
from tests.store.records import add_dataset, add_job, own


@pytest.fixture
def submit(store):
    dataset = add_dataset(store).name
    return lambda **fields: add_job(store, dataset=dataset, **fields)


def run_next(store):
    [ticket] = store.schedule.queued(1)
    store.attempts.begin(ticket).fail(ResourceExhausted("ended"))
    return ticket.name


@pytest.mark.parametrize("identified_by", ["caller", "model"])
def test_a_new_caller_takes_turns_with_one_who_has_many_jobs(store, submit, identified_by):
    many = [submit(**{identified_by: "a"}).name for _ in range(12)]
    assert [run_next(store) for _ in range(3)] == many[:3]
    few = [submit(**{identified_by: "b"}) for _ in range(2)]
    assert [job.queue_position for job in few] == [3, 5]
    assert [run_next(store) for _ in range(6)] == [*many[3:5], few[0].name, many[5], few[1].name, many[6]]


def test_one_tokens_jobs_keep_their_order_whatever_their_models(store, submit):
    names = [submit(caller="a", model=model).name for model in "xxxxyz"]
    assert [run_next(store) for _ in names] == names


def test_a_stream_of_newcomers_cannot_hold_a_job_back(store, submit):
    last = [submit(caller="a").name for _ in range(3)][-1]
    ran = []
    for newcomer in range(8):
        submit(caller=f"new-{newcomer}")
        ran.append(run_next(store))
    assert last in ran


def test_a_resumed_job_takes_a_new_turn(store, submit):
    resumed, waiting = submit(), submit()
    own(store).jobs.cancel(resumed.name)
    own(store).jobs.resume(resumed.name, Limits())
    assert [run_next(store), run_next(store)] == [waiting.name, resumed.name]


def test_positions_are_the_order_in_which_jobs_start(store, submit):
    chance = random.Random(0)
    for _ in range(40):
        job = submit(caller=chance.choice("aaabc"))
        if chance.random() < 0.2:
            own(store).jobs.cancel(job.name)
    places = {}
    request = pb.ListJobsRequest(page_size=7, state=pb.JOB_STATE_QUEUED)
    while not places or request.page_token:
        page = own(store).jobs.list(request)
        places |= {job.name: job.queue_position for job in page.jobs}
        request.page_token = page.next_page_token
    assert places == {name: own(store).jobs.get(name).queue_position for name in places}
    assert places == {run_next(store): place for place in range(1, len(places) + 1)}


def test_a_full_queue_refuses_only_the_caller_who_filled_it(submit):
    one = Limits(queued_jobs=1)
    submit(caller="a", limits=one)
    with pytest.raises(ResourceExhausted, match="--max-queued-jobs"):
        submit(caller="a", model="other", limits=one)
    assert submit(caller="b", limits=one).queue_position == 2
