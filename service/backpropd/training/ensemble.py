"""A model's networks while they learn, side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from functools import partial

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.networks.architecture import member_seed
from backpropd.model.predictors import NetworkPredictor
from backpropd.nn import descent
from backpropd.nn.descent import EpochState, Targets
from backpropd.nn.fast.jit import zeros
from backpropd.nn.fast.parallel import with_helper_threads
from backpropd.nn.learner import TrainConfig, new_learner
from backpropd.nn.network import Inputs, new_workspace
from backpropd.nn.optimizer import Optimizer, Schedule


def recipe_for(spec: pb.TrainingSpec, batch_size: int, steps_per_epoch: int, steps: int) -> TrainConfig:
    optimizer = Optimizer(spec.optimizer, spec.momentum, spec.beta2, spec.weight_decay, spec.clip_norm)
    warmup = round(spec.warmup * steps)
    decay = spec.decay_epochs * steps_per_epoch
    schedule = Schedule(spec.schedule, spec.learning_rate, warmup, steps, decay, spec.decay_factor)
    return TrainConfig(
        spec.loss,
        batch_size,
        spec.order,
        spec.dropout,
        spec.label_smoothing,
        spec.embedding_rate,
        optimizer,
        schedule,
        spec.text_dropout,
        spec.text_rate / spec.learning_rate,
        spec.averaging,
        spec.sparsity,
    )


class Ensemble:
    """Members share no state, so results do not depend on which threads run them."""

    def __init__(self, start: NetworkPredictor, recipe: TrainConfig) -> None:
        network = start.network
        dtype = start.members.dtype
        count = len(start.members)
        self.recipe = recipe
        self.parameters = copy_of(start.members)
        self.moments = zeros((count, 2, network.size), dtype)
        average = copy_of(start.members) if recipe.averaging else zeros((count, 0), dtype)
        # All that the next step depends on.
        self.state = {"parameters": self.parameters, "moments": self.moments}
        if recipe.averaging:
            self.state["average"] = average
        # Training changes its weights in place, so give others only a `snapshot`.
        self.predictor = start.with_members(average if recipe.averaging else self.parameters)
        bfloat16 = start.spec.dtype == pb.DTYPE_BFLOAT16
        self._spaces = [
            new_workspace(network, dtype, recipe.batch_size, learns=True, bfloat16=bfloat16)
            for _ in range(count)
        ]
        self._learners = [
            new_learner(
                network,
                member_seed(start.spec, m),
                self.parameters[m],
                self.moments[m],
                average[m],
                self._spaces[m],
            )
            for m in range(count)
        ]

    def steps(
        self,
        inputs: Inputs,
        targets: Targets,
        states: Sequence[EpochState],
        first: int,
        end: int,
        batch_size: int = 0,
    ) -> list[Callable[[], int]]:
        """For each member, a call that takes these steps. See `descent.train` for what it returns."""
        train = partial(descent.train[self.parameters.dtype], self.predictor.network)
        recipe = self.recipe._replace(batch_size=batch_size) if batch_size else self.recipe
        return [
            partial(train, learner, recipe, inputs, targets, state, space, first, end)
            for learner, state, space in zip(self._learners, states, self._spaces, strict=True)
        ]

    def with_helper_threads(self, pool: Executor, helpers: int) -> AbstractContextManager[None]:
        """Lets other threads share a single member's steps."""
        return with_helper_threads(self._spaces[0].scratch.thread_pool, pool, helpers)

    def measure(
        self, outputs: Array, targets: Targets, rows: Array, loss: int = 0
    ) -> tuple[float, float, float]:
        """The summed loss (the recipe's, unless given), score and weight of these rows' outputs."""
        room = np.empty_like(outputs), np.empty(len(rows), outputs.dtype)
        return descent.measure[outputs.dtype](loss or self.recipe.loss, outputs, targets, rows, *room)

    def forget_gradients(self) -> None:
        """Clears the gradients that an aborted step had accumulated."""
        for learner in self._learners:
            learner.gradient[:] = 0

    def snapshot(self) -> NetworkPredictor:
        return self.predictor.with_members(copy_of(self.predictor.members))


def copy_of(array: Array) -> Array:
    copy = zeros(array.shape, array.dtype)
    copy[:] = array
    return copy
