"""A model's networks while they learn, side by side."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from backprop.wire import Array
from backpropd.nn import descent
from backpropd.nn.descent import Course, Recipe, Targets, new_learner
from backpropd.nn.fast.jit import zeros
from backpropd.nn.fast.parallel import helped
from backpropd.nn.network import Inputs, new_work
from backpropd.training.architecture import member_seed
from backpropd.training.model import Model

R = TypeVar("R")


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


class Ensemble:
    """`threads` changes no bit, so it may change at any time: members share nothing, and see `crew`."""

    def __init__(self, start: Model, recipe: Recipe, threads: int) -> None:
        network, dtype, count = start.network, start.members.dtype, len(start.members)
        self.recipe, self.parameters = recipe, copy_of(start.members)
        self.moments = zeros((count, 2, network.size), dtype)
        self.model = start.with_members(self.parameters)  # follows the training: never hand it out
        self.threads = threads
        self._pool: ThreadPoolExecutor | None = None
        self._works = [new_work(network, dtype, recipe.batch_size, learns=True) for _ in range(count)]
        self._learners = [
            new_learner(
                network, member_seed(start.spec, m), self.parameters[m], self.moments[m], self._works[m]
            )
            for m in range(count)
        ]

    @contextlib.contextmanager
    def on_threads(self) -> Iterator[None]:
        # BLAS's own threads would change its rounding.
        with _thread_pools().limit(limits=1), ThreadPoolExecutor(self.threads) as pool:
            self._pool = pool if self.threads > 1 else None
            try:
                yield
            finally:
                self._pool = None

    def each(self, function: Callable[[int], R]) -> list[R]:
        count = len(self._learners)
        return list((self._pool.map if self._pool and count > 1 else map)(function, range(count)))

    def train(self, inputs: Inputs, targets: Targets, courses: Sequence[Course], first: int, end: int) -> int:
        """Takes these steps. Returns `end`, or the first step at which a member's loss was not finite."""
        network, train = self.model.network, descent.train[self.parameters.dtype]

        def run(m: int) -> int:
            return train(
                network,
                self._learners[m],
                self.recipe,
                inputs,
                targets,
                courses[m],
                self._works[m],
                first,
                end,
            )

        if self._pool and len(self._learners) == 1:
            with helped(self._works[0].crew, self._pool, self.threads - 1):
                return run(0)
        return min(self.each(run))

    def measure(
        self, outputs: Array, targets: Targets, rows: Array, loss: int = 0
    ) -> tuple[float, float, float]:
        """The summed loss (the recipe's, unless given), score and weight of these rows' outputs."""
        room = np.empty_like(outputs), np.empty(len(rows), outputs.dtype)
        return descent.measure[outputs.dtype](loss or self.recipe.loss, outputs, targets, rows, *room)

    def forget_gradients(self) -> None:
        """Drops what a step that was broken off had added up."""
        for learner in self._learners:
            learner.gradient[:] = 0

    def snapshot(self) -> Model:
        return self.model.with_members(copy_of(self.parameters))


def copy_of(array: Array) -> Array:
    copy = zeros(array.shape, array.dtype)
    copy[:] = array
    return copy
