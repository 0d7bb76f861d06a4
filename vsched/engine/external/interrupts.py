"""Carries Ctrl-C, and whatever else must end a run, past the kernels."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from vsched_kernels.state import State


class Interrupts:
    """Keeps an exception that must end the run until the loop has returned to Python.

    A signal that arrives during the loop is handled on entering the next callback, before any `try` there.
    ctypes would print that KeyboardInterrupt, drop it, and give the loop an undefined answer.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self.pending: BaseException | None = None  # the exception to raise once the loop has returned
        self.catching = False  # whether a callback is ready for an exception

    def note(self, error: BaseException) -> None:
        """Keep an exception to be raised later, and tell the loop to return."""
        self.pending = error
        self._state.queue.interrupted = True

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Within the block, keep what the SIGINT handler raises, unless a callback is ready to catch it."""
        previous = signal.getsignal(signal.SIGINT)
        if not callable(previous) or threading.current_thread() is not threading.main_thread():
            yield
            return

        def handle(number: int, frame: FrameType | None) -> None:
            try:
                previous(number, frame)
            except BaseException as error:
                if self.catching:
                    raise
                self.note(error)

        signal.signal(signal.SIGINT, handle)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)
