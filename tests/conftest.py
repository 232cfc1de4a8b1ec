from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests import small_disk
from tests.harness import Server

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--cluster", action="store_true", help="run on real PostgreSQL, S3 and Temporal servers")


@pytest.fixture(scope="session")
def new_backend(request):
    """Makes an empty store, and returns the flags that point a server at it: none for a data folder."""
    if not request.config.getoption("--cluster"):
        yield dict
        return
    from tests.cluster.services import Services

    with Services() as services:
        yield services.new_backend


@pytest.fixture(scope="session")
def server(tmp_path_factory, new_backend):
    """One server for all tests that do it no harm. Each uses model names of its own."""
    with Server(tmp_path_factory.mktemp("server"), workers=2, serving_processes=2, **new_backend()) as shared:
        yield shared
        assert not shared.log("internal error")


@pytest.fixture(scope="session")
def bp(server):
    with server.client() as client:
        yield client


@pytest.fixture
def start_server(tmp_path_factory, new_backend):
    """Starts a server for this test alone. Keyword arguments are flags."""
    with ExitStack() as servers:

        def start(**flags):
            flags = {"workers": 1} | new_backend() | flags
            return servers.enter_context(Server(tmp_path_factory.mktemp("server"), **flags))

        yield start


@pytest.fixture
def disk(tmp_path):
    """A file system of 160 MiB."""
    if not small_disk.is_possible():
        pytest.skip("a small disk takes Linux's user namespaces")
    with small_disk.SmallDisk(tmp_path / "disk", 160) as made:
        yield made
