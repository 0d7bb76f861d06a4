"""How many more copies of something fit."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.config.profile import Config
from vsched.controlplane.workloads import MOST_PODS
from vsched.engine.arguments import check_arguments
from vsched.engine.batch import Status
from vsched.errors import InputError
from vsched.whatif.bisection import least
from vsched.whatif.capacity.copies import Copies
from vsched.whatif.manifests import ManifestSources, read_manifests
from vsched.whatif.outcome import FILTER_MESSAGE, Outcome
from vsched.whatif.selection import select_nodes
from vsched.whatif.simulator import Stage

_FIRST_PODS = 256


@dataclass(frozen=True, eq=False)
class Capacity(Outcome):
    """`placements` has a row for each pod of the copies that fit."""

    copies: int
    limit_reached: bool
    templates: pl.DataFrame  # what one copy consists of, and what each of its pods requests
    hosts: pl.DataFrame  # for each template and node, its pods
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
    excluded, own = select_nodes(cluster.packer.store, exclude_nodes), cluster.copy()
    stage = Stage(own, config, seed)
    stage.settle()
    stage.engine.remove_nodes(stage.engine.slots_named(excluded))
    copies = Copies(own, read_manifests(pod, "pod", namespace, strict))
    most = min(limit or MOST_PODS, max(1, MOST_PODS // copies.size))
    stage.engine.add_pods(copies.extend(1))
    stage.begin()
    count, start = _count(stage, copies, most), stage.engine.mark()
    beyond = stage.result(stage.decide(copies.first(0 if count == most else count + 1))).placements
    stage.engine.undo(start)
    result = stage.result(stage.decide(copies.first(count)))
    stage.close()
    owners = _owners(stage, copies, count + 1)
    placed = result.placements.join(owners, on=("namespace", "name"), maintain_order="left")
    refused = beyond.filter(pl.col("node").is_null()).join(
        owners, on=("namespace", "name"), maintain_order="left"
    )
    return Capacity(
        result.summary,
        placed,
        result.utilisation,
        copies=count,
        limit_reached=count == most,
        templates=_templates(stage, copies),
        hosts=placed.group_by("template", "node").len("pods").sort("template", "node"),
        next=refused.select("template", "namespace", "name", "status", FILTER_MESSAGE),
    )


def _count(stage: Stage, copies: Copies, most: int) -> int:
    """So many copies are all placed when they are scheduled together, and one more are not."""
    engine, whole = stage.engine, {}

    def fails(count: int) -> bool:
        engine.add_pods(copies.extend(count))
        start, pods = engine.mark(), copies.first(count)
        made = stage.decide(pods)
        engine.undo(start)
        refused = np.isin(pods, made.pods[made.status != Status.Scheduled])
        whole[count] = int(refused.argmax()) // copies.size
        return bool(refused.any())

    low, high = 0, min(most, max(1, _FIRST_PODS // copies.size))
    while not fails(high):
        if high == most:
            return most
        low, high = high, min(most, 2 * high)
    # Nearly always the answer is the copies that came before the first refusal.
    for guess in (whole[high], whole[high] + 1):
        if low < guess < high:
            low, high = (low, guess) if fails(guess) else (guess, high)
    return least(fails, low, high) - 1


def _owners(stage: Stage, copies: Copies, count: int) -> pl.DataFrame:
    names, parts = stage.catalog.pod_names, []
    for each in copies.templates:
        own = pl.DataFrame({"name": [names[row] for row in each.rows[: count * each.count]]})
        parts.append(own.with_columns(namespace=pl.lit(each.key[0]), template=pl.lit(each.name)))
    return pl.concat(parts)


def _templates(stage: Stage, copies: Copies) -> pl.DataFrame:
    catalog, requests = stage.catalog, pl.List(pl.Struct({"resource": pl.String, "amount": pl.Int64}))
    rows = [
        (
            each.name,
            each.count,
            [
                {"resource": resource, "amount": amount}
                for resource, amount in catalog.requests_of(
                    catalog.pods.array["requests"][each.rows[0]]
                ).items()
                if amount
            ],
        )
        for each in copies.templates
    ]
    return pl.DataFrame(rows, {"template": pl.String, "pods": pl.Int64, "requests": requests}, orient="row")
