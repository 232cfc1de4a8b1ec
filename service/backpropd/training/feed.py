"""Hands a fit its encoded rows. Those in memory are one block, and a larger table has more."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.training_data.rows import Block
from backpropd.nn.descent import Targets
from backpropd.nn.network import Inputs
from backpropd.training.rest import TrainingBlocks

_IN_MEMORY = -1  # that block's number
_NEVER = 2**62  # a step


class Encoded(NamedTuple):
    inputs: Inputs
    targets: Targets
    rows: Array  # those to learn from


class Turn(NamedTuple):
    """The steps that are taken on one block. Where there is no other, they go on through every epoch."""

    block: int
    origin: int  # see `EpochState`
    end: int
    batch_size: int


class Feed:
    """Each epoch takes the blocks in a new order, which follows from the seed. The engine shuffles each."""

    def __init__(
        self,
        spec: pb.TrainingSpec,
        in_memory: Encoded,
        rest: TrainingBlocks | None,
        encode: Callable[[Block], Encoded],
    ) -> None:
        self.in_memory = in_memory
        self._rest = rest
        self._encode = encode
        self._seed = spec.seed
        self._sizes = {_IN_MEMORY: len(in_memory.rows)}
        if rest:
            blocks = enumerate(map(rest.read, range(rest.count)))
            self._sizes |= {number: len(block.weights) for number, block in blocks if block}
        self.rows = sum(self._sizes.values())
        self.batch_size = min(spec.batch_size or self.rows, self.rows)
        self._numbers = np.array(list(self._sizes))
        self._steps = -(-np.array(list(self._sizes.values())) // self.batch_size)
        self.epoch_steps = int(self._steps.sum())
        self._reader = ThreadPoolExecutor(1)
        self._reads: dict[int, Future[Encoded]] = {}

    def turn_at(self, step: int) -> Turn:
        if len(self._sizes) == 1:
            return Turn(_IN_MEMORY, 0, _NEVER, self.batch_size)
        epoch, offset = divmod(step, self.epoch_steps)
        order = np.random.default_rng([self._seed, epoch]).permutation(len(self._sizes))
        ends = self._steps[order].cumsum()
        place = int(ends.searchsorted(offset, "right"))
        block = int(self._numbers[order[place]])
        steps = int(self._steps[order[place]])
        end = epoch * self.epoch_steps + int(ends[place])
        # The engine takes each turn for an epoch of its own, and so shuffles each differently.
        origin = end - steps * (1 + place + epoch * len(order))
        return Turn(block, origin, end, -(-self._sizes[block] // steps))  # so that no batch is tiny

    def block_for(self, turn: Turn) -> Encoded:
        """The next one is read and encoded while the networks learn from this."""
        if len(self._sizes) == 1:
            return self.in_memory
        wanted = (turn.block, self.turn_at(turn.end).block)
        self._reads = {number: read for number, read in self._reads.items() if number in wanted}
        for number in wanted:
            if number not in self._reads:
                self._reads[number] = self._reader.submit(self._read, number)
        return self._reads[turn.block].result()

    def __iter__(self) -> Iterator[Encoded]:
        self._reads = {}
        return map(self._read, self._sizes)

    def _read(self, number: int) -> Encoded:
        block = self._rest.read(number) if self._rest and number != _IN_MEMORY else None
        return self._encode(block) if block else self.in_memory
