"""Tasks that run in the background of a block."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from typing import TypeVar

from vsched.errors import VschedError

T = TypeVar("T")


class _FinishedError(Exception):
    """Raised in a task group, it cancels the other tasks."""


@contextlib.asynccontextmanager
async def background() -> AsyncIterator[asyncio.TaskGroup]:
    """The tasks are cancelled when the block ends. One that fails ends the block, with its error."""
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
    """Unlike `asyncio.to_thread`, a call that never returns does not keep the process from ending."""
    future = Future[T]()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)
