"""The tasks of a sweep, and how each gets its own copy of the cluster wherever it runs.

A sweep asks one question many times: for each node, each type of node or each variant.
"""

import concurrent.futures
import pickle
import threading
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from vsched.cluster.cluster import Cluster
from vsched.config.profile import Config
from vsched.whatif.pickling import pickle_cluster

T = TypeVar("T")

_this_thread = threading.local()


class SharedCluster:
    """A cluster that the tasks of a sweep share. They never change it, but take copies."""

    def __init__(self, source: Cluster | bytes, extended: bool) -> None:
        self._source = source  # the caller's own cluster, or its pickle once it has left the process
        self.extended = extended  # a plugin or an extender of the user's will see it
        self._per_thread = threading.local()

    @classmethod
    def of(cls, cluster: Cluster, *configs: Config | None) -> "SharedCluster":
        """Share a cluster among tasks that will schedule it under these configurations."""
        return cls(cluster, extended=any(config and config.extended for config in configs))

    def copy(self) -> Cluster:
        """Return a new copy of the cluster, which the caller may change."""
        if isinstance(self._source, Cluster):
            return self._source.copy()
        cluster: Cluster = pickle.loads(self._source)
        return cluster

    def cached(self, key: object, make: Callable[[Cluster], T]) -> T:
        """Return what `make` builds from a copy. Each thread keeps its own, until it asks for another key."""
        cache = self._per_thread
        if not hasattr(cache, "key") or cache.key != key:
            cache.value = make(self.copy())
            cache.key = key
        value: T = cache.value
        return value

    @property
    def last_cached(self) -> Any:
        """What `cached` last returned in this thread, or None."""
        return getattr(self._per_thread, "value", None)

    def pickled(self) -> "SharedCluster":
        """Return a form of this that can be sent to other processes, however often, at no further cost.

        Only plugins and extenders read the objects' manifests, so without them these stay behind.
        """
        if not isinstance(self._source, Cluster):
            return self
        return SharedCluster(pickle_cluster(self._source, with_manifests=self.extended), self.extended)

    def __reduce__(self) -> tuple[type["SharedCluster"], tuple[Cluster | bytes, bool]]:
        return SharedCluster, (self.pickled()._source, self.extended)

    def __sizeof__(self) -> int:
        """Tell Dask how much it costs to move this to another worker."""
        return len(self._source) if isinstance(self._source, bytes) else super().__sizeof__()


class Task(NamedTuple, Generic[T]):
    """One call of a function on a shared cluster."""

    cluster: SharedCluster
    function: Callable[[SharedCluster], T]  # can be pickled, and always gives the same answer
    steps: int = 1  # how many nodes, types or variants it tries; progress counts these
    pods: int = 0  # about how many it moves, if it has many short steps


def cancel_on(cancelled: threading.Event) -> None:
    """Make `stop_if_cancelled` raise in the calling thread once the event is set."""
    _this_thread.cancelled = cancelled


def stop_if_cancelled() -> None:
    """Raise CancelledError if this thread's sweep was given up.

    A long task calls this now and then, since nothing else ends a thread and Python waits for it at exit.
    """
    cancelled = getattr(_this_thread, "cancelled", None)
    if cancelled and cancelled.is_set():
        raise concurrent.futures.CancelledError
