"""Works out what room the jobs of a class need, and whether they could start on the empty cluster."""

from vsched_kernels import plugins, queue
from vsched_kernels.bounds import request_cache
from vsched_kernels.columns.tables import NONE, first_row, rows, size
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.framework import filtering
from vsched_kernels.nodesets import bitsets
from vsched_kernels.plugins.registry import RESOURCE_FILTER
from vsched_kernels.podcounts import domains, pod_selectors
from vsched_kernels.replay import attempts, room
from vsched_kernels.replay.state import (
    CANNOT_START,
    NEEDS_OTHERS,
    NO_PREEMPTION,
    STARTS,
    Clock,
    Job,
    JobClass,
)
from vsched_kernels.scheduler import signature
from vsched_kernels.scheduler.gangs import sizes
from vsched_kernels.state import ALL_NODES, FEASIBLE, State

# The group of all nodes, which is also that of the classes for whose own there is no more space.
EVERYWHERE = 0
_MULTIPLIER = 0x2545F4914F6CDD1D  # odd, with well-mixed bits


@kernel
def choose(s: State, c: Clock, job: Job, choice: int) -> None:
    """Give a job's pods the shapes and the topologies of one of its choices of flavors."""
    job.choice = choice
    for row in rows(job.pods):
        pod = c.pods[row]
        variant = c.first_shape[pod] + choice
        s.tables.pods[pod].shape = c.shapes[variant]
        if c.topologies[variant]:
            s.tables.pod_sets[s.tables.pods[pod].pod_set].topologies = c.topologies[variant]


@outline
def signature_of(s: State, pod: int) -> signature.Signature:
    """Return a pod's signature, without the labels that no selector reads, such as the name of its job."""
    row = s.tables.pods[pod]
    labels = row.labels
    row.labels = pod_selectors.representative(s, labels)
    found = signature.with_compiled(s, pod)
    row.labels = labels
    return found


@kernel
def describe(s: State, c: Clock, number: int) -> None:
    """Fill in a class's fields. The cluster must be empty. The caller must look at `Clock.buffer_full`."""
    job_class = c.classes[number]
    job = c.jobs[c.entries[first_row(job_class.entries)]]
    chosen = job.choice
    choose(s, c, job, job_class.choice)
    _describe_room(s, c, number, job)
    job_class.outlook = NEEDS_OTHERS
    if not job_class.is_rest and s.placements[c.pods[first_row(job.pods)]].node == NONE:
        if attempts.would_start(s, c, job):
            job_class.outlook = STARTS
        elif not _could_be_helped(s, c, number, job):
            job_class.outlook = CANNOT_START
    choose(s, c, job, chosen)


@inline
def _could_be_helped(s: State, c: Clock, number: int, job: Job) -> bool:
    """Return whether other pods could let a job start, which has just failed on the empty cluster."""
    if not c.awaits_placement and not (c.devices_are_held and _has_claims(s, c, job)):
        return False
    own = c.classes[number]
    view = room.view_for(s, c, own.priority)
    return not own.members or room.exists(s, c, own.group, c.needs[number], own.members, own.priority, view)


@inline
def _has_claims(s: State, c: Clock, job: Job) -> bool:
    for row in rows(job.pods):
        if s.tables.pods[c.pods[row]].claims != NONE:
            return True
    return False


@kernel
def _describe_room(s: State, c: Clock, number: int, job: Job) -> None:
    """Fill in the room that a class needs, which is that of its largest run of like pods."""
    job_class = c.classes[number]
    _describe_priorities(s, c, job_class, job)
    pod, like_pods = _largest_run(s, c, job)
    job_class.members = max(like_pods - _spare_pods(s, job_class, job), 0)
    if not job_class.members or queue.status_without_attempt(s, pod) != NONE:
        job_class.members = 0
        return
    filtering.begin_cycle(s, pod)
    counts_all = _fill_needs(s, c, number)
    topology = _required_topology(s, pod)
    job_class.group = _group_of_cycle(s, c, topology)
    is_exact = job_class.group != EVERYWHERE and counts_all and like_pods == size(job.pods)
    job_class.room_is_enough = is_exact and (job.gang == NONE or _needs_only_members(s, job.gang))


@inline
def _describe_priorities(s: State, c: Clock, job_class: JobClass, job: Job) -> None:
    """Fill in the highest priority among a job's pods, and among those of them that may preempt."""
    job_class.priority = NO_PREEMPTION
    job_class.top_priority = s.placements[c.pods[first_row(job.pods)]].priority
    for row in rows(job.pods):
        shape = s.tables.shapes[s.tables.pods[c.pods[row]].shape]
        job_class.top_priority = max(job_class.top_priority, shape.priority)
        profile = s.profiles.by_scheduler[shape.scheduler]
        if shape.may_preempt and profile != NONE and s.profiles.profiles[profile].preempts:
            job_class.priority = max(job_class.priority, shape.priority)


@inline
def _spare_pods(s: State, job_class: JobClass, job: Job) -> int:
    """Return how many of a job's pods an attempt can leave without a node, and still place any."""
    if job_class.is_rest or job.gang == NONE:
        return size(job.pods) - 1
    return max(size(job.pods) - max(s.tables.gangs[job.gang].min_members, 1), 0)


@kernel
def _largest_run(s: State, c: Clock, job: Job) -> tuple[int, int]:
    """Return the first pod and the length of the run of like pods that requests most in all."""
    members = c.pods[first_row(job.pods) :][: size(job.pods)]
    best, best_length, best_size = members[0], 1, -1.0
    start = 0
    for end in range(1, len(members) + 1):
        first = members[start]
        if end < len(members) and _are_alike(s, first, members[end]):
            continue
        total = (end - start) * sizes.of(s, first) if len(members) > 1 else 0.0
        if total > best_size:
            best, best_length, best_size = first, end - start, total
        start = end
    return best, best_length


@inline
def _are_alike(s: State, pod: int, other: int) -> bool:
    in_one_set = s.tables.pods[pod].pod_set == s.tables.pods[other].pod_set
    return in_one_set and signature_of(s, pod) == signature_of(s, other)


@inline
def _needs_only_members(s: State, gang: int) -> bool:
    """Return whether a gang starts as soon as it has its minimum of members."""
    declared = s.tables.gangs[gang]
    for row in rows(declared.pod_sets):
        if s.tables.pod_sets[row].min_members > declared.min_members:
            return False
    return not declared.min_resources


@inline
def _fill_needs(s: State, c: Clock, number: int) -> bool:
    """Write what the cycle's pod must find free on a node. Return whether the clock counts all of that."""
    plugins.prepare_filter(RESOURCE_FILTER, s)
    uncounted = 0
    for request in range(request_cache.filtered_request_count(s)):
        resource, amount = request_cache.filtered_request(s, request)
        uncounted += amount != 0
        for index in range(len(c.room.resources)):
            if amount and c.room.resources[index] == resource:
                c.needs[number, index] = amount
                uncounted -= 1
    return not uncounted


@inline
def _required_topology(s: State, pod: int) -> int:
    """Return the topology of which a gang's member must share a domain with its like, or NONE."""
    row = s.tables.pods[pod]
    if row.gang == NONE or row.pod_set == NONE:
        return NONE
    request = s.tables.pod_sets[s.tables.pod_sets[row.pod_set].leader]
    return s.tables.ids[first_row(request.topologies)] if request.required and request.topologies else NONE


@kernel
def _group_of_cycle(s: State, c: Clock, topology: int) -> int:
    """Return the group of the nodes that the cycle's pod can use, by the filters that ignore other pods."""
    bitsets.copy(s, FEASIBLE, ALL_NODES if topology == NONE else domains.nodes_with_key(s, topology))
    for row in rows(s.profiles.profiles[s.cycle.profile].filters):
        plugin = s.profiles.enabled[row].plugin
        if plugins.ignores_other_pods(plugin) and plugins.prepare_filter(plugin, s):
            filtering.remove_failing(s, plugin, FEASIBLE, False)
    own = c.room
    nodes = s.node_sets[FEASIBLE]
    hashed = topology
    for word in nodes:
        hashed = (hashed ^ hashed >> 32 ^ word) * _MULTIPLIER
    slot = hashed >> 32 & len(own.group_slots) - 1
    while own.group_slots[slot]:
        if _is_group(s, c, own.group_slots[slot], topology):
            return own.group_slots[slot]
        slot = slot + 1 & len(own.group_slots) - 1
    if own.group_count == len(own.groups):
        return EVERYWHERE
    group = own.group_slots[slot] = own.group_count
    own.group_count += 1
    own.groups[group].topology = topology
    for block in range(len(nodes)):
        own.usable[group, block] = nodes[block]
    return group


@inline
def _is_group(s: State, c: Clock, group: int, topology: int) -> bool:
    """Return whether a group has this topology and the FEASIBLE nodes."""
    same = c.room.groups[group].topology == topology
    for block in range(bitsets.block_count(s)):
        same &= c.room.usable[group, block] == s.node_sets[FEASIBLE, block]
    return same
