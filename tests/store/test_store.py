import numpy as np
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from backprop import v1 as pb
from backprop.errors import FailedPrecondition, Unavailable
from backpropd.store.admin import copying
from backpropd.store.admin.data_folder import locked_store
from backpropd.store.database import schema
from tests.store.records import WEIGHTS, add_dataset, add_job, add_version, begin, epochs, is_stored, own


def test_the_migrations_build_the_schema(store):
    with store.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_newer_format_is_refused(new_location):
    location = new_location()
    with locked_store(location) as store, store.database.write() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9000'"))
    with pytest.raises(FailedPrecondition, match=r"format 9000.*upgrade"), locked_store(location):
        pass


def test_another_stores_blobs_are_refused(new_location):
    location = new_location()
    with locked_store(location) as store, store.database.write() as connection:
        connection.execute(sa.update(schema.identity).values(store_id="other"))
    with pytest.raises(FailedPrecondition, match="belongs to store other"), locked_store(location):
        pass


def test_only_blobs_recorded_as_deleted_are_collected(store):
    kept, deleted = (own(store).models.resolve(add_version(store).name).blob for _ in range(2))
    (store.scratch / "stranger").write_text("another program's file")
    store.blobs.add("stranger", store.scratch / "stranger")
    own(store).models.delete_version("m@2")
    assert store.collect(3600) == 0
    assert store.collect(0) == 1
    assert [is_stored(store, key) for key in (kept, deleted, "stranger")] == [True, False, True]


def test_a_write_that_was_collected_as_abandoned_cannot_commit(store):
    with store.files.adding("default", "model", WEIGHTS) as blob:
        store.collect(3600)
        assert is_stored(store, blob.key)
        store.collect(0)
        assert not is_stored(store, blob.key)
        with pytest.raises(Unavailable), store.database.write() as connection:
            blob.keep(connection)


def test_a_failed_write_leaves_nothing(store):
    with pytest.raises(ZeroDivisionError), store.files.adding("default", "model", WEIGHTS) as blob:
        raise ZeroDivisionError
    assert not is_stored(store, blob.key)
    assert not list(store.scratch.iterdir())


def test_nothing_is_collected_during_a_copy(store):
    own(store).datasets.delete(add_dataset(store).name)
    with store.files.collection_paused():
        assert store.collect(0) == 0
    assert store.collect(0) == 1


def test_a_copy_has_everything_and_carries_on(new_store):
    source, copy = new_store(), new_store()
    own(source).models.promote(add_version(source).name, "prod")
    job = add_job(source, "request")
    attempt = begin(source, job)
    attempt.report(pb.Progress(epoch=3), epochs(1, 3))
    attempt.save_checkpoint(WEIGHTS, pb.Progress(epoch=3))

    assert copying.copy_store(source, copy) == (3, [])
    assert own(copy).jobs.change(job.name, 0) == own(source).jobs.change(job.name, 0)
    assert own(copy).models.get("m") == own(source).models.get("m")
    np.testing.assert_equal(own(copy).jobs.load_checkpoint(f"{job.name}/1"), WEIGHTS)
    np.testing.assert_equal(own(copy).datasets.load(job.dataset).numbers, [[1.5], [2.5]])
    assert own(copy).jobs.requests.result("request") == job.name
    assert add_version(copy).name == "m@2"
    assert add_job(copy).name == own(copy).jobs.list(pb.ListJobsRequest()).jobs[0].name
    with pytest.raises(FailedPrecondition, match="already holds"):
        copying.copy_store(source, copy)
