import pytest

from tests.kubelet.cluster import one_node_cluster
from tests.kubelet.operator import Operator


@pytest.fixture(scope="session")
def kubernetes(tmp_path_factory):
    with one_node_cluster(tmp_path_factory.mktemp("kubernetes")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def operator(kubernetes, tmp_path_factory):
    return Operator(tmp_path_factory.mktemp("operator"), kubernetes)
