"""`vsched.capacity`: counts how many more copies of some pods fit."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.cluster.missing_kinds import note_pod_security
from vsched.columns.catalog import Catalog
from vsched.config.profile import Config
from vsched.controlplane.workloads import MOST_PODS
from vsched.engine.arguments import check_arguments
from vsched.engine.batch import Status
from vsched.errors import InputError
from vsched.whatif.bisection import bisect_count
from vsched.whatif.capacity.copies import Copies
from vsched.whatif.manifests import ManifestSources, read_manifests
from vsched.whatif.outcome import FILTER_MESSAGE, Outcome
from vsched.whatif.selection import select_nodes
from vsched.whatif.simulator import Simulator

_FIRST_PODS = 256  # the search starts with about so many pods, and doubles them

_TEMPLATE_SCHEMA = {
    "template": pl.String(),
    "pods": pl.Int64(),
    "requests": pl.List(pl.Struct({"resource": pl.String, "amount": pl.Int64})),
}


@dataclass(frozen=True, eq=False)
class Capacity(Outcome):
    """What `capacity` found. `placements` has a row for each pod of the copies that fit."""

    copies: int  # how many fit
    limit_reached: bool  # the count stopped at the limit, so more might fit
    templates: pl.DataFrame  # what one copy consists of, and what each of its pods requests
    hosts: pl.DataFrame  # for each template and node, the number of its pods there
    next: pl.DataFrame  # the pods that one more copy would leave without a node, and why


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
    several is all of them, each with its replicas. The count stops at `limit`, and at a million pods.
    """
    check_arguments(cluster, config)
    if limit is not None and limit < 1:
        raise InputError("limit must be at least 1")
    excluded = select_nodes(cluster.packer.store, exclude_nodes)
    simulator = Simulator(cluster.copy(), config, seed)
    engine = simulator.engine
    simulator.schedule_backlog()
    engine.remove_nodes(engine.slots_named(excluded))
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
    too_many = simulator.result(simulator.schedule(copies.first(0 if limit_reached else count + 1)))
    refused = too_many.placements.filter(pl.col("node").is_null())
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
        hosts=placed.group_by("template", "node").len("pods").sort("template", "node"),
        next=refused.select("template", "namespace", "name", "status", FILTER_MESSAGE),
    )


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


def _template_of_each_pod(catalog: Catalog, copies: Copies, count: int) -> pl.DataFrame:
    """Return the `name`, `namespace` and `template` of each pod of the first `count` copies."""
    frames = []
    for template in copies.templates:
        names = [catalog.pod_names[row] for row in template.rows[: count * template.pods_per_copy]]
        frame = pl.DataFrame({"name": names})
        frames.append(frame.with_columns(namespace=pl.lit(template.key[0]), template=pl.lit(template.name)))
    return pl.concat(frames)


def _describe_templates(catalog: Catalog, copies: Copies) -> pl.DataFrame:
    """Return a row for each template, with its pods in one copy and what the first of them requests."""
    rows = []
    for template in copies.templates:
        amounts = catalog.requests_of(catalog.pods.array["requests"][template.rows[0]])
        requests = [
            {"resource": resource, "amount": amount} for resource, amount in amounts.items() if amount
        ]
        rows.append((template.name, template.pods_per_copy, requests))
    return pl.DataFrame(rows, _TEMPLATE_SCHEMA, orient="row")
