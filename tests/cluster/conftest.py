from contextlib import ExitStack

import pytest

from tests.harness import Server


@pytest.fixture(scope="session")
def services(request, new_backend):
    """The servers behind `new_backend`."""
    if not request.config.getoption("--cluster"):
        pytest.fail("these tests need --cluster; run `make test-cluster`")
    return new_backend.__self__


@pytest.fixture
def backend(services):
    return services.new_backend()


@pytest.fixture
def start(tmp_path_factory):
    """Starts a process with just the given flags, for this test alone."""
    with ExitStack() as servers:
        yield lambda **flags: servers.enter_context(Server(tmp_path_factory.mktemp("server"), **flags))
