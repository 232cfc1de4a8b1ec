"""Online learning: a network held by the server that learns one sample at a time."""

from typing import Any, NamedTuple, Self, cast

import grpc
import numpy as np
from numpy.typing import ArrayLike

from backprop import v1 as pb
from backprop.calls.link import METHODS, STREAM_SECONDS, Link
from backprop.calls.modes import Mode, Remote, operation
from backprop.calls.transport import Stream
from backprop.errors import FailedPrecondition, InvalidArgument, Unavailable
from backprop.models import Version, get_version
from backprop.networks import Description
from backprop.options import as_numbers
from backprop.wire import Array, decode_tensor, encode_tensor

_MAX_VALUES_PER_MESSAGE = 2**20


class Step(NamedTuple):
    """The outputs from before learning, and their loss summed over the samples."""

    outputs: Array
    error: float


class LiveNetwork(Remote[Mode]):
    """Not safe for concurrent use. Leaving its `with` block without an error commits any remaining steps."""

    def __init__(self, link: Link, start: pb.StartLearning) -> None:
        super().__init__(link)
        self.steps = 0
        self.version: str | None = None  # The last that was committed.
        self._start = start
        self._stream: Stream | None = None
        self._committed_steps: int | None = None
        self._is_closed = False

    @operation
    async def step(self, inputs: ArrayLike, targets: ArrayLike) -> Step:
        """Learn from one sample, or from each of several in turn."""
        return await self._feed("step", inputs, targets)

    @operation
    async def output(self, inputs: ArrayLike) -> Array:
        """The outputs for one sample or several. Nothing is learnt."""
        return (await self._feed("output", inputs, None)).outputs

    @operation
    async def error(self, inputs: ArrayLike, targets: ArrayLike) -> float:
        """The loss, summed over the samples. Nothing is learnt."""
        return (await self._feed("output", inputs, targets)).error

    @operation
    async def describe(self, *, neurons: bool = False) -> Description:
        reply = await self._ask(pb.LearnRequest(describe=pb.DescribeNetwork(neurons=neurons)))
        return Description(reply.description)

    @operation
    async def commit(self) -> Version[Mode]:
        """Publish the network as it is now, as a new version."""
        return Version(self._link, await get_version(self._link, await self._commit()))

    def close(self) -> None:
        """End the stream. What has not been committed is lost."""
        self._is_closed = True
        if self._stream:
            self._stream.cancel()

    async def __aenter__(self) -> Self:
        await self._open()
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None and not self._is_closed and self._committed_steps != self.steps:
                await self._commit()
        finally:
            self.close()

    def __enter__(self) -> Self:
        if (entered := self._link.transport.run(self.__aenter__())) is not self:
            entered.close()
            raise TypeError("use `async with` on a live network of an AsyncClient")
        return self

    def __exit__(self, *failure: Any) -> None:
        self._link.transport.run(self.__aexit__(*failure))

    async def _commit(self) -> str:
        reply = await self._ask(pb.LearnRequest(commit=pb.CommitNetwork()))
        self.version = reply.version
        self._committed_steps = reply.steps
        return reply.version

    async def _feed(self, action: str, inputs: ArrayLike, targets: ArrayLike | None) -> Step:
        given = as_numbers(inputs, "inputs")
        parts = {"inputs": np.atleast_2d(given)}
        if targets is not None:
            target_array = as_numbers(targets, "targets")
            if given.ndim == 2 and target_array.ndim == 1:  # One target for each of several samples.
                target_array = target_array[:, None]
            parts["targets"] = np.atleast_2d(target_array)
            if len(parts["targets"]) != len(parts["inputs"]):
                counts = f"{len(parts['inputs'])} rows of inputs, but {len(parts['targets'])} of targets"
                raise InvalidArgument(f"there are {counts}", "targets")
        values_per_row = sum(part.shape[1] for part in parts.values())
        rows = max(1, _MAX_VALUES_PER_MESSAGE // max(1, values_per_row))
        outputs = []
        error = 0.0
        for start in range(0, max(1, len(parts["inputs"])), rows):
            batch: Any = {name: encode_tensor(part[start : start + rows]) for name, part in parts.items()}
            reply = await self._ask(pb.LearnRequest(**{action: batch}))
            outputs.append(decode_tensor(reply.outputs))
            error += reply.error
        joined = np.concatenate(outputs)
        return Step(joined if given.ndim == 2 else joined[0], error)

    async def _open(self) -> Stream:
        if self._is_closed:
            raise FailedPrecondition(f"the live network is closed; {self._what_is_saved()}")
        if self._stream is None:
            self._link.check_open()
            self._stream = self._link.transport.open(METHODS[pb.LearnRequest], None, STREAM_SECONDS)
            try:
                await self._ask(pb.LearnRequest(start=self._start))
            except InvalidArgument:
                self.close()
                raise
        return self._stream

    async def _ask(self, request: pb.LearnRequest) -> pb.LearnResponse:
        stream = await self._open()
        reply = None
        try:
            stream.send(request)
            reply = await stream.receive()
        except grpc.RpcError as broken:
            error = self._link.translate(broken)
            if request.HasField("start"):
                raise error from None
            raise type(error)(f"{error}; {self._what_is_saved()}", error.field) from None
        finally:
            # Close after an interrupt too, or its late reply would be taken for the next request's.
            if reply is None:
                self.close()
        if reply is None:
            raise Unavailable(f"the server ended the stream; {self._what_is_saved()}")
        if reply.refusal:
            raise InvalidArgument(reply.refusal)
        self.steps = reply.steps
        return cast(pb.LearnResponse, reply)

    def _what_is_saved(self) -> str:
        if self.version is None:
            return f"none of its {self.steps:,} steps was committed"
        return f"step {self._committed_steps:,} of {self.steps:,} was the last committed, as {self.version}"
