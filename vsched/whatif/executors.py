"""Where the tasks of a sweep run: on this machine's cores, or on a Dask cluster."""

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
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from vsched.engine.batch import Progress
from vsched.errors import InputError, VschedError
from vsched.whatif.pickled import Parcel

T = TypeVar("T")

_STEPS_TO_START = 3000  # short steps that take about as long as starting processes does
_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60

_this_thread = threading.local()


class Task(NamedTuple, Generic[T]):
    parcel: Parcel
    function: Callable[[Parcel], T]  # can be pickled, and always gives the same answer
    size: int = 1  # its steps, which progress counts


class Executor(Protocol):
    def completed(self, tasks: Sequence[Task[T]]) -> Generator[tuple[int, T]]:
        """Each task's position and answer, as it ends."""


def sweep(
    tasks: Sequence[Task[T]], threads: int | None, dask: str | None, progress: Progress | None
) -> list[T]:
    """The answers, in the order of the tasks."""
    if threads is not None and threads < 1:
        raise InputError("threads must be at least 1")
    executor = _local(tasks, threads) if dask is None else Dask(dask)
    answers, done, total = {}, 0, sum(task.size for task in tasks)
    if progress:
        progress(0, total)
    with contextlib.closing(executor.completed(tasks)) as completed:
        for position, answer in completed:
            answers[position], done = answer, done + tasks[position].size
            if progress:
                progress(done, total)
    return [answers[position] for position in range(len(tasks))]


def stop_if_abandoned() -> None:
    """For a long task to call now and then. Nothing else ends a thread, and Python waits for it at exit."""
    if (abandoned := getattr(_this_thread, "abandoned", None)) and abandoned.is_set():
        raise concurrent.futures.CancelledError


def _local(tasks: Sequence[Task[T]], threads: int | None) -> Executor:
    import loky

    # The user's plugins need not be safe to share, or to pickle.
    cores = 1 if any(task.parcel.extended for task in tasks) else threads or loky.cpu_count()
    count, steps = min(cores, len(tasks)), sum(task.size for task in tasks)
    if steps == len(tasks) and count > 1:
        return Threads(count)
    return Processes(count) if steps - steps // count > _STEPS_TO_START else Inline()


class Inline:
    def completed(self, tasks: Sequence[Task[T]]) -> Generator[tuple[int, T]]:
        return ((at, task.function(task.parcel)) for at, task in enumerate(tasks))


class Threads:
    """For long steps, since the kernels release the GIL. Over many short ones, threads only fight for it."""

    def __init__(self, count: int) -> None:
        self._count = count

    def completed(self, tasks: Sequence[Task[T]]) -> Generator[tuple[int, T]]:
        abandoned = threading.Event()
        pool = concurrent.futures.ThreadPoolExecutor(
            self._count, initializer=lambda: setattr(_this_thread, "abandoned", abandoned)
        )
        try:
            yield from _as_completed([pool.submit(task.function, task.parcel) for task in tasks])
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)


class Processes:
    """Unlike multiprocessing's, loky's workers do not run the caller's script again."""

    def __init__(self, count: int) -> None:
        self._count = count

    def completed(self, tasks: Sequence[Task[T]]) -> Generator[tuple[int, T]]:
        import loky

        parcels = list(dict.fromkeys(task.parcel for task in tasks))
        # Files, since a worker that is started with large arguments holds up the start of the next.
        with tempfile.TemporaryDirectory(prefix="vsched-") as folder:
            paths = {parcel: Path(folder, str(at)) for at, parcel in enumerate(parcels)}
            for parcel, path in paths.items():
                path.write_bytes(pickle.dumps(parcel))
            pool = loky.ProcessPoolExecutor(self._count, initializer=_ignore_interrupts)
            try:
                with _interrupts_held():
                    futures = [pool.submit(_on_file, task.function, paths[task.parcel]) for task in tasks]
                yield from _as_completed(futures)
            except concurrent.futures.BrokenExecutor:
                raise VschedError("a worker process died; if memory is short, use fewer threads") from None
            finally:
                pool.shutdown(kill_workers=True)


def _as_completed(futures: list[concurrent.futures.Future[T]]) -> Iterator[tuple[int, T]]:
    positions = {future: at for at, future in enumerate(futures)}
    return ((positions[future], future.result()) for future in concurrent.futures.as_completed(futures))


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """Workers that start meanwhile inherit this, so Ctrl-C does not break into their imports."""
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
    """Ctrl-C is for the parent, which ends its workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _on_file(function: Callable[[Parcel], T], path: Path) -> T:
    return function(_read(path))


@functools.cache
def _read(path: Path) -> Parcel:
    parcel: Parcel = pickle.loads(path.read_bytes())
    return parcel


class Dask:
    def __init__(self, address: str) -> None:
        self._address = address

    def completed(self, tasks: Sequence[Task[T]]) -> Generator[tuple[int, T]]:
        with self._client() as (dask, client):
            functions = [_pickled(task.function) for task in tasks]
            # A task's result, where a scattered value would be lost with the workers that hold it.
            # A worker fetches it once, and keeps it while there are tasks that need it.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                shared = {
                    parcel: client.submit(_admit, parcel, version("vsched"), key=f"parcel-{uuid.uuid4().hex}")
                    for parcel in dict.fromkeys(task.parcel for task in tasks)
                }
            # As one graph, or Dask might drop a worker's copy between two tasks.
            futures = client.map(_on_pickle, functions, [shared[task.parcel] for task in tasks], pure=False)
            positions = {future: at for at, future in enumerate(futures)}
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


def _pickled(function: Callable[[Parcel], T]) -> bytes:
    """Here, so that a fault is one line, and the Dask scheduler needs none of the user's plugins."""
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(function))
    except (pickle.PicklingError, TypeError, ValueError) as error:
        raise InputError(f"a plugin cannot be sent to Dask ({error}); give it a __getstate__") from None


def _on_pickle(function: bytes, parcel: Parcel) -> Any:
    return pickle.loads(function)(parcel)


def _admit(parcel: Parcel, wanted: str) -> Parcel:
    if (own := version("vsched")) != wanted:
        raise VschedError(f"a Dask worker has vsched {own}, and needs {wanted}")
    return parcel
