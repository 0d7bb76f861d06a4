"""VolumeRestrictions: inline disks that pods on a node cannot share, and ReadWriteOncePod claims."""

from vsched_kernels.columns.tables import EACH_NODE, NONE, rows
from vsched_kernels.compiler import kernel
from vsched_kernels.plugins.helper import terms as probes
from vsched_kernels.plugins.helper.pod_volumes import disks, mounts
from vsched_kernels.podcounts import by_domain as tallies
from vsched_kernels.podcounts import pod_selectors as counters
from vsched_kernels.state import State

DISK_CONFLICT, CLAIM_IN_USE = 1, 2


@kernel
def prefilter(s: State) -> int:
    volumes = s.tables.pods[s.cycle.pod].volumes
    return NONE if volumes == NONE else s.tables.pod_volumes[volumes].restrictions_rejection


@kernel
def prepare_filter(s: State) -> bool:
    if s.tables.pods[s.cycle.pod].volumes == NONE:
        return False
    probes.reset(s.disks)
    for row in rows(disks(s, s.cycle.pod)):
        disk = s.tables.disks[row]
        rivals = disk.writers if disk.read_only else disk.users
        probes.add_tally(s.disks, row, rivals, tallies.of_all_pods(s, rivals, EACH_NODE))
    exclusive = s.exclusive_claims
    probes.reset(exclusive)
    # As upstream: each claim in use counts once, and each user that leaves takes one off.
    exclusive.flag = 0
    for row in rows(mounts(s, s.cycle.pod)):
        mount = s.tables.mounts[row]
        if mount.claim != NONE and not mount.ephemeral and s.volumes.claims[mount.claim].exclusive:
            users = s.volumes.claims[mount.claim].users
            probes.add_tally(exclusive, mount.claim, users, NONE)
            exclusive.flag += counters.population(s, users) > 0
    return s.disks.count > 0 or exclusive.flag > 0


@kernel
def filter_node(s: State, node: int) -> int:
    for probe in s.disks.probes[: s.disks.count]:
        if tallies.count(s, probe.tally, node) + probe.supposed > 0:
            return DISK_CONFLICT
    return CLAIM_IN_USE if s.exclusive_claims.flag + s.exclusive_claims.supposed > 0 else 0


@kernel
def declare_filter(s: State) -> None:
    for i in range(s.disks.count):
        tallies.depend_on(s, s.disks.probes[i].tally)


@kernel
def reacts(s: State) -> bool:
    return s.tables.pods[s.cycle.pod].volumes != NONE


@kernel
def suppose(s: State, pod: int, node: int, sign: int) -> None:
    for row in rows(disks(s, pod)):
        disk = s.tables.disks[row]
        for probe in s.disks.probes[: s.disks.count]:
            if probe.counter == disk.users or (probe.counter == disk.writers and not disk.read_only):
                probe.supposed += sign
    for row in rows(mounts(s, pod)):
        for probe in s.exclusive_claims.probes[: s.exclusive_claims.count]:
            if probe.rule == s.tables.mounts[row].claim:
                s.exclusive_claims.supposed += sign


@kernel
def forget(s: State) -> None:
    probes.forget(s.disks)
    probes.forget(s.exclusive_claims)


@kernel
def involve(s: State, plane: int) -> None:
    probes.involve(s, s.disks, plane)
    probes.involve(s, s.exclusive_claims, plane)


@kernel
def count_pod(s: State, pod: int, node: int, sign: int) -> None:
    for row in rows(disks(s, pod)):
        disk = s.tables.disks[row]
        counters.record(s, disk.users, pod, node, sign)
        if not disk.read_only:
            counters.record(s, disk.writers, pod, node, sign)
    for row in rows(mounts(s, pod)):
        if s.tables.mounts[row].claim != NONE:
            counters.record(s, s.volumes.claims[s.tables.mounts[row].claim].users, pod, node, sign)
