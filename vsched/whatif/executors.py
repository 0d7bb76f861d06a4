"""Where the tasks of a sweep run: on this machine's cores, or on a Dask cluster."""

import concurrent.futures
import contextlib
import os
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from vsched.engine.batch import Progress
from vsched.errors import InputError, VschedError
from vsched.whatif.snapshot import Snapshot

T = TypeVar("T")

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60


class Task(NamedTuple, Generic[T]):
    snapshot: Snapshot
    function: Callable[[Snapshot], T]  # can be pickled, and always gives the same answer
    size: int = 1  # its share of the progress


class Executor(Protocol):
    def completed(self, tasks: Sequence[Task[T]]) -> Iterator[tuple[int, T]]:
        """Each task's position and answer, as it ends."""


def sweep(
    tasks: Sequence[Task[T]], threads: int | None, dask: str | None, progress: Progress | None
) -> list[T]:
    """The answers, in the order of the tasks."""
    if threads is not None and threads < 1:
        raise InputError("threads must be at least 1")
    if any(task.snapshot.extended for task in tasks):
        threads = 1  # threads would share the user's plugins, which need not be safe for that
    executor: Executor = Threads(threads) if dask is None else Dask(dask)
    answers, done, total = {}, 0, sum(task.size for task in tasks)
    if progress:
        progress(0, total)
    for position, answer in executor.completed(tasks):
        answers[position], done = answer, done + tasks[position].size
        if progress:
            progress(done, total)
    return [answers[position] for position in range(len(tasks))]


class Threads:
    """The kernels release the GIL, and a thread need not load them again as a process would."""

    def __init__(self, count: int | None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._count = count or cores

    def completed(self, tasks: Sequence[Task[T]]) -> Iterator[tuple[int, T]]:
        pool = concurrent.futures.ThreadPoolExecutor(self._count)
        try:
            positions = {pool.submit(task.function, task.snapshot): at for at, task in enumerate(tasks)}
            for future in concurrent.futures.as_completed(positions):
                yield positions[future], future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


class Dask:
    def __init__(self, address: str) -> None:
        self._address = address

    def completed(self, tasks: Sequence[Task[T]]) -> Iterator[tuple[int, T]]:
        with self._client() as (dask, client):
            # A task's result, where a scattered value would be lost with the workers that hold it.
            # A worker fetches it once, and keeps it while there are tasks that need it.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                shared = {
                    snapshot: client.submit(
                        _admit, snapshot, version("vsched"), key=f"snapshot-{uuid.uuid4().hex}"
                    )
                    for snapshot in dict.fromkeys(task.snapshot for task in tasks)
                }
            positions = {
                client.submit(task.function, shared[task.snapshot], pure=False): at
                for at, task in enumerate(tasks)
            }
            for future, answer in dask.as_completed(positions, with_results=True, loop=client.loop):
                yield positions[future], answer

    @contextlib.contextmanager
    def _client(self) -> Iterator[tuple[Any, Any]]:
        try:
            import distributed
        except ImportError:
            raise VschedError("Dask is not installed; install vsched with its extra named dask") from None
        dask: Any = distributed
        if not self._address.strip():
            raise InputError("the address of the Dask scheduler is empty")
        try:
            client = dask.Client(self._address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {self._address}: {error}") from None
        with client:
            try:
                client.wait_for_workers(1, timeout=_WORKER_SECONDS)
            except TimeoutError:
                raise VschedError(f"the Dask scheduler at {self._address} has no workers") from None
            try:
                yield dask, client
            except (dask.KilledWorker, concurrent.futures.CancelledError, ImportError) as error:
                raise VschedError(f"the sweep failed on Dask: {' '.join(str(error).split())}") from None


def _admit(snapshot: Snapshot, wanted: str) -> Snapshot:
    if (own := version("vsched")) != wanted:
        raise VschedError(f"a Dask worker has vsched {own}, and needs {wanted}")
    return snapshot
