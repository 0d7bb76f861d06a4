"""Says what a scale-up has changed in its cluster, for the cluster that results."""

from msgspec.structs import replace

from vsched.cluster.cluster import Cluster
from vsched.cluster.saving.changes import Changes
from vsched.config.profile import Config
from vsched.controlplane.templates import daemon_pods
from vsched.engine.batch import Status
from vsched.engine.changes import FinalState, changes_of
from vsched.objects.node import HOSTNAME, Node
from vsched.objects.pod import Pod, PodStatus
from vsched.objects.storage import CSINode, CSIStorageCapacity
from vsched.whatif.simulator import concat_ids
from vsched.whatif.size.devices import slices_for
from vsched.whatif.size.node_types import NodeType
from vsched.whatif.size.scale_up import Counts, ScaleUp


def changes_with_nodes(
    start: Cluster, config: Config | None, seed: int | None, node_type: NodeType, counts: Counts
) -> Changes:
    """Schedule the backlog with some new nodes, and return the changes. The search may have run elsewhere."""
    cluster = start.copy()
    scale_up = ScaleUp(cluster, node_type, config, seed)
    result = scale_up.simulate(counts)
    state, store = FinalState(result.simulator.engine), cluster.packer.store
    changes = changes_of(start, state, result.daemons, result.backlog)
    refused = set(result.daemons.pods[result.daemons.status == Status.Rejected].tolist())
    for node in result.nodes:
        key = "", node.name
        manifest = changes.objects[Node, key] = scale_up.manifest_of(node)
        manifest["metadata"].pop("uid", None)  # which is its model's
        if key in store[CSINode]:
            changes.objects[CSINode, key] = store[CSINode][key]
        for pod in node.daemon_pods:
            if pod not in refused:
                changes.created[state.key(pod)] = cluster.catalog.pod_objects[pod]
        for pod in (*node.copied_pods, *node.claiming_pods):
            changes.created[state.key(pod)] = _copy(cluster.catalog.pod_objects[pod], node.name)
    changes.hosts |= state.placing(
        concat_ids([pod for node in result.nodes for pod in node.copied_pods])
    ).hosts
    names = [node.name for node in result.nodes]
    changes.objects |= {(type(each), key): each for key, each in slices_for(names, node_type.slices).items()}
    hostnames = {None, *names}
    for key, capacity in store[CSIStorageCapacity].items():
        labels = (capacity.node_topology and capacity.node_topology.match_labels) or {}
        if names and key not in start.packer.store[CSIStorageCapacity] and labels.get(HOSTNAME) in hostnames:
            changes.objects[CSIStorageCapacity, key] = capacity
    return changes


def _copy(model: Pod, node: str) -> Pod:
    """Return a running pod as a new node gets it: without its identity and its volumes."""
    owner = model.metadata.controller
    (pod,) = daemon_pods(model, [node]) if owner and owner.kind == "DaemonSet" else (model,)
    # The claims that were made for the model stand in for templates that the input lacks.
    status = PodStatus(resource_claim_statuses=model.status.resource_claim_statuses) if model.status else None
    spec = replace(pod.spec, node_name=None, volumes=None)
    return replace(pod, metadata=replace(pod.metadata, uid=None), spec=spec, status=status)
