from concurrent.futures import ThreadPoolExecutor

import pytest

from backprop import v1 as pb
from backprop.errors import FailedPrecondition, InvalidArgument, NotFound, ResourceExhausted
from backpropd.config.limits import Limits
from backpropd.store.database import schema
from backpropd.store.jobs.attempts import MAX_CRASHES, MAX_INTERRUPTIONS, Cancelled, Superseded
from tests.store.records import (
    WEIGHTS,
    add_dataset,
    add_job,
    add_version,
    begin,
    epochs,
    own,
    succeed,
    ticket,
)


def test_concurrent_duplicate_requests_make_one_job(store):
    dataset = add_dataset(store).name
    with ThreadPoolExecutor(8) as pool:
        names = set(pool.map(lambda _: add_job(store, "same", dataset=dataset).name, range(8)))
    assert names == {job.name for job in own(store).jobs.list(pb.ListJobsRequest()).jobs}
    assert len(names) == 1


def test_pages_hold_each_job_once_while_more_arrive(store):
    dataset = add_dataset(store).name
    names = [add_job(store, dataset=dataset).name for _ in range(7)]
    seen = []
    request = pb.ListJobsRequest(page_size=3)
    while True:
        page = own(store).jobs.list(request)
        seen += [(job.name, job.queue_position) for job in page.jobs]
        add_job(store, dataset=dataset)
        if not page.next_page_token:
            break
        request.page_token = page.next_page_token
    assert seen == [(name, place) for place, name in enumerate(names, 1)][::-1]
    with pytest.raises(InvalidArgument, match="page_token"):
        own(store).jobs.list(pb.ListJobsRequest(page_token="x"))


def test_a_superseded_attempt_can_change_nothing(store):
    job = add_job(store)
    frozen, current = begin(store, job), begin(store, job)
    for write in (
        lambda: frozen.report(pb.Progress(epoch=9), epochs(1, 9)),
        lambda: frozen.save_checkpoint(WEIGHTS, pb.Progress()),
        lambda: succeed(frozen),
        lambda: frozen.fail(InvalidArgument("no")),
        frozen.release,
    ):
        with pytest.raises(Superseded):
            write()
    assert succeed(current) == "m@1"
    assert begin(store, job) is None
    assert own(store).models.get("m").version_count == 1
    assert not own(store).jobs.checkpoints(job.name)
    assert not len(own(store).jobs.history(job.name))


def test_a_cancelled_job_publishes_nothing_but_keeps_a_checkpoint(store):
    job = add_job(store)
    attempt = begin(store, job)
    own(store).jobs.cancel(job.name)
    with pytest.raises(Cancelled):
        succeed(attempt)
    attempt.save_checkpoint(WEIGHTS, pb.Progress(epoch=4))
    attempt.release()
    assert own(store).jobs.get(job.name).state == pb.JOB_STATE_CANCELLED
    assert [saved.progress.epoch for saved in own(store).jobs.checkpoints(job.name)] == [4]
    with pytest.raises(NotFound):
        own(store).models.get("m")

    resumed = own(store).jobs.resume(job.name, Limits())
    assert begin(store, job) is None, "the ticket from before the cancel is out of date"
    assert store.attempts.begin(resumed).job.attempt == 2


def test_a_version_keeps_its_jobs_findings_and_lists_keep_the_serious_ones(store):
    planned, leak = pb.Finding(code="unused_column"), pb.Finding(code="leak", serious=True)
    job = add_job(store, findings=[planned])
    evaluation = pb.Evaluation(rows="later rows", folds=[pb.Metrics(r2=1)], others=[pb.Evaluation()])
    begin(store, job).succeed(
        pb.Version(model="m", evaluation=evaluation), WEIGHTS, [leak], pb.Progress(), []
    )
    assert own(store).jobs.list(pb.ListJobsRequest()).jobs[0].evaluation == pb.Evaluation(rows="later rows")
    own(store).jobs.delete(job.name)
    version = own(store).models.get_version("m")
    assert (list(version.findings), version.evaluation) == ([planned, leak], evaluation)
    [listed] = own(store).models.list_versions(pb.ListVersionsRequest(model="m")).versions
    assert (list(listed.findings), listed.evaluation) == ([leak], pb.Evaluation(rows="later rows"))


@pytest.mark.parametrize(("kind", "resumable"), [(InvalidArgument, False), (ResourceExhausted, True)])
def test_a_failed_job_says_what_would_help_until_it_is_resumed(store, kind, resumable):
    job = add_job(store)
    remedies = [pb.Remedy(option="learning_rate")]
    begin(store, job).fail(kind("the cause", remedies=remedies))
    failed = own(store).jobs.get(job.name)
    assert (failed.error, failed.resumable, list(failed.remedies)) == ("the cause", resumable, remedies)
    own(store).jobs.resume(job.name, Limits())
    resumed = own(store).jobs.get(job.name)
    assert (resumed.error, resumed.resumable, list(resumed.remedies)) == ("", False, [])


def test_repeated_epochs_are_recorded_once(store):
    job = add_job(store)
    begin(store, job).report(pb.Progress(), epochs(1, 15_000))
    begin(store, job).report(pb.Progress(), epochs(12_000, 25_000))
    seen = []
    while (change := own(store).jobs.change(job.name, len(seen))).epochs:
        seen += change.epochs
    assert seen == epochs(1, 25_000)


def test_a_slow_jobs_epochs_share_rows(store):
    job = add_job(store)
    attempt = begin(store, job)
    for epoch in epochs(1, 250):
        attempt.report(pb.Progress(), [epoch])
    assert own(store).jobs.change(job.name, 7).epochs == epochs(8, 250)
    with store.database.read() as connection:
        assert len(connection.execute(schema.epochs.select()).all()) == 2


def test_only_the_newest_checkpoints_are_kept(store):
    job = add_job(store)
    attempt = begin(store, job)
    for epoch in range(1, 6):
        attempt.save_checkpoint(WEIGHTS, pb.Progress(epoch=epoch))
    assert [saved.name for saved in own(store).jobs.checkpoints(job.name)] == [
        f"{job.name}/5",
        f"{job.name}/4",
    ]
    assert store.collect(0) == 3


def test_crashes_fail_a_job_only_if_it_saves_no_checkpoint(store):
    job = add_job(store)
    for _ in range(2 * MAX_CRASHES):
        attempt = begin(store, job)
        attempt.save_checkpoint(WEIGHTS, pb.Progress())
        store.attempts.record_crash(ticket(job), attempt.job.attempt, "boom")
    assert own(store).jobs.get(job.name).state == pb.JOB_STATE_QUEUED
    for _ in range(MAX_CRASHES - 1):
        store.attempts.record_crash(ticket(job), begin(store, job).job.attempt, "boom")
    assert "boom" in own(store).jobs.get(job.name).error


def test_a_job_that_takes_the_whole_server_down_is_not_retried_for_ever(store):
    job = add_job(store)
    assert all(begin(store, job) for _ in range(MAX_INTERRUPTIONS))
    assert begin(store, job) is None
    assert own(store).jobs.get(job.name).state == pb.JOB_STATE_FAILED


def test_a_transient_fault_that_keeps_recurring_fails_the_job_with_its_cause(store):
    job = add_job(store)
    for _ in range(MAX_INTERRUPTIONS):
        attempt = begin(store, job)
        attempt.release()
        store.attempts.record_interruption(ticket(job), attempt.job.attempt, "it answers 500")
    failed = own(store).jobs.get(job.name)
    assert (failed.state, failed.resumable) == (pb.JOB_STATE_FAILED, True)
    assert "it answers 500" in failed.error


def test_a_job_that_outgrew_its_estimate_comes_back_with_its_real_size(store):
    job = add_job(store)
    store.attempts.record_crash(ticket(job), begin(store, job).job.attempt, "overgrown", 12345)
    assert store.schedule.current(ticket(job)).memory_bytes == 12345


def test_what_a_job_needs_cannot_be_deleted(store):
    source = add_version(store, "source")
    job = add_job(store, start_from=source.name, validation_dataset=add_dataset(store).name)
    deletions = (
        lambda: own(store).datasets.delete(job.dataset),
        lambda: own(store).datasets.delete(job.validation_dataset),
        lambda: own(store).models.delete_version(source.name),
        lambda: own(store).models.delete("source"),
        lambda: own(store).jobs.delete(job.name),
    )
    for delete in deletions:
        with pytest.raises(FailedPrecondition, match=job.name):
            delete()
    own(store).jobs.cancel(job.name)
    own(store).datasets.delete(job.dataset)
    with pytest.raises(FailedPrecondition, match=job.dataset):
        own(store).jobs.resume(job.name, Limits())
