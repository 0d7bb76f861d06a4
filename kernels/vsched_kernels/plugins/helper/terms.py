"""What a plugin prepares for a cycle and then reads for each node."""

from vsched_kernels.compiler import inline, outline
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.nodesets import classes as groups
from vsched_kernels.podcounts import pod_selectors as counters
from vsched_kernels.state import State
from vsched_kernels.state.plugins import Probes


@inline
def reset(probes: Probes) -> None:
    probes.count = probes.supposed = 0


@inline
def add(probes: Probes, rule: int, plane: int, number: int) -> int:
    probe = probes.probes[probes.count]
    probe.rule, probe.plane, probe.number, probe.supposed = rule, plane, number, 0
    probes.count += 1
    return probes.count - 1


@outline
def add_tally(probes: Probes, rule: int, counter: int, tally: int) -> int:
    index = add(probes, rule, 0, 0)
    probes.probes[index].counter, probes.probes[index].tally = counter, tally
    return index


@outline
def forget(probes: Probes) -> None:
    probes.supposed = 0
    for i in range(probes.count):
        probes.probes[i].supposed = 0


@outline
def sum_at(s: State, probes: Probes, node: int) -> int:
    """The sum of the numbers of the probes whose planes have this node."""
    total = 0
    for i in range(probes.count):
        if planes.has(s, probes.probes[i].plane, node):
            total += probes.probes[i].number
    return total


@outline
def in_all(s: State, probes: Probes, node: int) -> bool:
    for i in range(probes.count):
        if not planes.has(s, probes.probes[i].plane, node):
            return False
    return True


@outline
def depend_on_planes(s: State, probes: Probes) -> None:
    for i in range(probes.count):
        groups.depend_on(s, probes.probes[i].plane)


@outline
def involve(s: State, probes: Probes, plane: int) -> None:
    for i in range(probes.count):
        counters.add_victims_hosts(s, probes.probes[i].counter, plane)
