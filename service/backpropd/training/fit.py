"""One model, learning on a stated split of the examples."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import FailedPrecondition
from backprop.wire import Array
from backpropd.model import Model, Tensors
from backpropd.model.architecture import multiplications, without_layers
from backpropd.model.growth import grown
from backpropd.model.heads.head import Head
from backpropd.model.stored import prefixed, under
from backpropd.nn.descent import new_epoch_state
from backpropd.training.ensemble import Ensemble, recipe_for
from backpropd.training.examples import Examples
from backpropd.training.holdout.splits import Split

_OUTPUTS_AT_ONCE = 2**21


class FitPlan(NamedTuple):
    spec: pb.TrainingSpec
    splits: Sequence[Split]  # the members take them in turn
    source: Model | None = None  # to train on from
    extras: Tensors | None = None

    def start(self, examples: Examples) -> Model:
        rows = examples.only(self.splits[0].training if len(self.splits) == 1 else examples.usable, self.spec)
        model = grown(self.source, rows) if self.source else Model.untrained(rows)
        model = replace(model, head=model.head.suited_to(rows))
        return model.with_extras(self.extras or {})


class Judge(NamedTuple):
    """A model, and rows that neither its networks nor its encoding learnt from."""

    model: Model
    rows: Array


def judge_tensors(judges: Sequence[Judge]) -> Tensors:
    saved = (
        prefixed(f"judge{i}.", model.tensors() | {"rows": rows}) for i, (model, rows) in enumerate(judges)
    )
    return {name: values for tensors in saved for name, values in tensors.items()}


def load_judges(tensors: Tensors) -> list[Judge]:
    judges: list[Judge] = []
    while own := under(f"judge{len(judges)}.", tensors):
        judges.append(Judge(Model.from_tensors(own), own["rows"]))
    return judges


class Fit:
    def __init__(
        self, plan: FitPlan, examples: Examples, epochs: float | None, saved: Tensors | None
    ) -> None:
        """`epochs` takes the place of the spec's length. A fit that resumes keeps its encoding."""
        spec, self.splits = plan.spec, plan.splits
        self.best = Model.from_tensors(saved) if saved else plan.start(examples)
        if saved and (self.best.spec.hidden, self.best.spec.members) != (
            without_layers(spec).hidden,
            spec.members,
        ):
            raise FailedPrecondition("the checkpoint's networks do not fit this job", "checkpoint")
        self.rows = len(self.splits[0].training)
        batch_size = min(spec.batch_size or self.rows, self.rows)
        self.epoch_steps = math.ceil(self.rows / batch_size)
        steps = spec.steps or spec.epochs * self.epoch_steps
        self.steps = steps if epochs is None else math.ceil(epochs * self.epoch_steps)
        self.step_multiplications = batch_size * multiplications(self.best.network) * spec.members

        dtype = self.best.members.dtype
        self.ensemble = Ensemble(self.best, recipe_for(spec, batch_size, self.epoch_steps, self.steps))
        self._inputs = self.best.encoding.encode(
            examples.frames, dtype, examples.only(self.splits[0].training, spec)
        )
        self._targets = self.best.head.engine_targets(
            examples.truths, examples.loss_weights(spec).astype(dtype)
        )
        splits = [self.splits[member % len(self.splits)] for member in range(spec.members)]
        self.held_out = sum(len(split.held_out) for split in self.splits)
        self._epoch_states = [new_epoch_state(s.training, 2, np.zeros((0, 0), dtype)) for s in splits]

    def make_room(self, epochs: int) -> None:
        """Lets one call's steps end so many epochs."""
        self._epoch_states = [
            state._replace(tallies=np.zeros((epochs + 1, 3))) for state in self._epoch_states
        ]

    def training_calls(self, first: int, end: int) -> list[Callable[[], int]]:
        return self.ensemble.steps(self._inputs, self._targets, self._epoch_states, first, end)

    def take_tallies(self, epochs: int) -> Array:
        """[epochs, 3]: the sums of all members over the epochs that have ended."""
        totals = np.zeros((epochs, 3))
        for state in self._epoch_states:
            totals += state.tallies[:epochs]
            state.tallies[0], state.tallies[1 : epochs + 1] = state.tallies[epochs], 0
        return totals

    def measure(self, turn: int, losses: Sequence[int], trivial: bool) -> Array:
        """[losses, 3]: the summed loss, score and weight of one split's held-out rows."""
        model, total = self.ensemble.model, np.zeros((len(losses), 3))
        members = range(turn, len(model.members), len(self.splits))
        for rows in runs(self.splits[turn].held_out, model):
            if trivial:
                outputs = model.head.trivial_outputs().astype(model.members.dtype).repeat(len(rows), axis=0)
            else:
                first, *others = (model.outputs(self._inputs, rows, member) for member in members)
                outputs = sum(others, first) / len(members)
            total += [self.ensemble.measure(outputs, self._targets, rows, loss) for loss in losses]
        return total

    def sample_loss(self, model: Model) -> float:
        rows = self.splits[0].training[:: max(1, self.rows // 128)].copy()
        loss, _, weight = self.ensemble.measure(model.outputs(self._inputs, rows), self._targets, rows)
        return loss / max(weight, 1e-300)

    def keep(self) -> None:
        self.best = self.ensemble.snapshot()

    def finished(self) -> Model:
        """The best model, with its totals set right on the training rows."""
        model, rows = self.best, self.splits[0].training
        head = model.head.levelled(lambda: model.outputs(self._inputs, rows), self._targets, rows, model.spec)
        return replace(model, head=head)

    def judges(self) -> list[Judge]:
        best = self.finished()
        turns, members = len(self.splits), best.members
        return [
            Judge(best.with_members(np.ascontiguousarray(members[turn::turns])), split.held_out)
            for turn, split in enumerate(self.splits)
            if len(split.held_out)
        ]

    def checkpoint(self) -> Tensors:
        state = {name: values.copy() for name, values in self.ensemble.state.items()}
        state["tallies"] = np.array([own.tallies[0] for own in self._epoch_states])
        return self.best.tensors() | prefixed("state.", state)

    def restore(self, saved: Tensors) -> None:
        for name, values in self.ensemble.state.items():
            values[:] = saved_state(saved, name, values)
        tallies = saved_state(saved, "tallies", np.empty((len(self._epoch_states), 3)))
        for state, tally in zip(self._epoch_states, tallies, strict=True):
            state.tallies[0] = tally


def runs(rows: Array, model: Model) -> list[Array]:
    """The rows in parts whose outputs take little memory, even with thousands of classes."""
    step = max(1, _OUTPUTS_AT_ONCE // len(model.head.scale))
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def row_losses(model: Model, examples: Examples, rows: Array, head: Head | None = None) -> Array:
    """On the scale of `head`, or of the model's own."""
    head, losses = head or model.head, []
    for run in runs(rows, model):
        pairs = zip(examples.truths_of(run), model.predict(examples.inputs(run, model)), strict=True)
        losses.append(sum(head.row_losses(target, *pair) for target, pair in enumerate(pairs)))
    return np.concatenate([np.zeros(0), *losses])


def saved_state(saved: Tensors, name: str, like: Array) -> Array:
    state = saved.get(f"state.{name}")
    if state is None or (state.shape, state.dtype) != (like.shape, like.dtype):
        raise FailedPrecondition(f"the checkpoint's {name} do not fit this job", "checkpoint")
    return state
