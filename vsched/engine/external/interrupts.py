"""Carries Ctrl-C, and whatever else must end a run, past the kernels."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from vsched_kernels.state import State


class Interrupts:
    """A signal that arrives in the loop is handled on entering the next callback, before any `try` there.

    ctypes would print the KeyboardInterrupt, drop it, and give the loop an undefined answer.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self.pending: BaseException | None = None
        self.catching = False  # whether a callback is ready for an exception

    def note(self, error: BaseException) -> None:
        self.pending, self._state.queue.interrupted = error, True

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Surrounds a call of the loop."""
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
