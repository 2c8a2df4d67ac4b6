"""One synchronous loop serves every caller. This is how it meets threads, coroutines and cancellation."""

import inspect
import os
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakSet

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")
_loops: "dict[object, AbstractEventLoop]" = {}


class Cancelled(BaseException):
    """The caller gave up. Like an interrupt, it passes through `except Exception`."""


class Scope:
    """Work that is cancelled together. Coroutines in it run on `loop`, or else on one that Holdall keeps."""

    def __init__(self, loop: "AbstractEventLoop | None" = None, parent: "Scope | None" = None) -> None:
        self.loop: AbstractEventLoop | None = loop or (parent.loop if parent else None)
        self._cancelled: Future[None] = Future()
        self._parent = parent  # keeps a scope between two others alive, so that cancelling passes through it
        self._children = WeakSet[Scope]()  # weak: a long run has a child for each step
        self._lock = threading.Lock()
        if parent:
            with parent._lock:
                parent._children.add(self)
            if parent._cancelled.done():
                self.cancel()

    def cancel(self) -> None:
        with suppress(InvalidStateError):
            self._cancelled.set_result(None)
        with self._lock:
            children = list(self._children)
        for child in children:
            child.cancel()

    def check(self) -> None:
        if self._cancelled.done():
            raise Cancelled

    def on_cancel(self, action: Callable[[], object]) -> None:
        self._cancelled.add_done_callback(lambda _: action())

    def start(self, work: Callable[[], T]) -> Future[T]:
        """Run `work` in this scope, in a thread that will not hold up the program's exit."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        def run() -> None:
            current.set(self)
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=copy_context().run, args=(run,), daemon=True, name="holdall").start()
        return future

    def wait(self, futures: Collection[Future[Any]], timeout: float | None = None) -> None:
        """Until one of `futures` is done, or the time is up. Raise `Cancelled` if that comes first."""
        wait([*futures, self._cancelled], timeout, FIRST_COMPLETED)
        if not any(future.done() for future in futures):
            self.check()

    def result(self, future: Future[T]) -> T:
        try:
            self.wait([future])
        except BaseException:
            future.cancel()
            raise
        return future.result()


current: ContextVar[Scope | None] = ContextVar("holdall_scope", default=None)


def check_cancelled() -> None:
    if scope := current.get():
        scope.check()


def blocking(work: Callable[[], T]) -> T:
    """Do `work`, which cannot be interrupted, so that a caller who cancels need not wait for it."""
    return scope.result(scope.start(work)) if (scope := current.get()) else work()


def await_sync(value: T | Awaitable[T]) -> T:
    """`value`, awaited if it needs to be."""
    if not inspect.isawaitable(value):
        return value
    import asyncio

    async def awaited() -> T:
        return await value

    scope = current.get() or Scope()
    return scope.result(asyncio.run_coroutine_threadsafe(awaited(), scope.loop or _own_loop()))


def iterate(pieces: AsyncIterator[T]) -> Iterator[T]:
    with suppress(StopAsyncIteration):
        while True:
            step: Any = anext(pieces)
            yield await_sync(step)


async def in_thread(work: Callable[[], T]) -> T:
    """Await `work`. Cancelling this cancels it, and waits until it has stored what it must."""
    import asyncio

    scope = Scope(asyncio.get_running_loop(), current.get())
    future = asyncio.wrap_future(scope.start(work))
    try:
        return await asyncio.shield(future)
    except Cancelled:
        raise asyncio.CancelledError from None
    except asyncio.CancelledError:
        scope.cancel()
        await asyncio.gather(future, return_exceptions=True)
        raise


def in_this_thread(work: Callable[[], T]) -> T:
    """Do `work` here. If a coroutine called us, its loop is now blocked, and ours must run on another."""
    if (asyncio := sys.modules.get("asyncio")) and (blocked := asyncio._get_running_loop()):
        outer = current.get()
        if blocked is ((outer and outer.loop) or _own_loop()):
            scope = Scope(_own_loop(blocked), outer)
            return scope.result(scope.start(work))
    return copy_context().run(work)


def _own_loop(beside: object = None) -> "AbstractEventLoop":
    """One for the process, since async clients stay bound to the loop that first ran them. A fork needs its own."""
    import asyncio

    if (key := (os.getpid(), beside)) not in _loops:
        if _loops.setdefault(key, loop := asyncio.new_event_loop()) is loop:
            threading.Thread(target=_serve, args=(loop,), daemon=True, name="holdall-loop").start()
        else:
            loop.close()
    return _loops[key]


def _serve(loop: "AbstractEventLoop") -> None:
    while True:
        with suppress(SystemExit, KeyboardInterrupt):  # one coroutine's, which its caller gets
            loop.run_forever()
