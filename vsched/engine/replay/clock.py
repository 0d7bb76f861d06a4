"""Runs a cluster's jobs through the compiled clock."""

import contextlib
import time
from collections.abc import Iterator

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster, Ids
from vsched.columns.arrays import Ints, column
from vsched.config.profile import Config
from vsched.engine import fragmentation
from vsched.engine.batch import Batch, Progress
from vsched.engine.engine import Engine
from vsched.engine.external.callbacks import needs_python
from vsched.engine.external.reservations import Reservations
from vsched.engine.external.runtime import Runtime
from vsched.engine.replay import memory, unstarted
from vsched.engine.replay.admission import QuotaAdmission
from vsched.engine.replay.classes import pack_classes
from vsched.engine.replay.jobs import number_instants, pack_jobs
from vsched.engine.replay.times import Timeline, Trace
from vsched.errors import ConfigError, InputError
from vsched_kernels.columns.tables import NONE
from vsched_kernels.replay import entries
from vsched_kernels.replay.state import BACKFILL, FIFO, GREEDY, Clock
from vsched_kernels.scheduler.loop import BUFFER_FULL, DONE
from vsched_kernels.state import callbacks

ORDERS = {"greedy": GREEDY, "fifo": FIFO, "backfill": BACKFILL}

# The loop returns to Python at least about this often, for progress and for Ctrl-C.
_SLICE_SECONDS = 0.05
# The extension points at which a plugin can hold back or refuse a pod that the scheduler has placed.
_BINDING_POINTS = ("permit", "preBind")


def run(
    cluster: Cluster,
    config: Config,
    trace: Trace,
    *,
    order: str = "greedy",
    depth: int = 1000,
    seed: int | None = None,
    progress: Progress | None = None,
    plain: bool = False,
) -> Timeline:
    """Replay a cluster's pods. This rewrites its catalog, which must be a copy that no other engine reads.

    `progress` is called now and then with the number of jobs that have finished, and their total.
    """
    if order not in ORDERS:
        raise InputError(f"the order must be greedy, fifo or backfill, not {order!r}")
    if depth < 1:
        raise InputError("the depth must be at least 1")
    _refuse_binding_plugins(config)
    admission = QuotaAdmission(cluster, trace.arrival)
    engine = Engine.of(cluster, config, seed=seed, plain=plain)
    c = Clock()
    c.order = ORDERS[order]
    c.depth = 1 if c.order == FIFO else min(depth, 2**62)
    pods = np.concatenate([cluster.placed, cluster.pending])
    if not len(pods):
        return _timeline(engine, c, unstarted.SCHEMA.to_frame())
    return _Replay(engine, c, admission, progress).run(pods, trace)


def _refuse_binding_plugins(config: Config) -> None:
    for profile in config.profiles:
        for point in _BINDING_POINTS:
            for plugin in profile.externals(point):
                raise ConfigError(
                    f"a replay does not run the extension point {point}, which {plugin.name} has"
                )


class _Replay:
    """Sets up one clock on one engine, and drives it."""

    def __init__(
        self, engine: Engine, c: Clock, admission: QuotaAdmission, progress: Progress | None
    ) -> None:
        self._engine = engine
        self._state = engine.state
        self._clock = c
        self._admission = admission
        self._progress = progress
        self._runtime = Runtime(engine) if needs_python(engine.config) else None

    def run(self, pods: Ids, trace: Trace) -> Timeline:
        """Replay all pods of the engine."""
        engine, s, c = self._engine, self._state, self._clock
        outset = pack_jobs(s, c, pods, trace, self._runtime)
        choice_counts = self._admission.attach(c)
        self._prepare_plugins()
        is_placed = engine.node_of(pods) != NONE
        is_daemon = self._are_daemons(pods) & (is_placed | (trace.arrival[pods] <= trace.begin))
        nominees = self._nominees(pods)
        is_unique = np.full(
            len(c.jobs), bool((s.profiles.profiles["callbacks"] & callbacks.ANSWERS_VARY).any())
        )
        is_unique[c.job_of[np.concatenate([pods[is_daemon], nominees])]] = True
        pack_classes(s, c, choice_counts, outset.has_begun, is_unique)
        memory.size_clock(s, c)

        with self._empty_cluster(pods[is_placed & ~is_daemon], pods[is_daemon & ~is_placed]):
            c.devices_are_held = self._pods_hold_devices()
            self._advance()
            impossible = unstarted.explain_impossible(engine, c, outset.has_begun)
        explained = impossible["pod"].to_numpy()
        self._admission.withdraw(c, c.job_of[explained])
        nominees = np.setdiff1d(nominees[~c.jobs["awaits_quota"][c.job_of[nominees]]], explained)
        engine.nominate(nominees, engine.slots(s.tables.pods["nominated"][nominees]))
        memory.plant_trees(c)
        entries.resume_jobs(s, c, column(outset.running))
        s.undo_log.count = 0
        self._prepare_plugins()
        self._advance()

        s.queue.now = s.undo_log.enabled = 0
        unadmitted = self._admission.unadmitted().cast(unstarted.SCHEMA)
        known = pl.concat([unadmitted, impossible]).unique("pod", keep="first", maintain_order=True)
        rest = unstarted.explain_rest(engine, c, known["pod"].to_numpy())
        return _timeline(engine, c, pl.concat([known, rest]), self._admission.caveats(c))

    def _prepare_plugins(self) -> None:
        """Describe the plugins in Python to the loop. Any other batch of the engine overwrites that."""
        if self._runtime:
            s, c = self._state, self._clock
            self._runtime.prepare(c.pods)
            by_pod = np.zeros(len(s.tables.pods), np.int32)
            by_pod[c.pods] = s.external.pod_classes
            c.pod_classes = column(by_pod)

    def _are_daemons(self, pods: Ids) -> Ints:
        """Return a flag for each of some pods: whether it is a DaemonSet's or a static pod."""
        catalog = self._engine.catalog
        by_info = np.array(
            [info.kind in ("DaemonSet", "Node") for info in catalog.eviction_infos.values], bool
        )
        if not by_info.any():
            return np.zeros(len(pods), bool)
        infos = np.fromiter(map(catalog.pod_eviction_infos.__getitem__, pods.tolist()), np.intp, len(pods))
        return np.asarray(by_info[infos] & ~self._state.tables.pods["terminating"][pods])

    def _pods_hold_devices(self) -> bool:
        """Return whether any pod has a claim that is allocated, and that could be deallocated."""
        claims = self._state.tables.claim_entries["claim"]
        own = self._state.devices
        allocations = own.claims["allocation"][claims[claims != NONE]]
        return bool(own.allocations["releasable"][allocations[allocations != NONE]].any())

    def _nominees(self, pods: Ids) -> Ids:
        """Return the pods whose nominations hold. Under another order, they could keep out the first job."""
        c = self._clock
        if c.order != GREEDY:
            return pods[:0]
        pods = pods[self._state.tables.pods["nominated"][pods] != NONE]
        has_arrived = c.jobs["arrival"][c.job_of[pods]] <= c.now
        return np.asarray(pods[has_arrived & (self._engine.node_of(pods) == NONE)])

    @contextlib.contextmanager
    def _empty_cluster(self, running: Ids, pending_daemons: Ids) -> Iterator[None]:
        """Have only daemons on the nodes for the block. Then put back the others, as of their start times."""
        engine = self._engine
        mark = engine.mark()
        engine.remove_pods(running)
        reservations = Reservations(engine.config)
        if len(pending_daemons):
            Batch(engine, pending_daemons, nominations=False, reservations=reservations).run()
            self._prepare_plugins()
        yield
        for pod in list(reservations.held):
            reservations.unreserve(pod)
        number_instants(self._state, self._clock)
        engine.undo(mark)

    def _advance(self) -> None:
        """Call the compiled loop until it is done, with larger buffers each time that it asks."""
        s, c = self._state, self._clock
        memory.size_queue(s, c)
        entries.note_nodes(s, c)
        steps_per_slice, spare, last_full = 64, len(c.batch), NONE
        while True:
            started = time.perf_counter()
            with self._runtime.serving() if self._runtime else contextlib.nullcontext():
                reason = entries.advance(s, c, c.steps + steps_per_slice)
            self._engine.check_plugins()
            if reason == DONE:
                return
            if reason == BUFFER_FULL:
                # Nothing tells how much a step needs, other than that the last amount was too little for it.
                spare *= 2 if last_full == c.steps else 1
                last_full = c.steps
                memory.grow_buffers(s, c, spare)
                continue
            elapsed = time.perf_counter() - started
            steps_per_slice = max(1, int(steps_per_slice * min(4, _SLICE_SECONDS / max(elapsed, 1e-6))))
            if self._progress:
                self._progress(c.finished, len(c.jobs))


def _timeline(engine: Engine, c: Clock, without_run: pl.DataFrame, caveats: tuple[str, ...] = ()) -> Timeline:
    lost = c.lost_runs[: c.lost_count].copy()
    # The extra item is the one that NONE, for a pod without a run, indexes.
    names = np.append(engine.names, np.int32(NONE))
    return Timeline(
        start=c.runs["start"].copy(),
        end=c.runs["end"].copy(),
        node=names[c.runs["node"]],
        preemptions=np.bincount(lost["pod"], minlength=len(c.runs)),
        lost_runs=lost,
        unstarted=without_run,
        fragmentation=fragmentation.of_engine(engine),
        shares=engine.compiled.requested_shares(engine) if engine.compiled else {},
        caveats=caveats,
    )
