"""Load a cluster, and schedule it."""

import contextlib
import dataclasses
import gc
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from vsched.cluster.cluster import Cluster, pack_cluster
from vsched.config.loader import default_config
from vsched.config.profile import Config
from vsched.engine.batch import Batch, Progress
from vsched.engine.engine import Engine
from vsched.engine.result import Result, Seconds
from vsched.engine.usage import Reading
from vsched.errors import InputError
from vsched.io.reader import encode_objects, read_objects
from vsched.io.sources import Source, read_sources
from vsched.objects.store import Store
from vsched_kernels import entries

ClusterSource = str | os.PathLike[str] | Mapping[str, Any] | Iterable[Mapping[str, Any]]


def load(*sources: ClusterSource, namespace: str = "default") -> Cluster:
    """Read a cluster from files, folders, "-" for standard input, objects as dicts, or lists of such dicts.

    An object in a later source replaces one of the same name in an earlier. `namespace` is for those that
    name none. Raises InputError; what is passed over gives an InputWarning.
    """
    started, store = time.perf_counter(), Store()
    with _without_gc():
        for number, given in enumerate(sources, 1):
            for source in _read(given, f"source {number}"):
                read_objects(source, store, namespace)
        cluster = pack_cluster(store)
    return dataclasses.replace(cluster, load_seconds=time.perf_counter() - started)


def schedule(
    cluster: Cluster,
    config: Config | None = None,
    *,
    seed: int | None = None,
    threads: int = 1,
    progress: Progress | None = None,
) -> Result:
    """Decide every pending pod as kube-scheduler would. The cluster is left as it is.

    A tie goes to the smallest node name, or with a `seed` to one of the tied at random. `progress` is called
    now and then with the number of pods that have had a turn, and their total.
    """
    if threads < 1:
        raise InputError("threads must be at least 1")
    config = config or default_config()
    for entry in entries.SCHEDULING:
        entry.load()
    started = time.perf_counter()
    engine = Engine.of(cluster, config, seed=seed)
    before = Reading(engine.state)
    decisions = Batch(engine, cluster.pending).run(progress)
    seconds = Seconds(cluster.load_seconds, time.perf_counter() - started)
    return Result(cluster.catalog, engine.names, decisions, (before, Reading(engine.state)), seconds)


def warmup() -> None:
    """Compile all kernels into the cache on disk, or load them from there."""
    for entry in entries.ALL:
        entry.load()


def _read(given: ClusterSource, name: str) -> Iterable[Source]:
    if isinstance(given, str | os.PathLike):
        return read_sources(given)
    return [encode_objects(name, [given] if isinstance(given, Mapping) else given)]


@contextlib.contextmanager
def _without_gc() -> Iterator[None]:
    """Loading makes millions of objects and no cycles, so the collector would walk them in vain."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
