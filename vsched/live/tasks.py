"""Runs work beside the caller: as tasks that end with a block, or in a thread."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from typing import TypeVar

from vsched.errors import VschedError

T = TypeVar("T")


class _FinishedError(Exception):
    """Makes a task group cancel its tasks, which it would otherwise wait for."""


@contextlib.asynccontextmanager
async def background() -> AsyncIterator[asyncio.TaskGroup]:
    """Yield a task group whose tasks are cancelled when the block ends.

    A task that fails ends the block. A VschedError is raised as itself, and any other in an ExceptionGroup.
    """
    try:
        async with asyncio.TaskGroup() as tasks:
            yield tasks
            raise _FinishedError
    except ExceptionGroup as group:
        failures = [each for each in group.exceptions if not isinstance(each, _FinishedError)]
        if not all(isinstance(each, VschedError) for each in failures):
            raise
        if failures:
            raise failures[0] from None


async def in_thread(function: Callable[..., T], *args: object) -> T:
    """Call a function in a new thread, and return its result.

    Unlike `asyncio.to_thread`, this lets the process end even if the call never returns.
    """
    future = Future[T]()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)
