"""Calls from one of a server's serving processes to the others. The main one has a line to each of them."""

import asyncio
import inspect
import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, ParamSpec

from backpropd.config.faults import explain
from backpropd.core.children import Line

P = ParamSpec("P")

_PATIENCE_SECONDS = 10  # with a process that is frozen


class Relay:
    """Every process wraps the same functions. A wrapped one starts at once, and need not be awaited.

    It gives None if the function failed, or its process died or froze.
    """

    def __init__(self, *, is_main: bool = True) -> None:
        self._is_main = is_main
        self._functions: dict[str, Callable[..., Any]] = {}
        self._unanswered: dict[Line, dict[int, asyncio.Future[Any]]] = {}
        self._numbers = itertools.count()
        self._tasks: set[asyncio.Task[Any]] = set()

    def on_main(self, function: Callable[P, Any]) -> Callable[P, asyncio.Task[Any]]:
        return self._wrapped(function, everywhere=False)

    def everywhere(self, function: Callable[P, Any]) -> Callable[P, asyncio.Task[Any]]:
        return self._wrapped(function, everywhere=True)

    async def attend(self, line: Line) -> None:
        """Until the process at its other end has ended."""
        unanswered = self._unanswered[line] = {}
        try:
            while message := await line.hear():
                match message:
                    case number, result:
                        if (answer := unanswered.get(number)) and not answer.done():
                            answer.set_result(result)
                    case number, name, arguments, everywhere:
                        self._start(self._answer(line, number, name, arguments, everywhere))
        finally:
            del self._unanswered[line]
            for answer in unanswered.values():
                if not answer.done():
                    answer.set_result(None)

    def _wrapped(self, function: Callable[..., Any], everywhere: bool) -> Callable[..., asyncio.Task[Any]]:
        name = function.__qualname__
        assert name not in self._functions
        self._functions[name] = function

        async def call(arguments: Sequence[Any]) -> Any:
            if self._is_main:
                return await self._run(name, arguments, everywhere)
            for line in self._unanswered:
                return await self._ask(line, name, arguments, everywhere)
            return None

        return lambda *arguments: self._start(call(arguments))

    def _start(self, work: Any) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _answer(self, line: Line, number: int, name: str, arguments: Any, everywhere: bool) -> None:
        line.tell(number, await self._run(name, arguments, everywhere))

    async def _run(self, name: str, arguments: Sequence[Any], everywhere: bool) -> Any:
        others = [
            self._start(self._ask(line, name, arguments, False)) for line in self._unanswered if everywhere
        ]
        try:
            result = self._functions[name](*arguments)
            result = await result if inspect.isawaitable(result) else result
        except Exception as error:
            explain(error)  # which logs it
            return None
        await asyncio.gather(*others)
        return result

    async def _ask(self, line: Line, name: str, arguments: Sequence[Any], everywhere: bool) -> Any:
        if (unanswered := self._unanswered.get(line)) is None:
            return None
        number = next(self._numbers)
        unanswered[number] = asyncio.get_running_loop().create_future()
        line.tell(number, name, arguments, everywhere)
        try:
            with suppress(TimeoutError):
                return await asyncio.wait_for(unanswered[number], _PATIENCE_SECONDS)
            return None
        finally:
            del unanswered[number]
