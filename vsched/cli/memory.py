"""Turns running out of memory into one line and exit status 2, however it shows."""

import errno
import os
import re
import signal
import sys
from typing import IO

from vsched.cli.terminal import say

MESSAGE = "error: out of memory; give vsched more, or use a smaller input or fewer --threads"

# How the loader, the threads of Python and of Rust, and native allocators say that they got no memory.
_SIGNS = re.compile(
    r"failed to map segment|cannot map zero-fill pages|cannot allocate memory|can't start new thread"
    r"|(could not|failed to) spawn thread|memory allocation|out of memory|bad_alloc|MemoryError",
    re.IGNORECASE,
)
_PR_SET_PDEATHSIG = 1


def is_out_of_memory(error: BaseException | None) -> bool:
    """Tell whether an exception, or one that led to it, comes from a lack of memory."""
    while error is not None:
        if isinstance(error, MemoryError):
            return True
        # Polars turns a MemoryError of the stream that it writes to into an OSError without a text.
        if type(error) is OSError and (error.errno == errno.ENOMEM or not str(error)):
            return True
        is_panic = type(error).__name__ == "PanicException"
        if (is_panic or type(error) in (ImportError, OSError, RuntimeError)) and _SIGNS.search(str(error)):
            return True
        error = error.__cause__ or error.__context__
    return False


def supervise_if_limited() -> None:
    """Under `ulimit -v` or `ulimit -d`, return only in a child process, and end this one as the child ends.

    Polars aborts the process when an allocation fails, so only another process can report that. Without such
    a limit allocations do not fail: the kernel kills a process that uses too much.
    """
    if sys.platform != "linux" or sys.stderr is None:
        return
    import resource

    limits = (resource.getrlimit(each)[0] for each in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    if all(limit == resource.RLIM_INFINITY for limit in limits):
        return
    import ctypes

    awaited = {signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it were ignored, the child's status would be lost
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    with open(os.memfd_create("stderr"), "w+b") as native_errors:
        if child := os.fork():
            os._exit(_report(_wait_for(child, awaited), native_errors))
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # so that it does not outlive its parent
        # What Python writes goes straight on. What native code writes is held back until the end.
        sys.stderr = os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, sys.stderr.errors)
        os.dup2(native_errors.fileno(), 2)


def _wait_for(child: int, awaited: set[signal.Signals]) -> int:
    """Pass signals on to a child until it ends. Return its exit status, or minus the signal that ended it."""
    while True:
        received = signal.sigwaitinfo(awaited)
        if received.si_signo == signal.SIGCHLD:
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
        elif received.si_pid:  # a terminal's Ctrl-C has no sender, and has reached the child too
            os.kill(child, received.si_signo)


def _report(status: int, native_errors: IO[bytes]) -> int:
    """Say what a child's native code wrote, or that it ran out of memory. Return the status to exit with."""
    native_errors.seek(0)
    text = native_errors.read().decode(errors="replace")
    if status not in (0, 2) and _SIGNS.search(text):
        say(MESSAGE)
        return 2
    if status in (-signal.SIGSEGV, -signal.SIGABRT):
        say(f"error: stopped by {signal.Signals(-status).name}, probably because it is out of memory")
        return 2
    if status != 2:  # otherwise the child has given the one line that matters
        print(text, end="", file=sys.stderr, flush=True)
    return status if status >= 0 else 128 - status
