"""Lets concurrent predictions share messages, since a message costs far more than a row."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Sequence

from backprop import v1 as pb
from backprop.calls.link import Link
from backprop.errors import ResourceExhausted, from_status

_LARGEST_SHARED_BYTES = 16_384
_REQUESTS_IN_A_MESSAGE = 128
# More than one, so that the server works on one message while this process reads the last.
_MESSAGES_IN_FLIGHT = 4
# A slower message stops counting, or the calls behind it would wait out its deadline before their own began.
_PATIENCE_SECONDS = 0.05

_Waiting = tuple[pb.PredictRequest, asyncio.Future[pb.Prediction]]


class SharedPredictions:
    """No call waits for company: whatever is waiting when the loop next turns is sent at once."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._waiting: deque[_Waiting] = deque()
        self._senders: set[asyncio.Task[None]] = set()
        self._counted: dict[asyncio.Task[None], asyncio.TimerHandle] = {}
        self._is_sender_starting = False

    def predict(self, request: pb.PredictRequest) -> Awaitable[pb.Prediction]:
        if request.ByteSize() > _LARGEST_SHARED_BYTES:
            return self._link.call(request, pb.Prediction)
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append((request, answer))
        if not self._is_sender_starting:
            self._start_sender()
        return answer

    def _start_sender(self) -> None:
        if self._waiting and not self._is_sender_starting and len(self._counted) < _MESSAGES_IN_FLIGHT:
            self._is_sender_starting = True
            sender = asyncio.create_task(self._send_waiting())
            self._senders.add(sender)
            self._counted[sender] = sender.get_loop().call_later(
                _PATIENCE_SECONDS, self._replace_sender, sender
            )
            sender.add_done_callback(self._replace_sender)

    def _replace_sender(self, sender: asyncio.Task[None]) -> None:
        if sender.done():
            self._senders.discard(sender)
        if timer := self._counted.pop(sender, None):
            timer.cancel()
        self._start_sender()

    async def _send_waiting(self) -> None:
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), _REQUESTS_IN_A_MESSAGE))]
        self._is_sender_starting = False
        self._start_sender()
        await self._settle(taken)

    async def _settle(self, taken: Sequence[_Waiting]) -> None:
        try:
            await self._send(taken)
        except Exception as error:
            for _, answer in taken:
                if not answer.done():
                    answer.set_exception(error)
        except asyncio.CancelledError:
            for _, answer in taken:
                answer.cancel()
            raise

    async def _send(self, taken: Sequence[_Waiting]) -> None:
        results: Sequence[pb.PredictResult]
        if len(taken) == 1:
            results = [pb.PredictResult(prediction=await self._link.call(taken[0][0], pb.Prediction))]
        else:
            batch = pb.BatchPredictRequest(requests=[request for request, _ in taken])
            results = (await self._link.call(batch, pb.BatchPredictResponse)).results
        crowded_out = []
        for (request, answer), result in zip(taken, results, strict=True):
            if answer.done():  # Its caller was cancelled.
                continue
            if result.code == ResourceExhausted.code and result.field == "requests":
                crowded_out.append((request, answer))
            elif result.code:
                answer.set_exception(from_status(result.code, result.message, result.field, result.remedies))
            else:
                answer.set_result(result.prediction)
        # The shared reply had no room left for these.
        await asyncio.gather(*(self._settle([waiting]) for waiting in crowded_out))
