"""Runs the tasks of a sweep: in this thread, on threads, in other processes, or on a Dask cluster."""

import concurrent.futures
import contextlib
import functools
import multiprocessing.resource_tracker
import pickle
import signal
import sys
import tempfile
import threading
import uuid
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol, TypeVar

from vsched.engine.batch import Progress
from vsched.errors import InputError, VschedError
from vsched.whatif.tasks import SharedCluster, Task, cancel_on, stop_if_cancelled

T = TypeVar("T")

# So many short steps and moved pods take about as long as starting processes and sending them a cluster.
_WORK_TO_START = 100_000
_CONNECT_SECONDS = 10  # to wait for the Dask scheduler
_WORKER_SECONDS = 60  # to wait for its first worker


class Executor(Protocol):
    """A place where tasks run."""

    def run(self, tasks: Sequence[Task[T]]) -> Generator[tuple[int, T]]:
        """Yield each task's position and answer as it ends. Closing the generator cancels the rest."""


def sweep(
    tasks: Sequence[Task[T]], threads: int | None, dask: str | None, progress: Progress | None
) -> list[T]:
    """Run the tasks on up to `threads` cores, or on the Dask scheduler at `dask`. Return answers in order."""
    cores = core_count(threads)
    executor = _local_executor(tasks, cores) if dask is None else DaskExecutor(dask)
    answers = {}
    done, total = 0, sum(task.steps for task in tasks)
    if progress:
        progress(done, total)
    with contextlib.closing(executor.run(tasks)) as completed:
        for position, answer in completed:
            answers[position] = answer
            done += tasks[position].steps
            if progress:
                progress(done, total)
    return [answers[position] for position in range(len(tasks))]


def side_by_side(functions: Sequence[Callable[[], T]]) -> list[T]:
    """Call functions, each on a thread of its own, and return their answers in order."""
    if len(functions) == 1:
        return [functions[0]()]
    stop_if_cancelled()
    answers = dict(ThreadExecutor(len(functions)).call(functions))
    return [answers[position] for position in range(len(functions))]


def core_count(threads: int | None) -> int:
    """Return how many cores a sweep may use here: as many as `threads`, or else all."""
    if threads is None:
        import loky

        return int(loky.cpu_count())
    if threads < 1:
        raise InputError("threads must be at least 1")
    return threads


def _local_executor(tasks: Sequence[Task[T]], cores: int) -> Executor:
    """Choose threads for tasks of one long step each, and processes where many short steps pay for them."""
    # The user's plugins need not be safe to share between threads, or to pickle.
    if any(task.cluster.extended for task in tasks):
        return InlineExecutor()
    workers = min(cores, len(tasks))
    steps = sum(task.steps for task in tasks)
    if steps == len(tasks) and workers > 1:
        return ThreadExecutor(workers)
    work = steps + sum(task.pods for task in tasks)
    return ProcessExecutor(workers) if work - work // workers > _WORK_TO_START else InlineExecutor()


class InlineExecutor:
    """Runs tasks one after another in the calling thread."""

    def run(self, tasks: Sequence[Task[T]]) -> Generator[tuple[int, T]]:
        """Yield each task's position and answer."""
        for position, task in enumerate(tasks):
            yield position, task.function(task.cluster)


class ThreadExecutor:
    """Runs tasks on threads. The kernels release the GIL, but short steps would only fight over it."""

    def __init__(self, workers: int) -> None:
        self._workers = workers

    def run(self, tasks: Sequence[Task[T]]) -> Generator[tuple[int, T]]:
        """Yield each task's position and answer as it ends."""
        return self.call([functools.partial(task.function, task.cluster) for task in tasks])

    def call(self, functions: Sequence[Callable[[], T]]) -> Generator[tuple[int, T]]:
        """Do as `run` does, for plain functions."""
        cancelled = threading.Event()
        pool = concurrent.futures.ThreadPoolExecutor(self._workers, initializer=lambda: cancel_on(cancelled))
        try:
            yield from _as_completed(list(map(pool.submit, functions)))
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)


class ProcessExecutor:
    """Runs tasks in loky's worker processes, which unlike multiprocessing's do not rerun __main__."""

    def __init__(self, workers: int) -> None:
        self._workers = workers

    def run(self, tasks: Sequence[Task[T]]) -> Generator[tuple[int, T]]:
        """Yield each task's position and answer as it ends."""
        import loky

        # Clusters travel as files, since a worker started with large arguments holds up the next.
        with tempfile.TemporaryDirectory(prefix="vsched-") as folder:
            paths = {cluster: Path(folder, str(number)) for number, cluster in enumerate(_clusters_of(tasks))}
            for cluster, path in paths.items():
                path.write_bytes(pickle.dumps(cluster))
            pool = loky.ProcessPoolExecutor(self._workers, initializer=_ignore_interrupts)
            try:
                with _interrupts_blocked():
                    futures = [
                        pool.submit(_call_on_file, task.function, paths[task.cluster]) for task in tasks
                    ]
                yield from _as_completed(futures)
            except concurrent.futures.BrokenExecutor:
                raise VschedError("a worker process died; if memory is short, use fewer threads") from None
            finally:
                pool.shutdown(kill_workers=True)


def _clusters_of(tasks: Sequence[Task[T]]) -> list[SharedCluster]:
    return list(dict.fromkeys(task.cluster for task in tasks))


def _as_completed(futures: list[concurrent.futures.Future[T]]) -> Iterator[tuple[int, T]]:
    positions = {future: position for position, future in enumerate(futures)}
    return ((positions[future], future.result()) for future in concurrent.futures.as_completed(futures))


@contextlib.contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """Block SIGINT. Workers started meanwhile inherit that, so Ctrl-C cannot break into their imports."""
    if sys.platform == "win32":
        yield
        return
    multiprocessing.resource_tracker.ensure_running()  # now, since starting it lifts the block
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def _ignore_interrupts() -> None:
    """Make a worker ignore Ctrl-C. The parent handles it, and ends its workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _call_on_file(function: Callable[[SharedCluster], T], path: Path) -> T:
    return function(_read_cluster(path))


@functools.cache
def _read_cluster(path: Path) -> SharedCluster:
    cluster: SharedCluster = pickle.loads(path.read_bytes())
    return cluster


class DaskExecutor:
    """Runs tasks on the workers of a Dask scheduler."""

    def __init__(self, address: str) -> None:
        self._address = address

    def run(self, tasks: Sequence[Task[T]]) -> Generator[tuple[int, T]]:
        """Yield each task's position and answer as it ends."""
        with self._connect() as (dask, client):
            functions = [_pickle_function(task.function) for task in tasks]
            sent = {cluster: _send_cluster(client, cluster) for cluster in _clusters_of(tasks)}
            # As one graph, or Dask might drop a worker's copy of a cluster between two tasks.
            futures = client.map(_call_pickled, functions, [sent[task.cluster] for task in tasks], pure=False)
            positions = {future: position for position, future in enumerate(futures)}
            for future, answer in dask.as_completed(positions, with_results=True, loop=client.loop):
                yield positions[future], answer

    @contextlib.contextmanager
    def _connect(self) -> Iterator[tuple[Any, Any]]:
        """Yield the `distributed` module and a client that has a worker. Dask's errors become vsched's."""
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


def _send_cluster(client: Any, cluster: SharedCluster) -> Any:
    """Send a cluster to Dask, and return its future. A worker fetches it once for all its tasks.

    The cluster is made a task's result, since a scattered value is lost with the workers that hold it.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        key = f"cluster-{uuid.uuid4().hex}"
        return client.submit(_receive_cluster, cluster.pickled(), version("vsched"), key=key)


def _receive_cluster(cluster: SharedCluster, sender_version: str) -> SharedCluster:
    """Return the cluster, once the worker has checked that it runs the sender's version of vsched."""
    worker_version = version("vsched")
    if worker_version != sender_version:
        raise VschedError(f"a Dask worker has vsched {worker_version}, and needs {sender_version}")
    return cluster


def _pickle_function(function: Callable[[SharedCluster], T]) -> bytes:
    """Pickle a task's function before Dask would.

    That makes a failure one line long, and spares the Dask scheduler from importing the user's plugins.
    """
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(function))
    except (pickle.PicklingError, TypeError, ValueError) as error:
        raise InputError(f"a plugin cannot be sent to Dask ({error}); give it a __getstate__") from None


def _call_pickled(function: bytes, cluster: SharedCluster) -> Any:
    return pickle.loads(function)(cluster)
