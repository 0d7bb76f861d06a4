"""Finds single changes that would place a job: to its size, its minimum, its topology or the cluster."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vsched.explanation.jobs.new_nodes import NewNodes, model_nodes
from vsched.explanation.jobs.trials import Fit, JobTrials
from vsched.objects.jobs import TopologyRequest
from vsched.objects.node import Node
from vsched.objects.queues import Topology
from vsched.objects.store import Store

_MOST_NEW_NODES = 5000
# A label that no Topology lists is taken for a place if its key has one of these words.
_PLACE = re.compile(r"topology|rack|\brow|block|spine|leaf|zone|region|datacenter|room", re.IGNORECASE)


@dataclass(frozen=True)
class JobChange:
    """A change that was tried, and how many of the job's pods are on nodes with it."""

    description: str
    placed: int | None  # None for a change that gets it quota
    victims: tuple[str, ...] = ()  # the pods that it would preempt


def find(trials: JobTrials, best: Fit) -> list[JobChange]:
    """Return the changes that help a job of which only the `best` fits. Those that place it all are first."""
    found = [*_other_topologies(trials), *_more_nodes(trials, best), *_smaller(trials, best)]
    return [JobChange(text, len(trials.on_nodes) + len(fit.pods), fit.victims) for text, fit in found]


def _smaller(trials: JobTrials, best: Fit) -> Iterator[tuple[str, Fit]]:
    """Yield a lower minimum and a lower count, with which the pods that fit would run."""
    job = trials.job
    counts = Counter(trials.pod_sets_of(np.concatenate([trials.on_nodes, best.pods])).tolist())
    total = counts.total()
    # Kueue admits all of a job's pods or none, so there the minimum is no field of the job.
    is_whole = bool(job.queue and job.has_local_queue) or (
        not job.is_native and job.minimum == job.size and any(each.topology for each in job.pod_sets)
    )
    if len(best.pods) and not is_whole and not len(trials.run().pods):
        lowered = [
            f"that of {each.name} to {counts[at]:,}"
            for at, each in enumerate(job.pod_sets)
            if counts[at] < each.minimum
        ]
        minimum = min(total, (job.minimum or 0) - job.succeeded)
        fit = trials.run(minimum=minimum, by_pod_set=not lowered)
        if len(fit.pods):
            resources = ["drop its minResources"] if job.min_resources else []
            yield ", and ".join([f"make its minimum {minimum + job.succeeded:,}", *lowered, *resources]), fit
    # A job cannot do without one of its pod sets.
    if all(counts[at] for at, each in enumerate(job.pod_sets) if each.count):
        fit = trials.run(np.sort(best.pods), minimum=total, by_pod_set=False)
        sizes = [
            f"{counts[at]:,} {each.name + ' ' if len(job.pod_sets) > 1 else ''}pod{'s' * (counts[at] != 1)}"
            for at, each in enumerate(job.pod_sets)
            if counts[at] < each.count
        ]
        if sizes and len(fit.pods) == len(best.pods):
            needs = ", with a minimum to match" if not is_whole and (job.minimum or 0) > total else ""
            yield f"run it with {' and '.join(sizes)}{needs}", fit


def _other_topologies(trials: JobTrials) -> Iterator[tuple[str, Fit]]:
    """Yield, for each required key, the narrowest wider one that places the job, and preferring it."""
    by_key = defaultdict(list)
    for at, each in enumerate(trials.job.pod_sets):
        if each.topology and each.topology.required:
            by_key[each.topology.keys[0]].append(at)
    for key, sets in by_key.items():
        for wider in _wider_keys(trials.cluster.packer.store, key):
            fit = trials.run(topologies=dict.fromkeys(sets, TopologyRequest((wider,), True)))
            if len(fit.pods) == len(trials.unplaced):
                yield f"require one {wider}, in place of one {key}", fit
                break
        fit = trials.run(topologies=dict.fromkeys(sets, TopologyRequest((key,), False)))
        if len(fit.pods) == len(trials.unplaced):
            # Kubernetes' own constraints cannot be preferences.
            yield f"do without one {key}" if trials.job.is_native else f"only prefer one {key}", fit


def _wider_keys(store: Store, key: str) -> list[str]:
    """Return the labels of places that each hold whole domains of a key, the narrowest first."""
    nodes = [labels for node in store[Node].values() if key in (labels := node.metadata.labels or {})]
    levels = {level.node_label for each in store[Topology].values() for level in each.spec.levels or ()}
    domains = len({labels[key] for labels in nodes})
    sizes = {}
    for other in sorted({name for labels in nodes for name in labels}):
        if other in levels or _PLACE.search(other):
            pairs = {(labels[key], labels.get(other)) for labels in nodes}
            if len(pairs) == domains > len(values := {value for _, value in pairs}):
                sizes[other] = len(values)
    return sorted(sizes, key=lambda other: -sizes[other])


def _more_nodes(trials: JobTrials, best: Fit) -> Iterator[tuple[str, Fit]]:
    """Yield the fewest more nodes that place the job, like the first node whose copies do."""
    most = min(len(trials.unplaced), _MOST_NEW_NODES)
    for name in model_nodes(trials, best):
        nodes = NewNodes(trials, name)

        def is_enough(count: int, nodes: NewNodes = nodes) -> bool:
            return len(nodes.run(count).pods) == len(trials.unplaced)

        if is_enough(most):
            count = 1 + bisect_left(range(1, most), True, key=is_enough)
            yield f"add {count:,} node{'s' * (count != 1)} like {name}{nodes.place}", nodes.run(count)
            return
