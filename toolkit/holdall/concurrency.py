"""One synchronous loop serves every caller. This is how it meets threads, coroutines and cancellation."""

import inspect
import os
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakSet

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")
WIND_DOWN_SECONDS = 3.0
"""How long cancelled work gets to store what it has. After that it goes on alone, and the caller is free."""

_loops: "dict[object, AbstractEventLoop]" = {}


class Cancelled(BaseException):
    """The caller gave up. Like an interrupt, it passes through `except Exception`."""


class Scope:
    """Work that is cancelled together. Coroutines in it run on `loop`, or else on one that Holdall keeps."""

    def __init__(
        self, loop: "AbstractEventLoop | None" = None, parent: "Scope | None" = None, *, inline: bool = False
    ) -> None:
        self.inline = inline
        """Blocking work stays on the caller's thread, and sees a cancellation only when it checks for one."""
        self.loop: AbstractEventLoop | None = loop or (parent.loop if parent else None)
        self._cancelled: Future[None] = Future()
        self._parent = parent  # Keeps a scope between two others alive, so that cancelling passes through it.
        self._children = WeakSet[Scope]()  # Weak, because a long run has a child for each step.
        self._lock = threading.Lock()
        if parent:
            with parent._lock:
                parent._children.add(self)
            if parent.is_cancelled:
                self.cancel()

    @property
    def is_cancelled(self) -> bool:
        return self._cancelled.done()

    def cancel(self) -> None:
        with suppress(InvalidStateError):
            self._cancelled.set_result(None)
        with self._lock:
            children = list(self._children)
        for child in children:
            child.cancel()

    def check(self) -> None:
        if self.is_cancelled:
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


@contextmanager
def own_scope() -> Iterator[Scope]:
    """A block that can be cancelled by itself, as well as with its caller."""
    outer = current.get()
    scope = Scope(parent=outer, inline=outer is None or outer.inline)
    token = current.set(scope)
    try:
        yield scope
    finally:
        current.reset(token)


def check_cancelled() -> None:
    if scope := current.get():
        scope.check()


def blocking(work: Callable[[], T]) -> T:
    """Do `work`, which cannot be interrupted, so that a caller who cancels need not wait for it."""
    scope = current.get()
    if scope is None or scope.inline:
        return work()
    return scope.result(scope.start(work))


def sleep(seconds: float) -> None:
    """Wait, unless the work is cancelled first."""
    scope = current.get() or Scope()
    scope.wait([], seconds)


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
    """An async iterator as a plain one."""
    with suppress(StopAsyncIteration):
        while True:
            step: Any = anext(pieces)
            yield await_sync(step)


async def in_thread(work: Callable[[], T], parent: Scope | None = None) -> T:
    """Await `work`. Cancelling this cancels it, and waits a moment for it to store what it has."""
    import asyncio

    scope = Scope(asyncio.get_running_loop(), parent or current.get())
    future = asyncio.wrap_future(scope.start(work))
    # Once the caller has left, nobody reads the outcome, and asyncio would log that.
    future.add_done_callback(lambda done: done.cancelled() or done.exception())
    try:
        return await asyncio.shield(future)
    except Cancelled:
        raise asyncio.CancelledError from None
    except asyncio.CancelledError:
        scope.cancel()
        await asyncio.wait([future], timeout=WIND_DOWN_SECONDS)
        raise


@asynccontextmanager
async def entered_in_thread(manager: AbstractContextManager[object]) -> AsyncIterator[None]:
    """`with manager`, for async code, where entering and leaving may wait for storage."""
    entered = ExitStack()
    try:
        await in_thread(lambda: entered.enter_context(manager))
        yield
    except BaseException as error:
        await in_thread(partial(entered.__exit__, type(error), error, error.__traceback__))
        raise
    await in_thread(entered.close)


def in_this_thread(work: Callable[[], T]) -> T:
    """Do `work` here. If a coroutine called us, its loop is now blocked, and ours must run on another."""
    asyncio = sys.modules.get("asyncio")  # If nothing has imported it, no loop is running.
    blocked = asyncio and asyncio._get_running_loop()
    if blocked:
        outer = current.get()
        loop_for_coroutines = (outer and outer.loop) or _own_loop()
        if blocked is loop_for_coroutines:
            scope = Scope(_own_loop(blocked), outer)
            return scope.result(scope.start(work))
    return copy_context().run(work)


def _own_loop(beside: object = None) -> "AbstractEventLoop":
    """One for the process, since async clients stay bound to the loop that first ran them. A fork needs its own."""
    import asyncio

    key = (os.getpid(), beside)
    if key not in _loops:
        loop = asyncio.new_event_loop()
        if _loops.setdefault(key, loop) is loop:
            threading.Thread(target=_serve, args=(loop,), daemon=True, name="holdall-loop").start()
        else:
            loop.close()
    return _loops[key]


def _serve(loop: "AbstractEventLoop") -> None:
    while True:
        with suppress(SystemExit, KeyboardInterrupt):  # One coroutine raised it, and its caller gets it.
            loop.run_forever()
