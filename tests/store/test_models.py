import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from backprop import v1 as pb
from backprop.errors import FailedPrecondition, InvalidArgument, NotFound
from tests.store.records import WEIGHTS, add_dataset, add_version, own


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


def field(name, kind="number", levels=()):
    return {"name": name, "kind": f"COLUMN_KIND_{kind.upper()}", "levels": levels}


SERVED = {
    "inputs": [field("age"), field("town", "category", ["Ayr"]), field("zip", "category", ["1010"])],
    "targets": [field("churn", "category", ["no", "yes"])],
}
ARRAY = {"inputs": [field("0"), field("1")]}


@pytest.mark.parametrize(
    ("old", "new", "refusal"),
    [
        ({}, {"inputs": [field("age")]}, None),
        ({}, {"inputs": [field("age", "category", ["1"]), field("zip")]}, None),
        ({}, {"targets": [field("churn", "category", ["no", "yes", "maybe"])]}, None),
        ({}, {"inputs": [field("age"), field("plan")]}, "needs 'plan'"),
        ({}, {"inputs": [field("town")]}, "reads 'town' as number"),
        ({}, {"inputs": [field("age", "date")]}, "reads 'age' as date"),
        ({}, {"targets": [field("spend")]}, "predicts 'spend'"),
        ({}, {"targets": [field("churn")]}, "answers with a number"),
        (ARRAY, {"inputs": [field("0")]}, "does not use '1'"),
    ],
)
def test_only_a_change_that_breaks_callers_is_refused(store, old, new, refusal):
    models = own(store).models
    for change in (old, new):
        models.publish(pb.Version(model="m", signature=SERVED | change), WEIGHTS)
    models.promote("m@1", "prod")
    if refusal:
        with pytest.raises(FailedPrecondition, match=refusal):
            models.promote("m@2", "prod")
        assert models.resolve("m").number == 1
    assert models.promote("m@2", "prod", force=bool(refusal)).aliases == {"prod": 2}


def test_of_promotions_that_replace_the_same_version_one_wins(store):
    names = [add_version(store).name for _ in range(9)]
    own(store).models.promote("m@1", "prod")
    with ThreadPoolExecutor(8) as pool:
        tries = [pool.submit(own(store).models.promote, name, "prod", replaces=1) for name in names[1:]]
    assert Counter(type(each.exception()) for each in tries) == {FailedPrecondition: 7, type(None): 1}


def test_a_canary_belongs_to_one_alias_and_is_kept_while_it_runs(store):
    records = own(store)
    models = records.models
    table = add_dataset(store).name
    for lineage in ({}, {"dataset": table}, {}):
        models.publish(pb.Version(model="m", signature={}, lineage=lineage), WEIGHTS)
    with pytest.raises(FailedPrecondition, match="no version for the other calls"):
        models.promote("m@2", "prod", share=0.1)
    for alias in ("prod", "staging"):
        models.promote("m@1", alias)
    models.promote("m@2", "prod", share=0.1)
    for reference in ("m", "m@prod"):
        route = models.route(reference)
        assert (route.version.number, route.canary, route.share) == (1, models.resolve("m@2"), 0.1)
        assert models.route_nonblocking(reference) in (route, None)
    assert not any(models.route(reference).canary for reference in ("m@staging", "m@1", "m@latest"))
    for delete in (partial(models.delete_version, "m@2"), partial(records.datasets.delete, table)):
        with pytest.raises(FailedPrecondition, match="m@2"):
            delete()
    assert records.pruning.plan(time.time()) == []

    models.promote("m@3", "prod")
    assert models.roll_back("m", "prod").canaries == {}
    assert [each.name for each in records.pruning.plan(time.time())] == ["m@2", table]


@pytest.mark.parametrize("share", [0, -0.1, 10, float("nan")])
def test_a_share_is_a_part_of_the_calls(store, share):
    with pytest.raises(InvalidArgument, match="share"):
        own(store).models.promote(add_version(store).name, "prod", share=share)
