"""Where the tasks of a sweep run: on this machine's cores, or on a Dask cluster."""

import concurrent.futures
import contextlib
import functools
import pickle
import signal
import tempfile
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from vsched.engine.batch import Progress
from vsched.errors import InputError, VschedError
from vsched.whatif.parcel import Parcel

T = TypeVar("T")

_STEPS_TO_START = 3000  # short steps that take about as long as starting processes does
_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60


class Task(NamedTuple, Generic[T]):
    parcel: Parcel
    function: Callable[[Parcel], T]  # can be pickled, and always gives the same answer
    size: int = 1  # its steps, which progress counts


class Executor(Protocol):
    def completed(self, tasks: Sequence[Task[T]]) -> Iterator[tuple[int, T]]:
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
    for position, answer in executor.completed(tasks):
        answers[position], done = answer, done + tasks[position].size
        if progress:
            progress(done, total)
    return [answers[position] for position in range(len(tasks))]


def _local(tasks: Sequence[Task[T]], threads: int | None) -> Executor:
    import loky

    # The user's plugins need not be safe to share, or to pickle.
    count = 1 if any(task.parcel.extended for task in tasks) else threads or loky.cpu_count()
    if (steps := sum(task.size for task in tasks)) == len(tasks):
        return Threads(count)
    count = min(count, len(tasks))
    return Processes(count) if steps - steps // count > _STEPS_TO_START else Threads(1)


class Threads:
    """For long steps, since the kernels release the GIL. Over many short ones, threads only fight for it."""

    def __init__(self, count: int) -> None:
        self._count = count

    def completed(self, tasks: Sequence[Task[T]]) -> Iterator[tuple[int, T]]:
        pool = concurrent.futures.ThreadPoolExecutor(self._count)
        try:
            yield from _as_completed([pool.submit(task.function, task.parcel) for task in tasks])
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


class Processes:
    """Unlike multiprocessing's, loky's workers do not run the caller's script again."""

    def __init__(self, count: int) -> None:
        self._count = count

    def completed(self, tasks: Sequence[Task[T]]) -> Iterator[tuple[int, T]]:
        import loky

        parcels = list(dict.fromkeys(task.parcel for task in tasks))
        # Files, since a worker that is started with large arguments holds up the start of the next.
        with tempfile.TemporaryDirectory(prefix="vsched-") as folder:
            paths = {parcel: Path(folder, str(at)) for at, parcel in enumerate(parcels)}
            for parcel, path in paths.items():
                path.write_bytes(pickle.dumps(parcel))
            pool = loky.ProcessPoolExecutor(self._count, initializer=_ignore_interrupts)
            try:
                futures = [pool.submit(_on_file, task.function, paths[task.parcel]) for task in tasks]
                yield from _as_completed(futures)
            except concurrent.futures.BrokenExecutor:
                raise VschedError("a worker process died; if memory is short, use fewer threads") from None
            finally:
                pool.shutdown(kill_workers=True)


def _as_completed(futures: list[concurrent.futures.Future[T]]) -> Iterator[tuple[int, T]]:
    positions = {future: at for at, future in enumerate(futures)}
    return ((positions[future], future.result()) for future in concurrent.futures.as_completed(futures))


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

    def completed(self, tasks: Sequence[Task[T]]) -> Iterator[tuple[int, T]]:
        with self._client() as (dask, client):
            # A task's result, where a scattered value would be lost with the workers that hold it.
            # A worker fetches it once, and keeps it while there are tasks that need it.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                shared = {
                    parcel: client.submit(_admit, parcel, version("vsched"), key=f"parcel-{uuid.uuid4().hex}")
                    for parcel in dict.fromkeys(task.parcel for task in tasks)
                }
            positions = {
                client.submit(task.function, shared[task.parcel], pure=False): at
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


def _admit(parcel: Parcel, wanted: str) -> Parcel:
    if (own := version("vsched")) != wanted:
        raise VschedError(f"a Dask worker has vsched {own}, and needs {wanted}")
    return parcel
