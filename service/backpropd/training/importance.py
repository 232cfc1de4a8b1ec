"""What a model leans on: permutation importance, and columns that give the target away."""

from collections.abc import Sequence

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.nn.network import Inputs
from backpropd.tables.frame import CODE_KINDS, NUMBER_KINDS
from backpropd.training.model import Model

_CELLS_PER_CALL = 2**18
Places = list[tuple[int, int]]  # a column's encoded values: each a block of Inputs, and a column of it


def places_of(model: Model) -> dict[str, Places]:
    fields, features = model.signature.inputs, model.features
    numbers = [field.name for field in fields if field.kind in NUMBER_KINDS]
    numbers += 2 * [numbers[column] for column in model.cycles[:, 0]]
    dense = [numbers[column] for column in (*features.scaled.tolist(), *features.flagged.tolist())]
    categories = [field.name for field in fields if field.kind in CODE_KINDS]
    places: dict[str, Places] = {field.name: [] for field in fields}
    for block, names in enumerate((dense, categories, [numbers[column] for column in features.curved])):
        for column, name in enumerate(names):
            places[name].append((block, column))
    return places


def importances(
    model: Model, inputs: Inputs, truths: Sequence[Array], judges: Sequence[tuple[int | None, Array]]
) -> list[pb.Importance]:
    """The rise in loss when each column is shuffled. A judge is a member, or None for all, and its rows."""
    places = places_of(model)
    trials: list[Places] = [[], *places.values()]
    losses, random = np.zeros(len(trials)), np.random.default_rng(model.spec.seed)
    for member, rows in judges:
        sample = [block[rows] for block in inputs]
        donors = random.permutation(len(rows))
        donors[donors.copy()] = np.roll(donors, 1)  # one cycle through all rows, so that none keeps its value
        width = sum(block.shape[1] for block in sample) + len(model.targets.scale)
        step = max(1, _CELLS_PER_CALL // (len(rows) * width))
        for first in range(0, len(trials), step):
            some = trials[first : first + step]
            copies = [np.tile(block, (len(some), 1)) for block in sample]
            for index, trial in enumerate(some):
                for block, column in trial:
                    copies[block][index * len(rows) : (index + 1) * len(rows), column] = sample[block][
                        donors, column
                    ]
            answers = model.decode(model.outputs(Inputs(*copies), member=member))
            for target, (truth, answer) in enumerate(zip(truths, answers, strict=True)):
                loss = _row_losses(np.tile(truth[rows], len(some)), answer, model.targets.scale[target])
                losses[first : first + step] += loss.reshape(len(some), -1).sum(axis=1)
    rises = (losses[1:] - losses[0]) / sum(len(rows) for _, rows in judges)
    ranked = sorted(zip(places, rises.tolist(), strict=True), key=lambda pair: -pair[1])
    return [pb.Importance(column=name, importance=rise) for name, rise in ranked]


def _row_losses(truth: Array, answer: Array, unit: float) -> Array:
    if answer.ndim == 1:
        return np.square((answer - truth) / unit) / 2  # type: ignore[no-any-return]
    return -np.log(answer[np.arange(len(truth)), truth].clip(1e-7), dtype=np.float64)  # type: ignore[no-any-return]


def gives_away(values: Array, truth: Array) -> bool:
    """Whether neighbours by these values nearly always agree on the target. The rows come shuffled."""

    def disagreement(ordered: Array) -> float:
        return float(np.mean(np.diff(ordered) != 0 if truth.dtype.kind == "i" else np.diff(ordered) ** 2))

    # Between classes there must be a change, however well the column tells them apart.
    borders = (len(np.unique(truth)) - 1) / len(truth) if truth.dtype.kind == "i" else 0
    by_chance = disagreement(truth)
    share = 0.03 if truth.dtype.kind == "i" else 0.005
    return (
        borders < by_chance / 5
        and disagreement(truth[np.argsort(values, kind="stable")]) - borders < share * by_chance
    )
