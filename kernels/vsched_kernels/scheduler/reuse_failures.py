"""A pod that failed sleeps until something could help it, and so does any pod that is just like it."""

from vsched_kernels import plugins, queue
from vsched_kernels.columns import lru, tables
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline, outline
from vsched_kernels.state import State


@outline
def _watch(s: State) -> None:
    s.queue.watching = False
    for row in tables.rows(s.profiles.profiles[s.cycle.profile].filters):
        plugins.watch(s.profiles.items[row].value, s)
    # Even a failure moves sampling's start if the pod names its nodes.
    if s.placements[s.cycle.pod].nominated != NONE or (
        s.samples and s.tables.shapes[s.cycle.shape].node_names
    ):
        queue.stay_awake(s)


@inline
def slot_of(s: State) -> int:
    """Where to remember the fate of the pods that are alike in all that filters read, or NONE."""
    pod = s.tables.pods[s.cycle.pod]
    if s.plain or pod.volumes != NONE or s.placements[s.cycle.pod].nominated != NONE:
        return NONE
    if s.profiles.profiles[s.cycle.profile].hooks or (s.samples and s.tables.shapes[pod.shape].node_names):
        return NONE
    ports = s.tables.containers[pod.containers].ports
    key = pod.shape << 32 | pod.requests, ports, pod.labels, pod.default_spread
    return lru.lookup(s.queue.twins, key, s.cycle.serial)


@inline
def forget(s: State) -> None:
    s.cycle.serial += 1
    s.queue.twins.valid_from = s.cycle.serial


@outline
def fall_asleep(s: State) -> None:
    _watch(s)
    slot = slot_of(s)
    if slot != NONE:
        twin = s.queue.twin_fates[slot]
        twin.attempt, twin.clock, twin.watching = s.queue.attempts, s.nodes.clock, s.queue.watching != 0
        s.queue.failure_count += 1


@outline
def known_to_fail(s: State) -> bool:
    """Whether a twin of the pod has failed since the last change that could help."""
    slot = slot_of(s)
    if slot == NONE:
        return False
    twin = s.queue.twin_fates[slot]
    if not s.queue.twins.hit:
        twin.attempt = NONE
    if twin.attempt <= s.queue.released_at or (twin.watching and twin.clock != s.nodes.clock):
        return False
    _watch(s)
    return True
