from concurrent.futures import ThreadPoolExecutor

import numpy as np

from backpropd.store.models.traffic import Counts
from tests.store.records import add_version, own


def counts(*bins):
    return Counts(sum(bins), np.array(bins))


def test_counts_from_many_replicas_add_up(store):
    version = add_version(store).name
    other = add_version(store).name
    with ThreadPoolExecutor(8) as replicas:
        list(replicas.map(lambda _: own(store).traffic.add(version, counts(10, 20)), range(16)))
    rows, bins = own(store).traffic.recent(version, 2)
    assert (rows, bins.tolist()) == (480, [160, 320])
    assert own(store).traffic.recent(other, 2).rows == 0


def test_only_about_the_last_thousand_rows_are_kept(store):
    traffic = own(store).traffic
    version = add_version(store).name
    for _ in range(60):
        traffic.add(version, counts(50, 0))
    for _ in range(10):
        returned = traffic.add(version, counts(0, 50))
    assert returned.bins.tolist() == traffic.recent(version, 2).bins.tolist() == [500, 500]
    assert traffic.add(version, counts(0, 5000)).bins.tolist() == [0, 5000]


def test_a_deleted_version_leaves_no_counts(store):
    traffic = own(store).traffic
    version = add_version(store).name
    traffic.add(version, counts(1, 2))
    own(store).models.delete_version(version)
    assert traffic.add(version, counts(1, 2)) is None
    assert traffic.recent(version, 2).rows == 0


def test_joint_counts_that_release_0_2_0_stored_after_the_bins_are_ignored(store):
    traffic = own(store).traffic
    version = add_version(store).name
    traffic.add(version, Counts(3, np.array([1, 2, 7, 7, 7])))
    assert traffic.recent(version, 2).bins.tolist() == [1, 2]
    assert traffic.add(version, counts(10, 20)).bins.tolist() == [11, 22]
