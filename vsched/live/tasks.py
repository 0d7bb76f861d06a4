"""Tasks that run in the background of a block."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from vsched.errors import VschedError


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
