"""Permutation importance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model import Model
from backpropd.tables.frame import Frame

_CELLS_PER_CALL = 2**17


class Sample(NamedTuple):
    """Labelled rows, and the model that answers them."""

    model: Model
    inputs: Frame
    targets: Sequence[Array]


def importances(samples: Sequence[Sample]) -> list[pb.Importance]:
    """The rise in loss when each column is shuffled."""
    names = [field.name for field in samples[0].inputs.fields]
    trials: list[str | None] = [None, *names]
    losses = np.zeros(len(trials))
    random = np.random.default_rng(samples[0].model.spec.seed)
    for model, inputs, targets in samples:
        count = inputs.row_count
        donors = random.permutation(count)
        donors[donors.copy()] = np.roll(donors, 1)  # one cycle through all rows, so that none keeps its value
        shuffled = inputs.take(donors)
        step = max(1, _CELLS_PER_CALL // (count * (len(names) + len(model.head.scale))))
        for first in range(0, len(trials), step):
            some = trials[first : first + step]
            copies = inputs.take(np.tile(np.arange(count), len(some)))
            _swap_in(copies, shuffled, some)
            for target, (y_true, answer) in enumerate(zip(targets, model.predict(copies), strict=True)):
                loss = model.head.row_losses(target, np.tile(y_true, len(some)), answer)
                losses[first : first + step] += loss.reshape(len(some), -1).sum(axis=1)
    rises = (losses[1:] - losses[0]) / sum(sample.inputs.row_count for sample in samples)
    ranked = sorted(zip(names, rises.tolist(), strict=True), key=lambda pair: -pair[1])
    return [pb.Importance(column=name, importance=rise) for name, rise in ranked]


def _swap_in(copies: Frame, shuffled: Frame, names: Sequence[str | None]) -> None:
    """In the n-th copy of the rows, replaces the n-th named column with its shuffled values."""
    count = shuffled.row_count
    for block, source, slots in (
        (copies.numbers, shuffled.numbers, shuffled.number_slots),
        (copies.codes, shuffled.codes, shuffled.code_slots),
    ):
        if pairs := [(copy, slots[name]) for copy, name in enumerate(names) if name in slots]:
            which, columns = np.transpose(pairs)
            block[which[:, None] * count + np.arange(count), columns[:, None]] = source.T[columns]
    for name, texts in shuffled.texts.items():
        if name in names:
            copies.texts[name].codes.reshape(-1, count)[names.index(name)] = texts.codes
