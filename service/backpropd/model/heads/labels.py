"""A target's values as classes."""

from collections.abc import Sequence

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.tables.frame import CODE_KINDS, MISSING


def known(y_true: Array) -> Array:
    """Which rows have a value, or a label that the model knows."""
    return y_true >= 0 if y_true.dtype.kind == "i" else ~np.isnan(y_true)


def given(y_true: Array) -> Array:
    """Which rows have a value or any label, even one that the model does not know."""
    return y_true != MISSING if y_true.dtype.kind == "i" else known(y_true)


def labelled(targets: Sequence[Array]) -> Array:
    """Which rows have any target."""
    return np.asarray(np.any([given(y_true) for y_true in targets], axis=0))


def label(field: pb.Field, values: Array, usable: Array) -> tuple[pb.Field, Array]:
    """A class target's field, with the sorted labels of the `usable` rows, and each row's index into them."""
    present = np.unique(values[usable])
    if field.kind in CODE_KINDS:
        present = np.array(sorted(present, key=field.levels.__getitem__))
        labels = [field.levels[code] for code in present]
    else:
        if np.isin(present, (0, 1)).all():
            present = np.array([0.0, 1.0])
        spellings = {float(spelling.replace(",", ".")): spelling for spelling in field.spellings}
        labels = [spellings.get(value) or _plainly(value) for value in present.tolist()]
    labelled = pb.Field()
    labelled.CopyFrom(field)
    labelled.levels[:] = labels
    order = np.argsort(present)
    indexes = np.full(len(values), MISSING, np.int32)
    indexes[usable] = order[np.searchsorted(present, values[usable], sorter=order)]
    return labelled, indexes


def label_meaning(label: str) -> str | float:
    """Equal for labels that mean the same, such as "Yes", "true" and "1.0"."""
    word = label.strip().casefold()
    try:
        return float({"true": "1", "yes": "1", "false": "0", "no": "0"}.get(word, word))
    except ValueError:
        return word


def _plainly(value: float) -> str:
    if value.is_integer() and abs(value) < 1e18:
        return str(int(value))
    single = np.float32(value) if abs(value) < 1e38 else value  # a table may hold 0.1 as a float32
    return str(single) if float(single) == value else repr(value)
