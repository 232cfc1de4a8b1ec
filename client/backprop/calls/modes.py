"""Lets one coroutine be a plain method of Client and an awaitable one of AsyncClient, with types."""

from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, cast, overload

from backprop.calls.link import Link


class Blocking:
    """The mode of Client, and of all that it returns."""


class Awaiting:
    """The mode of AsyncClient, and of all that it returns."""


if TYPE_CHECKING:
    import typing_extensions

    Mode = typing_extensions.TypeVar("Mode", default=Blocking)
else:
    Mode = TypeVar("Mode")
P = ParamSpec("P")
R = TypeVar("R", covariant=True)


class Remote(Generic[Mode]):
    """Something whose methods call the server."""

    def __init__(self, link: Link) -> None:
        self._link = link


class Operation(Protocol[P, R]):
    @overload
    def __get__(self, remote: Remote[Blocking], owner: Any) -> Callable[P, R]: ...
    @overload
    def __get__(self, remote: Remote[Awaiting], owner: Any) -> Callable[P, Coroutine[Any, Any, R]]: ...


class Iteration(Protocol[P, R]):
    @overload
    def __get__(self, remote: Remote[Blocking], owner: Any) -> Callable[P, Generator[R, None, None]]: ...
    @overload
    def __get__(self, remote: Remote[Awaiting], owner: Any) -> Callable[P, AsyncGenerator[R, None]]: ...


def operation(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]) -> Operation[P, R]:
    @wraps(method)
    def run(self: Remote[Any], /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return self._link.transport.run(method(self, *args, **kwargs))

    return cast(Operation[P, R], run)


def iteration(method: Callable[Concatenate[Any, P], AsyncGenerator[R, None]]) -> Iteration[P, R]:
    @wraps(method)
    def iterate(self: Remote[Any], /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return self._link.transport.iterate(method(self, *args, **kwargs))

    return cast(Iteration[P, R], iterate)
