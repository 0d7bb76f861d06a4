"""Skips the filters for a pod when an identical pod has just failed.

If replica 1 of 500 fits nowhere, the other 499 fail without a scan. Filters read nothing of a pod but its
signature, so they would answer the same for as long as the cluster gets no better for it. The saved failure
therefore expires when room is freed, or, if some placement could help the pod, when any pod is placed.
"""

from vsched_kernels import plugins, queue
from vsched_kernels.columns import lru
from vsched_kernels.columns.tables import NONE, rows
from vsched_kernels.compiler import inline, outline
from vsched_kernels.scheduler import signature
from vsched_kernels.state import State


@inline
def _moves_sampling_start(s: State) -> bool:
    """Return whether even a failed attempt moves sampling's start, as it does if the pod names its nodes."""
    return s.sampling.enabled != 0 and s.tables.shapes[s.cycle.shape].node_names != 0


@outline
def _register_events(s: State) -> None:
    """Have each filter tell the queue which placements could help the cycle's pod."""
    s.queue.awaits_placement = False
    for row in rows(s.profiles.profiles[s.cycle.profile].filters):
        plugins.register_events(s.profiles.enabled[row].plugin, s)
    if s.placements[s.cycle.pod].nominated != NONE or _moves_sampling_start(s):
        queue.retry_every_round(s)


@inline
def lookup(s: State) -> int:
    """Return the cache's slot for the signature of the cycle's pod, or NONE if its failure is its own.

    That is so for a pod with volumes or a nomination, and for one that Python is asked about.
    """
    pod = s.tables.pods[s.cycle.pod]
    if s.plain or pod.volumes != NONE or s.placements[s.cycle.pod].nominated != NONE:
        return NONE
    if s.profiles.profiles[s.cycle.profile].callbacks or _moves_sampling_start(s):
        return NONE
    a, b, c, d = signature.with_compiled(s, s.cycle.pod)
    return lru.lookup(s.failure_cache.lru, (a, b, c, d | s.cycle.confinement << 32), s.cycle.number)


@inline
def forget_all(s: State) -> None:
    """Empty the cache."""
    s.cycle.number += 1
    s.failure_cache.lru.valid_from = s.cycle.number


@outline
def save(s: State) -> None:
    """Register the events that the cycle's pod waits for, and save its failure for identical pods."""
    _register_events(s)
    slot = lookup(s)
    if slot != NONE:
        failure = s.failure_cache.failures[slot]
        failure.attempt = s.queue.attempts
        failure.generation = s.changed_nodes.generation
        failure.awaits_placement = s.queue.awaits_placement != 0
        s.failure_cache.saved += 1


@outline
def is_known_to_fail(s: State) -> bool:
    """Return whether an identical pod has failed since the last change that could help.

    If so, the cycle's pod is registered for the same events, and needs no cycle.
    """
    slot = lookup(s)
    if slot == NONE:
        return False
    failure = s.failure_cache.failures[slot]
    if not s.failure_cache.lru.hit:
        failure.attempt = NONE
    if failure.attempt <= s.queue.freed_attempt:
        return False
    if failure.awaits_placement and failure.generation != s.changed_nodes.generation:
        return False
    _register_events(s)
    return True
