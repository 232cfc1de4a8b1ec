from concurrent.futures import ThreadPoolExecutor

import pytest

from backprop import v1 as pb
from backprop.errors import FailedPrecondition
from tests.store.records import WEIGHTS, add_dataset, add_project, own


def test_racing_uploads_of_one_table_store_it_once_in_each_project(store):
    risk = add_project(store, "risk")
    separate = add_dataset(store).name
    with ThreadPoolExecutor(8) as pool:
        uploads = list(pool.map(lambda _: add_dataset(store, separate=False), range(8)))
    [name] = {dataset.name for dataset in uploads}
    assert [dataset.reused for dataset in uploads].count(False) == 1
    assert len({name, separate, add_dataset(store, project=risk, separate=False).name}) == 3
    assert store.projects.get("default", "").stored_bytes == 2 * uploads[0].size_bytes


def test_a_retried_upload_is_answered_as_the_first_try_was(store):
    for request_id, is_reused in [("stores it", False), ("finds it", True)]:
        first = add_dataset(store, request_id, separate=False)
        assert first.reused == is_reused
        assert add_dataset(store, request_id, separate=False) == first


def test_an_upload_does_not_get_a_damaged_copy_of_its_table(store):
    damaged = add_dataset(store, separate=False)
    with store.database.read() as connection:
        store.blobs.delete(connection.exec_driver_sql("SELECT blob FROM datasets").scalar())
    whole = add_dataset(store, separate=False)
    assert damaged.name != whole.name == add_dataset(store, separate=False).name
    assert own(store).datasets.load(whole.name).row_count == 2


@pytest.mark.parametrize("role", ["dataset", "validation_dataset"])
def test_the_table_behind_an_alias_stays_until_the_alias_moves(store, role):
    records = own(store)
    name = add_dataset(store).name
    for lineage in ({role: name}, {}):
        records.models.publish(pb.Version(model="m", signature={}, lineage=lineage), WEIGHTS)
    records.models.promote("m@1", "canary")
    assert records.datasets.get_with_versions(name).versions == ["m@1"]
    with pytest.raises(FailedPrecondition, match="behind m@1, which is 'canary'"):
        records.datasets.delete(name)
    records.models.promote("m@2", "canary")
    records.datasets.delete(name)
