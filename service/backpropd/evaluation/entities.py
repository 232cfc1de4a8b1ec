"""Finds the entity, such as a patient, whose rows in a compared table are not independent of one another."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Array
from backpropd.evaluation.entity_keys import FEWEST_ENTITIES, entity_columns
from backpropd.evaluation.row_hashes import CellHasher, hashed_fields, mixed
from backpropd.model import Model
from backpropd.model.encoders.identifiers import Identifiers
from backpropd.model.training_data.chunks import selector
from backpropd.tables import Batch, Conformer

Reader = Callable[[Conformer], Iterator[Batch]]  # the table's labelled rows, from the first

_MAX_IDS = 6  # of the unused columns, and again of the inputs
_ID_LEVELS = 100  # a category of fewer is a fixed set, which new rows will have too
_CRITICAL_Z = 2.5  # standard deviations


class Entities(NamedTuple):
    columns: list[str]  # that name one; none if each row stands alone
    hashes: Array  # uint32, for each row: equal within an entity


def find_entities(models: Sequence[Model], read: Reader, gaps: Array, row_count: int) -> Entities:
    """`gaps` is [first rows, rivals]: how much more each rival loses on a row than the first model.

    A job's `group` is the entity. Without one, it is the id, or the set of columns that acts as one, with
    the largest design effect on the gaps.
    """
    model = next((model for model in models if model.spec.group), models[0])
    ids = _ids(model, read)
    signature = _as_texts(model.signature, ids)
    conformer = Conformer(signature)
    fields = {field.name: field for field in signature.inputs}
    if model.spec.group in ids:
        columns = [model.spec.group]
    else:
        id_fields = [fields[name] for name in ids]
        inputs = hashed_fields(signature.inputs)
        inputs = [
            field for field in inputs if field.name in model.fields.number_slots | model.fields.code_slots
        ]
        cells = np.concatenate(list(_first(_cells(read(conformer), [*id_fields, *inputs], ids), len(gaps))))
        candidates = [[index] for index in range(len(ids))]
        if inputs and (shared := entity_columns(cells[:, len(ids) :])):
            candidates.append([len(ids) + index for index in shared])
        effects = [_design_effect(cells[:, key].sum(axis=1), gaps) for key in candidates]
        key = candidates[int(np.argmax(effects))] if max(effects, default=1) > 1 else []
        columns = [[*id_fields, *inputs][index].name for index in key]
    if not columns:
        hashes = np.arange(row_count, dtype=np.uint32) * np.uint32(0x9E3779B1)  # Fibonacci hashing
        return Entities([], hashes)
    parts = _cells(read(conformer), [fields[name] for name in columns], ids)
    return Entities(columns, np.concatenate([cells.sum(axis=1).astype(np.uint32) for cells in parts]))


def _ids(model: Model, read: Reader) -> list[str]:
    """The table's columns that may name an entity."""
    signature = model.signature
    group = model.spec.group
    [numbered] = [
        encoder for encoder in model.main.encoding.channels.encoders if isinstance(encoder, Identifiers)
    ]
    inputs = [
        field.name
        for field in sorted(signature.inputs, key=lambda field: (field.name != group, -len(field.levels)))
        if field.name == group or len(field.levels) >= _ID_LEVELS or field.name in numbered.names
    ]
    ranked = sorted(
        signature.unused, key=lambda field: (field.name != group, field.kind != pb.COLUMN_KIND_ID)
    )
    unused = [field.name for field in ranked[:_MAX_IDS]]

    def are_given(names: Sequence[str]) -> bool:
        try:
            next(read(Conformer(_as_texts(signature, names))))
        except InvalidArgument:  # callers need not send what the model does not use
            return False
        return True

    if unused and not are_given(unused):
        unused = [name for name in unused if len(unused) > 1 and are_given([name])]
    return unused + inputs[:_MAX_IDS]


def _as_texts(signature: pb.Signature, names: Sequence[str]) -> pb.Signature:
    """With these columns read as they are written, so that ids that training never saw stay apart."""
    texts = [
        pb.Field(name=field.name, kind=pb.COLUMN_KIND_TEXT, position=field.position)
        for field in (*signature.inputs, *signature.unused)
        if field.name in names
    ]
    inputs = [field for field in signature.inputs if field.name not in names] + texts
    return pb.Signature(
        inputs=sorted(inputs, key=lambda field: field.position),
        targets=signature.targets,
        unused=[field for field in signature.unused if field.name not in names],
    )


def _cells(batches: Iterator[Batch], fields: Sequence[pb.Field], ids: Sequence[str]) -> Iterator[Array]:
    """Each batch's [rows, fields] hashes. A row without an id is an entity of its own."""
    hasher = CellHasher(fields)
    start = 0
    for frame, *_ in batches:
        cells = hasher(selector(frame, fields)(frame))
        for index, field in enumerate(fields):
            if field.name in ids:
                blank = np.flatnonzero(frame.texts[field.name].codes < 0)
                cells[blank, index] = mixed((start + blank).astype(np.uint64))
        start += frame.row_count
        yield cells


def _first(parts: Iterator[Array], rows: int) -> Iterator[Array]:
    for part in parts:
        yield part[:rows]
        rows -= len(part)
        if rows <= 0:
            return


def _design_effect(keys: Array, gaps: Array) -> float:
    """The variance of a mean gap with these clusters over that without, or 1 if that is not significant."""
    distinct, clusters = np.unique(keys, return_inverse=True)
    effect = 1.0
    if len(distinct) < FEWEST_ENTITIES:
        return effect
    for gap in (gaps - gaps.mean(axis=0)).T:
        sums = np.bincount(clusters, gap)
        squares = np.bincount(clusters, gap**2)
        products = (sums**2 - squares).sum()  # of different rows of one cluster
        noise = np.sqrt(2 * (squares**2 - np.bincount(clusters, gap**4)).sum().clip(0))
        if products > _CRITICAL_Z * noise > 0:
            effect = max(effect, 1 + products / squares.sum())
    return effect
