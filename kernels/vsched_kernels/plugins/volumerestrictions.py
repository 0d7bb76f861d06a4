"""VolumeRestrictions: inline disks that pods on one node cannot share, and ReadWriteOncePod claims."""

from vsched_kernels.columns.tables import EACH_NODE, NONE, rows
from vsched_kernels.compiler import Column, Id, Record, Struct, kernel
from vsched_kernels.nodesets import classes, scratch
from vsched_kernels.plugins.helper.pod_volumes import disks, mounts
from vsched_kernels.plugins.registry import plugin_state
from vsched_kernels.podcounts import by_domain, pod_selectors
from vsched_kernels.state import NodeSet, State, nominee_traits
from vsched_kernels.state.filter_status import FilterStatus

# The reasons.
DISK_CONFLICT, CLAIM_IN_USE = 1, 2


class DiskRivals(Record):
    """The pods that the cycle's pod cannot share a node with, because of one inline disk."""

    pod_selector: Id  # the disk's writers if the pod only reads it, and otherwise all its users
    counts: Id  # those pods by node: see `by_domain`
    dry_run_delta: int  # how many of them a dry run has added to its node


class VolumeRestrictionsState(Struct):
    """The disks and the ReadWriteOncePod claims of the cycle's pod."""

    rivals: Column[DiskRivals]  # for each disk
    disk_count: int
    exclusive_claims: Column[Id]  # rows of `Storage.claims`
    exclusive_count: int
    claims_in_use: int  # how many of those claims a placed pod mounts
    dry_run_delta: int  # how many mounts of them a dry run has added


state = plugin_state(__name__, VolumeRestrictionsState)


@kernel
def pre_filter(s: State) -> int:
    """Reject a pod with a claim that does not exist."""
    volumes = s.tables.pods[s.cycle.pod].volumes
    return NONE if volumes == NONE else s.tables.pod_volumes[volumes].restrictions_rejection


@kernel
def prepare_filter(s: State) -> bool:
    """Count the rivals for each of the pod's disks, and its ReadWriteOncePod claims that are in use."""
    if s.tables.pods[s.cycle.pod].volumes == NONE:
        return False
    own = state(s)
    own.disk_count = own.exclusive_count = own.claims_in_use = own.dry_run_delta = 0
    for row in rows(disks(s, s.cycle.pod)):
        disk = s.tables.disks[row]
        rivals = own.rivals[own.disk_count]
        rivals.pod_selector = disk.writers if disk.read_only else disk.users
        rivals.counts = by_domain.count_all(s, rivals.pod_selector, EACH_NODE)
        rivals.dry_run_delta = 0
        own.disk_count += 1
    for row in rows(mounts(s, s.cycle.pod)):
        mount = s.tables.mounts[row]
        if mount.claim != NONE and not mount.ephemeral and s.storage.claims[mount.claim].exclusive:
            own.exclusive_claims[own.exclusive_count] = mount.claim
            own.exclusive_count += 1
            # As upstream, a claim in use counts once, though each user that a dry run removes takes one off.
            own.claims_in_use += pod_selectors.placed_count(s, s.storage.claims[mount.claim].users) > 0
    return own.disk_count > 0 or own.claims_in_use > 0


@kernel
def filter_node(s: State, node: int) -> FilterStatus:
    """Refuse a node with a rival for one of the disks, and every node while an exclusive claim is in use."""
    own = state(s)
    for rivals in own.rivals[: own.disk_count]:
        if by_domain.at_node(s, rivals.counts, node) + rivals.dry_run_delta > 0:
            return DISK_CONFLICT
    return CLAIM_IN_USE if own.claims_in_use + own.dry_run_delta > 0 else 0


@kernel
def declare_filter_inputs(s: State) -> None:
    """Declare the nodes that hold a rival for any disk."""
    own = state(s)
    occupied = scratch.empty(s)
    for rivals in own.rivals[: own.disk_count]:
        by_domain.add_occupied(s, rivals.counts, occupied)
    classes.depend_on(s, occupied)


@kernel
def placement_changes_answer(s: State) -> bool:
    """Return whether the pod has volumes."""
    return s.tables.pods[s.cycle.pod].volumes != NONE


@kernel
def dry_run_pod(s: State, pod: int, node: int, sign: int) -> None:
    """Count the other pod in or out, for each disk that it is a rival for and each claim that it shares."""
    own = state(s)
    for row in rows(disks(s, pod)):
        disk = s.tables.disks[row]
        for rivals in own.rivals[: own.disk_count]:
            writes = rivals.pod_selector == disk.writers and not disk.read_only
            if writes or rivals.pod_selector == disk.users:
                rivals.dry_run_delta += sign
    for row in rows(mounts(s, pod)):
        for claim in own.exclusive_claims[: own.exclusive_count]:
            if claim == s.tables.mounts[row].claim:
                own.dry_run_delta += sign


@kernel
def end_dry_run(s: State) -> None:
    """Go back to the real counts."""
    own = state(s)
    own.dry_run_delta = 0
    for rivals in own.rivals[: own.disk_count]:
        rivals.dry_run_delta = 0


@kernel
def mark_preemption_sensitive(s: State, nodes: NodeSet) -> int:
    """Mark the nodes that hold a rival, or a user of an exclusive claim, that the pod might evict."""
    own = state(s)
    for rivals in own.rivals[: own.disk_count]:
        pod_selectors.add_hosts_of_victims(s, rivals.pod_selector, nodes)
    for claim in own.exclusive_claims[: own.exclusive_count]:
        pod_selectors.add_hosts_of_victims(s, s.storage.claims[claim].users, nodes)
    return NONE


@kernel
def nominee_traits_of_interest(s: State) -> int:
    """Return the trait of nominees with volumes."""
    return nominee_traits.HAS_VOLUMES


@kernel
def count_pod(s: State, pod: int, node: int, sign: int) -> None:
    """Log the pod among the users of its disks and claims. The other volume plugins read those logs too."""
    for row in rows(disks(s, pod)):
        disk = s.tables.disks[row]
        pod_selectors.log_pod(s, disk.users, pod, node, sign)
        if not disk.read_only:
            pod_selectors.log_pod(s, disk.writers, pod, node, sign)
    for row in rows(mounts(s, pod)):
        claim = s.tables.mounts[row].claim
        if claim != NONE:
            pod_selectors.log_pod(s, s.storage.claims[claim].users, pod, node, sign)


@kernel
def register_events(s: State) -> None:
    """Wait for no placement: only a pod that leaves can free a disk or a claim."""
