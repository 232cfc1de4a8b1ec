"""Finds the rows that must stay on one side of a split: those of one entity, and copies of one row."""

from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backprop.wire import Array
from backpropd.evaluation.entity_keys import FEWEST_ENTITIES, agreement, entity_columns, group_sizes, mates_of
from backpropd.evaluation.row_hashes import CellHasher, hashed_fields, row_hashes
from backpropd.model.heads.labels import known
from backpropd.model.training_data.chunks import gather, read_column
from backpropd.tables.column_names import name_words
from backpropd.tables.frame import Frame
from backpropd.training.examples import Examples

# Those who are studied are never met again. Those who buy and rate come back, and so does what they choose.
_SUBJECTS = frozenset(
    [
        "patient",
        "subject",
        "participant",
        "person",
        "respondent",
        "speaker",
        "individual",
        "household",
        "student",
    ]
)
_RETURNING = frozenset(
    ["customer", "cust", "client", "user", "member", "account", "borrower", "employee", "player", "driver"]
)
_ITEMS = frozenset(["item", "product", "movie", "film", "book", "song", "track", "game", "article", "sku"])
_ID_WORDS = frozenset(["id", "uuid", "no", "nr", "num", "nbr", "number", "key", "code", "name", "#"])
_SAMPLE_CELLS = 2**21


class Groups(NamedTuple):
    numbers: Array  # for each row of the training table: equal within a group
    sentence: str  # for the evaluation, on which rows stay together
    column: str = ""  # that names the entity, and so says nothing of a new one
    copies: bool = False


def find_groups(examples: Examples, table: Frame, spec: pb.TrainingSpec, *, entities: bool) -> Groups | None:
    """`table` has every column. Without `entities`, only a spec's group and copies count."""
    if spec.group:
        return _asked(examples, table, spec.group)
    if spec.split == pb.SPLIT_RANDOM:
        return None
    taken = {*spec.targets, spec.weight}
    ids = [f for f in table.fields if f.name not in taken and _has_values(table, f)] if entities else []
    named = {field.name: _role(field.name) for field in ids}
    crossed = sum(role in ("item", "other") for role in named.values()) > 0 and "returning" in named.values()
    for field in ids:
        role = named[field.name]
        if role == "subject" or (role in ("returning", "bare") and not crossed):
            numbers = _numbered(read_column(table, field))
            count, typical = group_sizes(numbers[examples.usable])
            if (
                count >= FEWEST_ENTITIES / (1 + (role == "subject"))
                and typical > 1.05
                and _is_id(table, field, count)
            ):
                return _by_column(numbers, field.name)

    fields = hashed_fields(examples.signature.inputs)
    random, usable = np.random.default_rng(0), examples.usable
    rows = usable[: _SAMPLE_CELLS // len(fields)]  # rows of one entity often lie together
    cells = CellHasher(fields)(gather(examples.frames[0], fields, rows))
    order = random.permutation(len(rows))
    cells, truth = np.asfortranarray(cells[order]), examples.targets[0][rows[order]]
    copied = _has_copies(cells, truth)
    shared = entity_columns(cells) if entities and not crossed else []
    if not shared and not copied:
        return None
    keys = [fields[index] for index in shared] or fields
    numbers = np.unique(row_hashes(examples.frames[0], keys), return_inverse=True)[1]
    if shared:
        which = f"Rows that share their {quoted(*(field.name for field in keys))} are taken for one entity's"
        return Groups(numbers, f"{which}, and stay together.")
    sizes = np.bincount(numbers)  # a row that is far more common than the copies is so by nature
    common = sizes[numbers] > 10 * np.median(sizes[sizes > 1])
    numbers = np.where(common, len(sizes) + np.arange(len(numbers)), numbers)
    return Groups(numbers, "Copies of a row stay together, as its weight.", copies=True)


def _asked(examples: Examples, table: Frame, name: str) -> Groups:
    field = next(field for field in table.fields if field.name == name)
    numbers = _numbered(read_column(table, field))
    if group_sizes(numbers[examples.usable])[0] < 2:
        raise InvalidArgument(f"every row has the same {quoted(name)}, so none can be held out", "group")
    return _by_column(numbers, name)


def _by_column(numbers: Array, name: str) -> Groups:
    return Groups(numbers, f"The rows of each {quoted(name)} stay together.", name)


def _has_values(table: Frame, field: pb.Field) -> bool:
    return field.name in table.slots or field.name in table.texts


def _role(name: str) -> str:
    """What kind of thing a column of that name would identify, if any."""
    parts = [
        part
        for word in name_words(name)
        for part in (word.removesuffix("id"), "id" * word.endswith("id"))
        if part
    ]
    nouns = [part for part in parts if part not in _ID_WORDS]
    if not nouns:
        return "bare" if "id" in parts else ""
    for role, known_nouns in (("subject", _SUBJECTS), ("returning", _RETURNING), ("item", _ITEMS)):
        if len(nouns) == 1 and nouns[0] in known_nouns:
            return role
    return "other" if name_words(name)[-1] == "id" else ""


def _is_id(table: Frame, field: pb.Field, count: int) -> bool:
    """A measurement, or a school subject, may bear such a name too."""
    if field.name not in table.number_slots:
        return len(name_words(field.name)) > 1 or count >= FEWEST_ENTITIES
    values = read_column(table, field)
    return field.kind == pb.COLUMN_KIND_NUMBER and not (np.nan_to_num(values) % 1).any()


def _numbered(values: Array) -> Array:
    """A row without a value is a group of its own."""
    numbers = np.unique(values, return_inverse=True)[1]
    return np.where(known(values), numbers, len(values) + np.arange(len(values)))


def _has_copies(cells: Array, truth: Array) -> bool:
    """Where rows are equal by nature, new ones will be too. But then their targets differ at times, and
    many more rows are equal in all columns but one."""
    keys = cells.sum(axis=1)
    mates = mates_of(keys)
    if len(mates[0]) < max(2, len(keys) / 200) or agreement(truth, mates) < 0.7:
        return False
    distinct = len(keys) - len(mates[0])
    if cells.shape[1] == 1:
        return distinct > len(keys) / 6
    near = [1 - len(np.unique(keys - column)) / distinct for column in cells.T[:: -(-cells.shape[1] // 8)]]
    return sorted(near)[(len(near) - 1) // 2] < 0.05
