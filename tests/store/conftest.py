from contextlib import ExitStack

import pytest

from backpropd.config.settings import Location
from backpropd.store.admin.data_folder import locked_store


@pytest.fixture
def new_location(tmp_path_factory, new_backend):
    def make():
        flags = new_backend()
        return Location(
            tmp_path_factory.mktemp("data"), flags.get("database_url", ""), flags.get("blob_url", "")
        )

    return make


@pytest.fixture
def new_store(new_location):
    with ExitStack() as stores:
        yield lambda: stores.enter_context(locked_store(new_location()))


@pytest.fixture
def store(new_store):
    return new_store()
