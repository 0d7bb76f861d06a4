"""`vsched.capacity`: counts how many more copies of some pods fit."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.cluster.job_copies import JobModel
from vsched.cluster.missing_kinds import note_pod_security
from vsched.columns.arrays import expand
from vsched.columns.catalog import Catalog
from vsched.columns.table import span_rows
from vsched.config.profile import Config
from vsched.controlplane.workloads import MOST_PODS
from vsched.engine.arguments import check_arguments
from vsched.engine.batch import Decisions, Status
from vsched.engine.inspection import inspect_pod
from vsched.errors import InputError
from vsched.explanation.causes import find_causes, group_by_cause
from vsched.objects.jobs import Admission
from vsched.objects.owners import Job
from vsched.whatif.bisection import bisect_count
from vsched.whatif.capacity.copies import Copies
from vsched.whatif.manifests import ManifestSources, read_manifests
from vsched.whatif.outcome import FILTER_MESSAGE, Outcome
from vsched.whatif.selection import select_nodes
from vsched.whatif.simulator import Simulator, concat_ids
from vsched_kernels.columns.devices import ALL
from vsched_kernels.columns.tables import NONE

_FIRST_PODS = 256  # the search starts with about so many pods, and doubles them

_TEMPLATE_SCHEMA = {
    "template": pl.String(),
    "pods": pl.Int64(),
    "requests": pl.List(pl.Struct({"resource": pl.String, "amount": pl.Int64})),
    "claims": pl.List(
        pl.Struct({"claim": pl.String, "request": pl.String, "class": pl.String, "count": pl.Int64})
    ),
}


@dataclass(frozen=True, eq=False)
class Capacity(Outcome):
    """What `capacity` found. `placements` has a row for each pod of the copies that fit."""

    copies: int  # how many fit
    limit_reached: bool  # the count stopped at the limit, so more might fit
    templates: pl.DataFrame  # what one copy consists of, and what each of its pods requests
    hosts: pl.DataFrame  # for each template and node, the number of its pods there, and their devices
    next: pl.DataFrame  # the pods that one more copy would leave without a node, and why
    jobs: int | None = None  # if a lone job was copied: how many times it fits with all its pods
    next_starts: bool = False  # one more of that job would be placed in part, with its minimum or more


def capacity(
    cluster: Cluster,
    config: Config | None = None,
    *,
    pod: ManifestSources,
    limit: int | None = None,
    exclude_nodes: str | Iterable[str] = (),
    namespace: str = "default",
    strict: bool = False,
    seed: int | None = None,
) -> Capacity:
    """Count the copies of `pod` that fit without preemption, once the backlog has been placed.

    `pod` is a file, an object or a list of them. A copy of a lone pod or workload is one pod; a copy of
    several is all of them, each with its replicas. A gang, a queued job and an operator's job are copied
    whole. The count stops at `limit`, and at a million pods.
    """
    check_arguments(cluster, config)
    if limit is not None and limit < 1:
        raise InputError("limit must be at least 1")
    excluded = select_nodes(cluster.packer.store, exclude_nodes)
    simulator = Simulator(cluster.copy(), config, seed)
    engine = simulator.engine
    simulator.schedule_backlog()
    _leave_out(simulator, excluded)
    copies = Copies(
        simulator.cluster, read_manifests(pod, "pod", namespace, strict, cluster.catalog.features)
    )
    note_pod_security(simulator.store, (template.key[0] for template in copies.templates))
    most = min(limit or MOST_PODS, max(1, MOST_PODS // copies.pods_per_copy))
    # The baseline must know the resources that the copies ask for.
    engine.add_pods(copies.extend_to(1))
    simulator.reset_baseline()

    count = _count_fitting(simulator, copies, most)
    limit_reached = count == most
    # Schedule one copy too many, to learn what stops it, and then the copies that fit.
    start = engine.mark()
    too_many = simulator.schedule(copies.first(0 if limit_reached else count + 1))
    refused = simulator.result(too_many).placements.with_columns(
        nearest=_nearest_misses(simulator, copies, too_many)
    )
    refused = _with_admission(refused.filter(pl.col("node").is_null()), copies, count)
    engine.undo(start)
    result = simulator.result(simulator.schedule(copies.first(count)))
    simulator.close()

    origins = _template_of_each_pod(simulator.catalog, copies, count + 1)
    placed = result.placements.join(origins, on=("namespace", "name"), maintain_order="left")
    refused = refused.join(origins, on=("namespace", "name"), maintain_order="left")
    return Capacity(
        result.summary,
        placed,
        result.utilisation,
        copies=count,
        limit_reached=limit_reached,
        templates=_describe_templates(simulator.catalog, copies),
        hosts=_hosts(placed),
        next=refused.select("template", "namespace", "name", "status", FILTER_MESSAGE, "nearest"),
        jobs=_whole_jobs(copies, count),
        next_starts=_next_starts(copies, too_many, count),
    )


def _whole_jobs(copies: Copies, count: int) -> int | None:
    """Return `Capacity.jobs`, given how many copies fit."""
    source = copies.templates[0].source if len(copies.templates) == 1 else None
    if isinstance(source, Job):
        return count // max(
            min(source.spec.parallelism, source.spec.completions or source.spec.parallelism), 1
        )
    return count if isinstance(source, JobModel) else None


def _next_starts(copies: Copies, too_many: Decisions, count: int) -> bool:
    """Return `Capacity.next_starts`, given the decisions for one copy more than `count`."""
    source = copies.templates[0].source
    if len(copies.templates) > 1 or not isinstance(source, JobModel) or not source.job.minimum:
        return False
    placed = too_many.pods[too_many.status == Status.Scheduled]
    size = copies.pods_per_copy
    return len(placed) > count * size and bool(np.isin(copies.first(count + 1)[-size:], placed).any())


def _with_admission(refused: pl.DataFrame, copies: Copies, count: int) -> pl.DataFrame:
    """Give the pods of the copy after the first `count` their job's message, if its queue refuses that."""
    for job in (own[count] for own in copies.jobs.copies.values() if count < len(own)):
        if job.admission is not Admission.ADMITTED:
            is_own = pl.col("name").is_in([name for each in job.pod_sets for name in each.pods])
            refused = refused.with_columns(
                message=pl.when(is_own).then(pl.lit(job.message)).otherwise("message")
            )
    return refused


def _leave_out(simulator: Simulator, names: list[str]) -> None:
    """Remove some nodes. Their pods go on running, and so keep the devices that other nodes reach too."""
    if not names:
        return
    engine, cluster = simulator.engine, simulator.cluster
    slots, pods = engine.slots_named(names), concat_ids(cluster.placed, cluster.pending)
    engine.pass_claims(pods[np.isin(engine.node_of(pods), slots)])
    engine.remove_nodes(slots)


def _count_fitting(simulator: Simulator, copies: Copies, most: int) -> int:
    """Return a number of copies that are all placed when scheduled together, while one more are not.

    The count stops at `most`. The engine is left as it was, except that it knows the copies' pods.
    """
    engine = simulator.engine
    placed_before_refusal = {}  # by a number of copies that was too many

    def is_too_many(count: int) -> bool:
        engine.add_pods(copies.extend_to(count))
        pods = copies.first(count)
        start = engine.mark()
        decisions = simulator.schedule(pods)
        engine.undo(start)
        refused = np.isin(pods, decisions.pods[decisions.status != Status.Scheduled])
        placed_before_refusal[count] = int(refused.argmax()) // copies.pods_per_copy
        return bool(refused.any())

    # `low` copies fit throughout. After the loop, `high` copies do not.
    low, high = 0, min(most, max(1, _FIRST_PODS // copies.pods_per_copy))
    while not is_too_many(high):
        if high == most:
            return most
        low, high = high, min(most, 2 * high)
    # The answer is nearly always the copies that came before the first refusal, and two tries confirm that.
    likely = placed_before_refusal[high]
    for guess in (likely, likely + 1):
        if low < guess < high:
            if is_too_many(guess):
                high = guess
            else:
                low = guess
    return bisect_count(is_too_many, low, high) - 1


def _nearest_misses(simulator: Simulator, copies: Copies, decisions: Decisions) -> pl.Series:
    """Return what the nearest node lacks, for each template's first refused pod if that asks for devices.

    The scheduler's message names no request. The series has a null for each other pod of the batch.
    """
    has_claims = simulator.catalog.pods.array["claims"][decisions.pods] != NONE
    is_refused = has_claims & (decisions.status == Status.Unschedulable)
    texts = pl.repeat(None, len(decisions.pods), dtype=pl.String, eager=True)
    for template in copies.templates if is_refused.any() else ():
        for position in np.flatnonzero(is_refused & np.isin(decisions.pods, template.rows))[:1].tolist():
            cycle = inspect_pod(simulator.engine, int(decisions.pods[position]))
            for _, nodes, details in group_by_cause(cycle, find_causes(cycle))[:1].rows():
                texts[position] = f"{nodes[0]}: {details[0]}"
    return texts


def _hosts(placed: pl.DataFrame) -> pl.DataFrame:
    """Return `Capacity.hosts`. A device that several pods share is listed once."""
    devices = pl.col("devices").explode().drop_nulls().unique(maintain_order=True)
    return placed.group_by("template", "node").agg(pl.len().alias("pods"), devices).sort("template", "node")


def _template_of_each_pod(catalog: Catalog, copies: Copies, count: int) -> pl.DataFrame:
    """Return the `name`, `namespace` and `template` of each pod of the first `count` copies."""
    frames = []
    for template in copies.templates:
        names = [catalog.pod_names[row] for row in template.rows[: count * template.pods_per_copy]]
        frame = pl.DataFrame({"name": names})
        frames.append(frame.with_columns(namespace=pl.lit(template.key[0]), template=pl.lit(template.name)))
    return pl.concat(frames)


def _describe_templates(catalog: Catalog, copies: Copies) -> pl.DataFrame:
    """Return a row for each template or pod set of a job, with its pods and what the first requests."""
    rows = []
    for template in copies.templates:
        source = template.source
        sizes = list(map(len, source.pods)) if isinstance(source, JobModel) else [template.pods_per_copy]
        for first, size in zip(itertools.accumulate(sizes, initial=0), sizes, strict=False):
            if size:
                pod = catalog.pods.array[template.rows[first]]
                amounts = catalog.requests_of(pod["requests"]).items()
                requests = [{"resource": name, "amount": amount} for name, amount in amounts if amount]
                rows.append((template.name, size, requests, list(_device_requests(catalog, pod["claims"]))))
    return pl.DataFrame(rows, _TEMPLATE_SCHEMA, orient="row")


def _device_requests(catalog: Catalog, claims: int) -> Iterator[dict[str, object]]:
    """Yield each request of a row of `Tables.pod_claims`, or each of its alternatives. All has no count."""
    if claims == NONE:
        return
    tables, texts = catalog.devices, catalog.texts.values
    for entry in catalog.claim_entries.array[span_rows(catalog.pod_claims.array["entries"][claims])]:
        requests = tables.requests.array[span_rows(tables.specs.array["requests"][entry["spec"]])]
        # An extended resource is among the pod's own requests.
        for each in tables.alternatives.array[
            expand(requests["alternatives"][requests["resource"] == NONE])[1]
        ]:
            yield {
                "claim": texts[entry["name"]],
                "request": texts[each["name"]],
                "class": tables.matchers[each["matcher"]].class_name,
                "count": None if each["count"] == ALL else int(each["count"]),
            }
