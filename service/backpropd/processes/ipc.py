"""Function calls between a server's serving processes. The main process has a pipe to each other one."""

import asyncio
import inspect
import itertools
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, NamedTuple, ParamSpec

from backpropd.config.faults import public_error
from backpropd.processes.pipe import Peer

P = ParamSpec("P")

_TIMEOUT_SECONDS = 10


class _Request(NamedTuple):
    number: int
    function: str
    arguments: Sequence[Any]
    broadcast: bool


class _Response(NamedTuple):
    number: int
    result: Any


class Ipc:
    """Every process registers the same functions. A call starts at once, and need not be awaited.

    Its result is None if the function failed, or if the process that was to run it died or froze.
    """

    def __init__(self, *, is_main: bool = True) -> None:
        self._is_main = is_main
        self._functions: dict[str, Callable[..., Any]] = {}
        self._pending: dict[Peer, dict[int, asyncio.Future[Any]]] = {}
        self._numbers = itertools.count()
        self._tasks: set[asyncio.Task[Any]] = set()

    def on_main(self, function: Callable[P, Any]) -> Callable[P, asyncio.Task[Any]]:
        """Wrap a function so that it runs in the main process, whichever process calls it."""
        return self._register(function, broadcast=False)

    def everywhere(self, function: Callable[P, Any]) -> Callable[P, asyncio.Task[Any]]:
        """Wrap a function so that it runs in every serving process."""
        return self._register(function, broadcast=True)

    async def serve(self, peer: Peer) -> None:
        """HttpExchange calls with another process until it ends."""
        pending = self._pending[peer] = {}
        try:
            while message := await peer.receive():
                if isinstance(message, _Request):
                    self._start(self._respond(peer, message))
                elif (future := pending.get(message.number)) and not future.done():
                    future.set_result(message.result)
        finally:
            del self._pending[peer]
            for future in pending.values():
                if not future.done():
                    future.set_result(None)

    def _register(self, function: Callable[..., Any], broadcast: bool) -> Callable[..., asyncio.Task[Any]]:
        name = function.__qualname__
        assert name not in self._functions
        self._functions[name] = function

        async def call(arguments: Sequence[Any]) -> Any:
            if self._is_main:
                return await self._run(name, arguments, broadcast)
            main = next(iter(self._pending), None)
            if main is None:
                return None
            return await self._call(main, name, arguments, broadcast)

        return lambda *arguments: self._start(call(arguments))

    def _start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _respond(self, peer: Peer, request: _Request) -> None:
        result = await self._run(request.function, request.arguments, request.broadcast)
        peer.send(_Response(request.number, result))

    async def _run(self, name: str, arguments: Sequence[Any], broadcast: bool) -> Any:
        others = []
        if broadcast:
            others = [self._start(self._call(peer, name, arguments, False)) for peer in self._pending]
        try:
            result = self._functions[name](*arguments)
            if inspect.isawaitable(result):
                result = await result
        except Exception as error:
            public_error(error)  # this logs it
            return None
        await asyncio.gather(*others)
        return result

    async def _call(self, peer: Peer, name: str, arguments: Sequence[Any], broadcast: bool) -> Any:
        if (pending := self._pending.get(peer)) is None:
            return None
        number = next(self._numbers)
        pending[number] = asyncio.get_running_loop().create_future()
        peer.send(_Request(number, name, arguments, broadcast))
        try:
            return await asyncio.wait_for(pending[number], _TIMEOUT_SECONDS)
        except TimeoutError:
            return None
        finally:
            del pending[number]
