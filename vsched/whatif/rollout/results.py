"""`vsched.rollout`, and its answer."""

import contextlib
import itertools
import time
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.cluster.saving.resulting import ResultingCluster
from vsched.config.profile import Config
from vsched.controlplane.autoscaling import Bound
from vsched.engine.arguments import check_arguments
from vsched.engine.batch import Progress
from vsched.engine.result import Seconds
from vsched.errors import InputError
from vsched.objects.findings import listing, warn
from vsched.objects.store import Store
from vsched.whatif.manifests import ManifestSources, read_manifests
from vsched.whatif.outcome import Outcome
from vsched.whatif.rollout import caveats
from vsched.whatif.rollout.applying import apply_release
from vsched.whatif.rollout.bystanders import recount_quotas, settle_backlog
from vsched.whatif.rollout.changes import resulting_cluster
from vsched.whatif.rollout.messages import Account, accounts
from vsched.whatif.rollout.planning import make_plan
from vsched.whatif.rollout.play import Play
from vsched.whatif.rollout.pods import final_decisions, victim_frame
from vsched.whatif.rollout.supply import Supply
from vsched.whatif.rollout.trials import OutOfWork, Trials, Variation
from vsched.whatif.rollout.verdicts import Verdicts, judge
from vsched.whatif.simulator import Simulator
from vsched_kernels.gc_pause import collector_paused

_KEY_SCHEMA = dict.fromkeys(("kind", "namespace", "name"), pl.String)
_REMEDY_SCHEMA = {**_KEY_SCHEMA, "change": pl.String, "fewest_available": pl.Int64}
_TIMING_UNTRIED = (
    "Pods competed for room or quota, so the verdicts may depend on timing; the release is too large to try "
    "other timings."
)
_VICTIMS_BY_TIMING = "Whether every victim is replaced depends on timing."


@dataclass(frozen=True, eq=False)
class Rollout(Outcome):
    """What `rollout` found.

    `placements` has a row for each new pod that is left at the end, for each that admission refuses, and for
    each replacement of a victim.
    """

    workloads: pl.DataFrame  # a row for each workload of the release, with its status and its counts
    remedies: pl.DataFrame  # changes with which a stuck workload finishes, each tested by itself
    victims: pl.DataFrame  # the pods that were preempted, and what became of their replacements
    assumptions: list[str]  # what the answer takes on trust
    passes: bool  # what --check goes by: no workload is stuck, and every victim is replaced
    resulting: ResultingCluster

    @property
    def cluster(self) -> Cluster:
        """The cluster that results, for any further question."""
        return self.resulting.cluster


def rollout(
    cluster: Cluster,
    config: Config | None = None,
    *,
    release: ManifestSources,
    hpa: Bound | None = None,
    namespace: str | None = None,
    strict: bool = False,
    seed: int | None = None,
    progress: Progress | None = None,
) -> Rollout:
    """Apply a release, once the backlog has been placed, and play the controllers until nothing moves.

    `release` is manifests: files, folders or dicts. `namespace` is for those that name none, and is by
    default the cluster's. With `hpa`, the release's autoscaled workloads are at their "min" or their "max".
    `progress` is called with how many pods are up to date, and how many are wanted.
    """
    check_arguments(cluster, config)
    if hpa not in (None, *get_args(Bound)):
        raise InputError(f"hpa is min or max, not {hpa!r}")
    with collector_paused():
        started = time.perf_counter()
        given = read_manifests(
            release, "release", namespace or cluster.namespace, strict, cluster.catalog.features
        )
        read = time.perf_counter()
        with contextlib.closing(Simulator(cluster.copy(), config, seed)) as simulator:
            found = _roll_out(cluster, simulator, given, hpa, progress)
    seconds = Seconds(cluster.load_seconds + read - started, time.perf_counter() - read)
    return replace(found, summary=replace(found.summary, seconds=seconds))


def _roll_out(
    cluster: Cluster, simulator: Simulator, release: Store, hpa: Bound | None, progress: Progress | None
) -> Rollout:
    pods, is_miscounted, earlier_victims = settle_backlog(simulator)
    applied = apply_release(simulator.cluster.packer, release)
    if is_miscounted or applied.changes_policies:
        recount_quotas(simulator, pods)
    supply = Supply(simulator, release)
    plan = make_plan(simulator, supply, release, applied, pods, hpa)
    if not plan.subjects:
        warn("the release has no workload")
    trials = Trials(simulator, supply, plan)
    play = trials.first(progress)
    verdicts = judge(play)

    # All that reads the engine comes before the replays.
    resulting = resulting_cluster(cluster, release, simulator, supply, play, earlier_victims)
    decisions, owners = final_decisions(simulator, supply, play)
    result = simulator.result(decisions)
    placements, utilisation = result.placements, result.utilisation
    victims = victim_frame(simulator.catalog, play, decisions.pods, placements)
    said = accounts(simulator.catalog, play, verdicts, placements, owners)
    moved = [each for each, has_moved in zip(plan.subjects, play.has_moved, strict=True) if has_moved]
    assumptions = caveats.assumptions(simulator.store, moved)
    if applied.passed_over:
        warn(
            f"rollout does not apply {listing(applied.passed_over, 5)}; give such objects with the cluster's "
            "files, and try operators' jobs with `vsched schedule`"
        )
        assumptions.append(f"These are not applied, and make no pods: {listing(applied.passed_over, 3)}.")

    by_timing = _try_timings(trials, play, verdicts, assumptions)
    return Rollout(
        summary=replace(result.summary, preempted=len(victims)),
        placements=placements,
        utilisation=utilisation,
        workloads=_workload_frame(play, verdicts, said, by_timing),
        remedies=_try_remedies(trials, play, verdicts, said, assumptions),
        victims=victims,
        assumptions=assumptions,
        resulting=resulting,
        passes=not verdicts.is_stuck.any() and not verdicts.unreplaced,
    )


def _try_timings(trials: Trials, play: Play, verdicts: Verdicts, assumptions: list[str]) -> Variation | None:
    """Return what other timings change, or None if they cannot be tried."""
    if not play.has_moved.any() and not play.is_contested:
        return Variation(play.has_moved, play.has_moved, False)
    try:
        variation = trials.vary_timing(play, verdicts)
    except OutOfWork:
        if play.is_contested:
            assumptions.append(_TIMING_UNTRIED)
        return None
    if names := [each.name for each in itertools.compress(play.plan.subjects, variation.status)]:
        warn(f"whether the rollout finishes depends on timing for {listing(names, 5)}")
    if variation.victims:
        assumptions.append(_VICTIMS_BY_TIMING)
    return variation


def _try_remedies(
    trials: Trials, play: Play, verdicts: Verdicts, said: list[Account], assumptions: list[str]
) -> pl.DataFrame:
    """Return the changes that let stuck workloads finish."""
    subjects = play.plan.subjects
    stuck = [each for each in np.flatnonzero(verdicts.is_stuck).tolist() if not subjects[each].refusal]
    rows = []
    for at, workload in enumerate(stuck):
        subject = subjects[workload]
        try:
            for remedy in trials.remedies(workload, verdicts, said[workload].message or ""):
                rows.append((subject.kind, *subject.key, *remedy))
        except OutOfWork:
            names = listing([subjects[each].name for each in stuck[at:]], 3)
            assumptions.append(f"The release is too large to try every change for these: {names}.")
            break
    return pl.DataFrame(rows, _REMEDY_SCHEMA, orient="row")


def _workload_frame(
    play: Play, verdicts: Verdicts, said: list[Account], by_timing: Variation | None
) -> pl.DataFrame:
    keys = [(each.kind, *each.key) for each in play.plan.subjects]
    return pl.DataFrame(keys, _KEY_SCHEMA, orient="row").with_columns(
        status=pl.Series(verdicts.statuses, dtype=pl.String),
        desired=pl.Series(play.plan.workloads.desired),
        updated=pl.Series(verdicts.updated),
        available=pl.Series(verdicts.available),
        message=pl.Series([each.message for each in said], dtype=pl.String),
        replicas=pl.Series(verdicts.replicas),
        fewest_available=pl.Series(play.fewest_available),
        pod=pl.Series([each.pod for each in said], dtype=pl.String),
        depends_on_timing=pl.Series(by_timing.status) if by_timing else pl.lit(None, pl.Boolean),
        counts_depend_on_timing=pl.Series(by_timing.counts) if by_timing else pl.lit(None, pl.Boolean),
    )
