"""One ensemble, learning on a stated split of the examples."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from backprop import v1 as pb
from backprop.errors import FailedPrecondition
from backprop.wire import Array
from backpropd.model import Model, Tensors
from backpropd.model.heads.head import Head
from backpropd.model.networks.architecture import multiplications
from backpropd.model.predictors import NetworkPredictor
from backpropd.model.stored import prefixed, under
from backpropd.model.training_data.rows import Block, TrainingRows
from backpropd.model.warm_start import warm_started
from backpropd.nn.descent import Targets, new_epoch_state
from backpropd.nn.network import Inputs
from backpropd.tables.frame import Frame
from backpropd.training.ensemble import Ensemble, recipe_for
from backpropd.training.examples import Examples
from backpropd.training.feed import Encoded, Feed, Turn
from backpropd.training.holdout.splits import Split
from backpropd.training.rest import TrainingBlocks

_OUTPUTS_AT_ONCE = 2**21


class FitPlan(NamedTuple):
    spec: pb.TrainingSpec
    split: Split
    source: Model | None = None  # for a warm start
    extras: Tensors | None = None

    def start(self, examples: Examples) -> Model:
        rows = examples.training_rows(self.split.training, self.spec)
        rows = replace(rows, rest=self.rest_of(examples) or ())
        network = warm_started(self.source.main, rows) if self.source else NetworkPredictor.untrained(rows)
        head = network.head.suited_to(rows)
        for block in rows.other_blocks() if head.is_regression else ():
            head = head.suited_to(block)
        return Model(network.with_head(head), self.extras or {})

    def rest_of(self, examples: Examples) -> TrainingBlocks | None:
        return TrainingBlocks(examples.rest, *self.split) if examples.rest else None


class Fold(Protocol):
    """Held-out rows, and the answers to them of a model that did not learn from them."""

    @property
    def rows(self) -> Array: ...

    def answers_at(self, places: Array, examples: Examples) -> list[Array]:
        """Each target's answers to the rows at these places among `rows`."""

    def baselines_at(self, places: Array) -> list[Array]:
        """The same of a trivial predictor. Empty if that is the head's."""


class FoldModel(NamedTuple):
    """A model, and rows that neither its networks nor its encoding learnt from."""

    model: Model
    rows: Array

    def answers_at(self, places: Array, examples: Examples) -> list[Array]:
        chunks = row_chunks(self.rows[places], self.model.head)
        answers = [self.model.predict(examples.inputs(rows, self.model)) for rows in chunks]
        return [np.concatenate(own) for own in zip(*answers, strict=True)]

    def baselines_at(self, places: Array) -> list[Array]:
        return []


def fold_model_tensors(fold_models: Sequence[FoldModel]) -> Tensors:
    tensors: Tensors = {}
    for index, (model, rows) in enumerate(fold_models):
        tensors |= prefixed(f"fold{index}.", model.tensors() | {"rows": rows})
    return tensors


def load_fold_models(tensors: Tensors) -> list[FoldModel]:
    fold_models: list[FoldModel] = []
    while own := under(f"fold{len(fold_models)}.", tensors):
        fold_models.append(FoldModel(Model.from_tensors(own), own["rows"]))
    return fold_models


class Validation(NamedTuple):
    """How a fit does on its held-out rows."""

    totals: Array  # [losses, 3]: the summed loss, score and weight
    last_outputs: Array  # of two classes, these rise with the second's probability


class _Encoder:
    """Makes the engine's inputs and targets. `examples` have the targets that the networks learn."""

    def __init__(self, network: NetworkPredictor, examples: Examples, split: Split) -> None:
        self._network = network
        self._examples = examples
        self._training = split.training

    def in_memory(self) -> Encoded:
        examples = self._examples
        rows = examples.training_rows(self._training, self._network.spec)
        return Encoded(*self._encoded(examples.frames, examples.targets, rows, None), self._training)

    def block(self, block: Block) -> Encoded:
        rows = TrainingRows(self._network.spec, self._examples.signature, *block, is_rest=True)
        targets = self._network.network_targets([block.frame], block.targets)
        every_row = np.arange(len(block.weights), dtype=np.int32)
        return Encoded(*self._encoded([block.frame], targets, rows, block), every_row)

    def _encoded(
        self, frames: Sequence[Frame], targets: Sequence[Array], rows: TrainingRows, block: Block | None
    ) -> tuple[Inputs, Targets]:
        network = self._network
        dtype = network.members.dtype
        weights = self._examples.loss_weights(network.spec, block).astype(dtype)
        return network.encoding.encode(frames, dtype, rows), network.head.engine_targets(targets, weights)


class Fit:
    def __init__(
        self, plan: FitPlan, examples: Examples, epochs: float | None, saved: Tensors | None
    ) -> None:
        """`epochs` takes the place of the spec's length. A fit that resumes keeps its spec and encoding."""
        start = Model.from_tensors(saved) if saved else plan.start(examples)
        self.best = start.main
        self.spec = spec = start.spec
        self.split = plan.split
        self._extras = start.extras

        targets = self.best.network_targets(examples.frames, examples.targets)
        encoder = _Encoder(self.best, replace(examples, targets=targets), self.split)
        self._feed = Feed(spec, encoder.in_memory(), plan.rest_of(examples), encoder.block)
        self._inputs, self._targets, _ = self._feed.in_memory
        self.rows = self._feed.rows
        self.epoch_steps = self._feed.epoch_steps
        if epochs is None:
            self.steps = spec.steps or spec.epochs * self.epoch_steps
        else:
            self.steps = math.ceil(epochs * self.epoch_steps)
        batch_size = self._feed.batch_size
        self.step_multiplications = batch_size * multiplications(self.best.network) * spec.members

        self.ensemble = Ensemble(self.best, recipe_for(spec, batch_size, self.epoch_steps, self.steps))
        no_outputs = np.zeros((0, 0), self.best.members.dtype)
        self._epoch_states = [
            new_epoch_state(self.split.training[:0], 2, no_outputs) for _ in range(spec.members)
        ]
        self._turn: Turn | None = None

    @property
    def held_out(self) -> int:
        return len(self.split.held_out)

    def make_room(self, epochs: int) -> None:
        """Lets one call's steps end so many epochs."""
        self._epoch_states = [
            state._replace(epoch_sums=np.zeros((epochs + 1, 3))) for state in self._epoch_states
        ]

    def reach(self, first: int) -> int:
        """The furthest end of a call that starts at this step."""
        return self._feed.turn_at(first).end

    def training_calls(self, first: int, end: int) -> list[Callable[[], int]]:
        turn = self._feed.turn_at(first)
        inputs, targets, rows = self._feed.block_for(turn)
        if turn != self._turn:
            self._turn = turn
            self._epoch_states = [
                new_epoch_state(rows, 0, state.answers, turn.origin)._replace(epoch_sums=state.epoch_sums)
                for state in self._epoch_states
            ]
        return self.ensemble.steps(inputs, targets, self._epoch_states, first, end, turn.batch_size)

    def take_totals(self, epochs: int) -> Array:
        """[epochs, 3]: the loss, score and weight of the epochs that have ended, summed over all members."""
        totals = np.zeros((epochs, 3))
        for state in self._epoch_states:
            totals += state.epoch_sums[:epochs]
            state.epoch_sums[0] = state.epoch_sums[epochs]
            state.epoch_sums[1 : epochs + 1] = 0
        return totals

    def validate(self, losses: Sequence[int], of_baseline: bool) -> Validation:
        network = self.ensemble.predictor
        total = np.zeros((len(losses), 3))
        last_outputs = []
        for rows in row_chunks(self.split.held_out, network.head):
            if of_baseline:
                outputs = (
                    network.head.trivial_outputs().astype(network.members.dtype).repeat(len(rows), axis=0)
                )
            else:
                members = range(len(network.members))
                first, *others = (network.outputs(self._inputs, rows, member) for member in members)
                outputs = sum(others, first) / len(members)
            total += [self.ensemble.measure(outputs, self._targets, rows, loss) for loss in losses]
            last_outputs.append(outputs[:, -1].copy())
        return Validation(total, np.concatenate(last_outputs))

    def sample_loss(self) -> float:
        """The best networks' loss on a few training rows."""
        rows = self.split.training[:: max(1, len(self.split.training) // 128)].copy()
        loss, _, weight = self.ensemble.measure(self.best.outputs(self._inputs, rows), self._targets, rows)
        return loss / max(weight, 1e-300)

    def keep(self) -> None:
        self.best = self.ensemble.snapshot()

    def finished(self) -> Model:
        """The best model, with its totals set right on the training rows."""
        best = self.best
        answered = ((best.outputs(inputs, rows), targets, rows) for inputs, targets, rows in self._feed)
        head = best.head.bias_corrected(answered, self.spec)
        return Model(best.with_head(head), self._extras)

    def checkpoint(self) -> Tensors:
        state = {name: values.copy() for name, values in self.ensemble.state.items()}
        state["totals"] = np.array([own.epoch_sums[0] for own in self._epoch_states])
        return Model(self.best, self._extras).tensors() | prefixed("state.", state)

    def restore(self, saved: Tensors) -> None:
        for name, values in self.ensemble.state.items():
            values[:] = saved_state(saved, name, values)
        totals = saved_state(saved, "totals", np.empty((len(self._epoch_states), 3)))
        for state, own in zip(self._epoch_states, totals, strict=True):
            state.epoch_sums[0] = own


def row_chunks(rows: Array, head: Head) -> list[Array]:
    """The rows in parts whose outputs take little memory, even with thousands of classes."""
    step = max(1, _OUTPUTS_AT_ONCE // len(head.scale))
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def row_losses(model: Model, examples: Examples, rows: Array, head: Head | None = None) -> Array:
    """On the scale of `head`, or of the model's own."""
    head = head or model.head
    losses: list[Array] = [np.zeros(0)]
    for chunk in row_chunks(rows, model.head):
        pairs = zip(examples.targets_of(chunk), model.predict(examples.inputs(chunk, model)), strict=True)
        losses.append(np.sum([head.row_losses(index, *pair) for index, pair in enumerate(pairs)], axis=0))
    return np.concatenate(losses)


def saved_state(saved: Tensors, name: str, like: Array) -> Array:
    state = saved.get(f"state.{name}")
    if state is None or (state.shape, state.dtype) != (like.shape, like.dtype):
        raise FailedPrecondition(f"the checkpoint's {name} do not fit this job", "checkpoint")
    return state
