"""Keeps what each node would have free without its pods below one priority.

With that, a preemptor that fits no node even so costs a few vector passes, and not a dry run on every node.
Whether a dry run fails for lack of room, and for which resources, depends only on which of the pod's requests
exceed these amounts. So nodes that agree in that are a class, and one dry run answers for all of them.
"""

from vsched_kernels import resources
from vsched_kernels.columns.tables import DENSE_RESOURCES, LARGEST, NONE
from vsched_kernels.compiler import kernel, outline
from vsched_kernels.framework import reasons
from vsched_kernels.nodesets import bitsets, classes, scratch
from vsched_kernels.preemption import victims
from vsched_kernels.state import NodeSet, State, changed_nodes


@kernel
def keep_for(s: State, priority: int) -> None:
    """Choose the one priority that the amounts are kept for. They are worked out when next needed."""
    freeable = s.freeable
    if not freeable.enabled or freeable.priority != priority:
        freeable.enabled = True
        freeable.priority = priority
        freeable.generation = NONE


@outline
def remove_hopeless(s: State, nodes: NodeSet) -> None:
    """Take out of a set, and count, the nodes that would lack room even without their lower-priority pods.

    Do nothing if the amounts are kept for another priority, or if the pod requests a scalar resource.
    """
    freeable = s.freeable
    requests = s.tables.requests[s.cycle.requests]
    if not freeable.enabled or freeable.priority != s.cycle.priority or requests.scalars:
        return
    _catch_up(s)
    classes.reset(s)
    for resource in range(DENSE_RESOURCES):
        wanted = resources.dense_request(requests, resource)
        if wanted:
            classes.depend_on(s, scratch.nodes_below(s, freeable.free[resource], wanted))
    classes.partition(s, nodes)
    latest = s.preemption.latest[0]
    for node_class in range(s.classes.set_count):
        victims.dry_run(s, s.classes.representative[node_class], True, latest)
        if latest.status:
            members = classes.members(s, node_class)
            reasons.count(s, latest.status, bitsets.count(s, members))
            bitsets.subtract(s, nodes, members)


@kernel
def _catch_up(s: State) -> None:
    """Bring the amounts up to date, for just the changed nodes if those are known."""
    since = s.freeable.generation
    if since != NONE and changed_nodes.can_catch_up(s, since, LARGEST):
        for generation in range(since, s.changed_nodes.generation):
            node = changed_nodes.at(s, generation)
            if node != NONE:
                _measure(s, node)
    else:
        for node in range(s.nodes.end):
            _measure(s, node)
    s.freeable.generation = s.changed_nodes.generation


@outline
def _measure(s: State, node: int) -> None:
    """Work out what one node would have free without its pods below the priority."""
    free = s.freeable.free
    for resource in range(DENSE_RESOURCES):
        free[resource, node] = s.resources.free[resource, node]
    pod = s.nodes.first_pod[node]
    while pod != NONE:
        if s.placements[pod].priority < s.freeable.priority:
            resources.take_dense(free, node, resources.requests_of(s, pod), -1)
        pod = s.placements[pod].next
