"""What a model leans on: permutation importance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model import Model
from backpropd.tables.frame import Frame

_CELLS_PER_CALL = 2**18


class Sample(NamedTuple):
    """Labelled rows, and the model that answers them."""

    model: Model
    inputs: Frame
    truths: Sequence[Array]


def importances(samples: Sequence[Sample]) -> list[pb.Importance]:
    """The rise in loss when each column is shuffled."""
    names = [field.name for field in samples[0].inputs.fields]
    trials: list[str | None] = [None, *names]
    losses, random = np.zeros(len(trials)), np.random.default_rng(samples[0].model.spec.seed)
    for model, inputs, truths in samples:
        count = inputs.row_count
        donors = random.permutation(count)
        donors[donors.copy()] = np.roll(donors, 1)  # one cycle through all rows, so that none keeps its value
        step = max(1, _CELLS_PER_CALL // (count * (len(names) + len(model.head.scale))))
        for first in range(0, len(trials), step):
            some = trials[first : first + step]
            copies = inputs.take(np.tile(np.arange(count), len(some)))
            for index, name in enumerate(some):
                for copy, column in zip(cells_of(copies, name), cells_of(inputs, name), strict=True):
                    copy[index * count : (index + 1) * count] = column[donors]
            for target, (truth, answer) in enumerate(zip(truths, model.predict(copies), strict=True)):
                loss = model.head.row_losses(target, np.tile(truth, len(some)), answer)
                losses[first : first + step] += loss.reshape(len(some), -1).sum(axis=1)
    rises = (losses[1:] - losses[0]) / sum(sample.inputs.row_count for sample in samples)
    ranked = sorted(zip(names, rises.tolist(), strict=True), key=lambda pair: -pair[1])
    return [pb.Importance(column=name, importance=rise) for name, rise in ranked]


def cells_of(frame: Frame, name: str | None) -> list[Array]:
    """Views of all that a column holds: its numbers, its codes, and the codes of its texts."""
    views = [frame.numbers[:, frame.number_slots[name]]] if name in frame.number_slots else []
    views += [frame.codes[:, frame.code_slots[name]]] if name in frame.code_slots else []
    return views + ([frame.texts[name].codes] if name is not None and name in frame.texts else [])
