"""Schedules a cluster: the public function behind `vsched schedule`."""

from collections.abc import Sequence

from vsched.cluster.cluster import Cluster
from vsched.config.loader import default_config
from vsched.config.profile import Config
from vsched.engine.arguments import check_arguments
from vsched.engine.batch import Progress
from vsched.engine.changes import FinalState
from vsched.engine.external.functions import compile_all
from vsched.engine.ordered_ready import note_never_created, run_pending
from vsched.engine.pod_messages import note_gated_by_claims
from vsched.engine.result import Result, Seconds
from vsched.errors import InputError
from vsched.framework.compiled import seconds_without_compiling
from vsched.framework.plugin import Plugin
from vsched_kernels import entries


def schedule(
    cluster: Cluster,
    config: Config | None = None,
    *,
    seed: int | None = None,
    threads: int = 1,
    progress: Progress | None = None,
    plugins: Sequence[Plugin] = (),
) -> Result:
    """Decide every pending pod as kube-scheduler would. The cluster is left as it is.

    A tie goes to the smallest node name, or with a `seed` to one of the tied at random. `progress` is called
    now and then with the number of pods that have had an attempt, and their total. `plugins` are enabled
    in every profile. `threads` has no effect: the loop is sequential.
    """
    check_arguments(cluster, config)
    if threads < 1:
        raise InputError("threads must be at least 1")
    config = config or default_config()
    config = config.with_plugins(*plugins) if plugins else config
    _load_kernels(config)
    started = seconds_without_compiling()
    engine, before, decisions = run_pending(cluster, config, seed, progress)
    seconds = Seconds(cluster.load_seconds, seconds_without_compiling() - started)
    note_never_created(cluster, decisions)
    note_gated_by_claims(cluster.catalog, decisions)
    usages = before, engine.read_utilisation()
    return Result(cluster.catalog, engine.names, decisions, usages, seconds, cluster, FinalState(engine))


def _load_kernels(config: Config) -> None:
    """Load or compile all machine code that a batch needs, so that `seconds.schedule` leaves that out."""
    for entry in entries.SCHEDULING + (entries.EXTENDING if config.extended else ()):
        entry.load()
    compile_all(config)


def warmup() -> None:
    """Compile all kernels for this very processor into the cache on disk, or load them from there.

    Their code is then preferred to a wheel's, except where this process has loaded the wheel's already.
    """
    from vsched_kernels.all_entries import ALL_ENTRIES

    for entry in ALL_ENTRIES:
        entry.warm_up()
