"""Says what a simulation has changed in its cluster, for the cluster that results."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from vsched.cluster.cluster import Cluster
from vsched.cluster.saving.changes import Changes
from vsched.cluster.saving.resulting import ResultingCluster
from vsched.controlplane.eviction import Readiness
from vsched.engine.batch import Status
from vsched.engine.changes import FinalState
from vsched.objects.node import Node, NodeCondition, NodeStatus
from vsched.objects.owners import ReplicaSet
from vsched.whatif.drain.pods import PodRecords
from vsched.whatif.drain.replacements import PackedReplacements
from vsched.whatif.drain.rescheduling import Rescheduling
from vsched.whatif.drain.simulation import DrainSimulation
from vsched.whatif.simulator import concat_ids
from vsched_kernels.columns.tables import NONE


def resulting_cluster(
    start: Cluster, simulation: DrainSimulation, last: Rescheduling, names: list[str], removed: bool = False
) -> ResultingCluster:
    """Return the cluster as the simulation's engine has it now. `last` is its latest rescheduling.

    The nodes with these names are disrupted, or with `removed` are gone.
    """
    state = FinalState(simulation.simulator.engine)
    changes: Callable[[], Changes] = partial(_changes, start, simulation, last, state, names, removed)
    return ResultingCluster(start, changes)


def _changes(
    start: Cluster,
    simulation: DrainSimulation,
    last: Rescheduling,
    state: FinalState,
    names: list[str],
    removed: bool,
) -> Changes:
    evicted = simulation.evicted | last.evicted_from.keys()
    withheld = simulation.settled.withheld | last.withheld
    waiting = {*simulation.settled.unplaced, *last.unplaced, *withheld}
    new_pods = simulation.replacements.new_pods
    replaced = [
        pod
        for pod in sorted(evicted)
        if (state.slots[pod] != NONE or pod in waiting) and not new_pods[pod].refuses_template
    ]
    changes = state.placing(concat_ids(start.pending, replaced))
    had_node = concat_ids(start.placed, start.pending[simulation.hosts[start.pending] != NONE])
    changes.gone = set(map(state.key, {*evicted, *had_node[state.slots[had_node] == NONE].tolist()}))
    changes.withheld = {state.key(pod) for pod, why in withheld.items() if why.status is Status.Gated}
    changes.terminating = {
        state.key(pod): simulation.simulator.engine.node_name(state.slots[remains])
        for pod, remains in simulation.remains.items()
        if state.slots[remains] != NONE
    }
    for pod in replaced:
        add_replacement(simulation.replacements, simulation.records, state, pod, changes)
    changes.job_failures = {
        job: [(state.key(pod), action) for pod, action in failures]
        for job, failures in last.job_failures.items()
    }
    for key, pod_object in changes.created.items():
        owner = pod_object.metadata.controller
        if (
            owner
            and owner.kind == "ReplicaSet"
            and not start.packer.store.get(ReplicaSet, owner.name, key[0])
        ):
            owner_key = key[0], owner.name or ""
            changes.objects[ReplicaSet, owner_key] = simulation.simulator.store[ReplicaSet][owner_key]
    if removed:
        changes.removed_nodes = set(names)
        # These were placed on the nodes with the backlog, and stayed.
        for key in [key for key, node in changes.hosts.items() if node in changes.removed_nodes]:
            del changes.hosts[key]
            changes.gone.add(key)
    else:
        changes.objects |= {(Node, ("", name)): _disrupted(simulation, name) for name in names}
    return changes


def add_replacement(
    replacements: PackedReplacements, records: PodRecords, state: FinalState, pod: int, changes: Changes
) -> None:
    """Add the replacement of an evicted pod to some changes."""
    objects, new, key = state.catalog.pod_objects, replacements.new_pods[pod], state.key(pod)
    own = objects[pod].spec
    if new.from_template:
        changes.created[key] = objects[new.model]
    elif new.model == NONE:
        changes.replaced[key] = own
    else:
        spec = objects[new.model].spec
        changes.replaced[key] = replace(spec, containers=own.containers) if new.keeps_amounts else spec
    if records.traits[pod].readiness is Readiness.NOT_READY:
        changes.unready.add(key)


def _disrupted(simulation: DrainSimulation, name: str) -> Node:
    """Return a node with its taints and its cordon, and if it is lost with the condition that says so."""
    node = simulation.disruption.applied_to(simulation.simulator.store[Node]["", name])
    if simulation.disruption.kind != "lose":
        return node
    status = node.status or NodeStatus()
    others = (each for each in status.conditions or () if each.type != "Ready")
    return replace(node, status=replace(status, conditions=(*others, NodeCondition("Ready", "Unknown"))))
