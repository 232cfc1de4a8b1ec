from concurrent.futures import ThreadPoolExecutor

import pytest

from backprop.errors import FailedPrecondition, InvalidArgument, NotFound
from tests.store.records import add_version, own


def test_concurrent_versions_get_their_own_numbers(store):
    with ThreadPoolExecutor(8) as pool:
        numbers = sorted(pool.map(lambda _: add_version(store).number, range(16)))
    assert numbers == list(range(1, 17))


def test_a_number_is_never_used_twice(store):
    add_version(store)
    add_version(store)
    own(store).models.delete_version("m@2")
    assert add_version(store).name == "m@3"
    own(store).models.delete("m")
    with pytest.raises(NotFound):
        own(store).models.get("m")
    assert add_version(store).name == "m@4"


def test_a_bare_name_is_the_newest_until_a_version_is_promoted(store):
    add_version(store)
    add_version(store)
    assert own(store).models.resolve("m").name == "m@2"
    own(store).models.promote("m@1", "staging")
    assert own(store).models.resolve("m").name == "m@2"
    own(store).models.promote("m@staging", "")
    add_version(store)
    resolved = {name: own(store).models.resolve(name).number for name in ("m", "m@prod", "m@latest", "m@2")}
    assert resolved == {"m": 1, "m@prod": 1, "m@latest": 3, "m@2": 2}


def test_rollback_walks_back_once_for_each_request(store):
    for _ in range(3):
        own(store).models.promote(add_version(store).name, "prod")
    assert own(store).models.roll_back("m", "prod", "retried").aliases == {"prod": 2}
    assert own(store).models.roll_back("m", "prod", "retried").aliases == {"prod": 2}
    own(store).models.delete_version("m@1")
    with pytest.raises(FailedPrecondition, match="no version before m@2"):
        own(store).models.roll_back("m", "prod")


def test_a_promoted_version_cannot_be_deleted(store):
    own(store).models.promote(add_version(store).name, "prod")
    for delete in (lambda: own(store).models.delete_version("m@1"), lambda: own(store).models.delete("m")):
        with pytest.raises(FailedPrecondition, match="alias 'prod'"):
            delete()
    own(store).models.delete_alias("m", "prod")
    own(store).models.delete("m")


def test_a_misspelt_name_gets_a_suggestion(store):
    add_version(store, "churn")
    with pytest.raises(NotFound, match="did you mean 'churn'"):
        own(store).models.resolve("chrun")


@pytest.mark.parametrize("name", ["../up", "a/b", "a b", "nul\0", "m@", "m@../1", "x" * 64, "m\n"])
def test_unsafe_names_are_refused(store, name):
    with pytest.raises(InvalidArgument):
        own(store).models.resolve(name)
