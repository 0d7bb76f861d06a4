"""Takes out the nodes that pass every filter, but would not once the pods nominated to them have come.

The plain scan asks every filter about each such node. But most nominees matter only through the room that
they hold. So what each node would have free with them is kept, and compared 64 nodes at a time. The filters
are asked only where a nominee has a trait that one of them is interested in.
"""

from vsched_kernels import plugins, resources
from vsched_kernels.columns import lists
from vsched_kernels.columns.tables import DENSE_RESOURCES, NONE
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.compiler.intrinsics import at_least, lowest_bit
from vsched_kernels.framework import filtering
from vsched_kernels.nodesets import bitsets
from vsched_kernels.state import FEASIBLE, HAS_NOMINEES, NOMINEES_ARE_CURRENT, State, nominee_traits


@outline
def remove_failing(s: State) -> None:
    """Take those nodes out of FEASIBLE, which must have only nodes that pass without their nominees."""
    if s.plain:
        filtering.remove_failing_with_nominees(s, FEASIBLE, False)
        return
    own = s.nominees
    if own.priority != s.cycle.priority or own.pod_selectors != len(s.tables.pod_selectors):
        own.priority = s.cycle.priority
        own.pod_selectors = len(s.tables.pod_selectors)
        bitsets.clear(s, NOMINEES_ARE_CURRENT)
    of_interest = 0
    for plugin in s.cycle.filters[: s.cycle.filter_count]:
        of_interest |= plugins.nominee_traits_of_interest(plugin, s)
    # The pod does not count on its own nominated node, where the summary has it.
    nominated = s.placements[s.cycle.pod].nominated
    fits_nominated = (
        nominated != NONE
        and bitsets.has(s, FEASIBLE, nominated)
        and not filtering.run_all_plugins(s, nominated)
    )
    for block in range(bitsets.block_count(s)):
        nodes = s.node_sets[FEASIBLE, block] & s.node_sets[HAS_NOMINEES, block]
        if nodes:
            s.node_sets[FEASIBLE, block] ^= nodes ^ _passing(s, block, nodes, of_interest)
    if fits_nominated:
        bitsets.add(s, FEASIBLE, nominated)


@inline
def _passing(s: State, block: int, nodes: int, of_interest: int) -> int:
    """Return those of some nodes of a block that pass with their nominees."""
    own = s.nominees
    outdated = nodes & ~s.node_sets[NOMINEES_ARE_CURRENT, block]
    s.node_sets[NOMINEES_ARE_CURRENT, block] |= outdated
    while outdated:
        _sum_up(s, block << 6 | lowest_bit(outdated))
        outdated &= outdated - 1
    if s.profiles.profiles[s.cycle.profile].filters_resources:
        for resource in range(DENSE_RESOURCES):
            wanted = resources.dense_request(s.tables.requests[s.cycle.requests], resource)
            if wanted:
                nodes &= at_least(own.free[resource], block, wanted)
    to_ask = nodes if of_interest else 0
    while to_ask:
        bit = lowest_bit(to_ask)
        to_ask &= to_ask - 1
        if own.traits[block << 6 | bit] & of_interest and filtering.run_all_plugins(s, block << 6 | bit):
            nodes ^= 1 << bit
    return nodes


@outline
def _sum_up(s: State, node: int) -> None:
    """Work out what a node would have free with its nominees, and their traits."""
    own = s.nominees
    for resource in range(DENSE_RESOURCES):
        own.free[resource, node] = s.resources.free[resource, node]
    own.traits[node] = 0
    pod = s.nodes.first_nominee[node]
    while pod != NONE:
        if s.placements[pod].priority >= own.priority:
            resources.take_dense(own.free, node, resources.requests_of(s, pod), 1)
            nominee_traits.add(s, node, _common_traits(s, pod))
            plugins.describe_nominee(s, pod, node)
        pod = s.placements[pod].next_nominee


@kernel
def _common_traits(s: State, pod: int) -> int:
    """Return those of a nominee's traits that are no one plugin's."""
    row = s.tables.pods[pod]
    traits = nominee_traits.ANY
    traits |= nominee_traits.HAS_SCALARS if s.tables.requests[row.requests].scalars else 0
    traits |= nominee_traits.HAS_PORTS if s.tables.containers[row.containers].ports else 0
    traits |= nominee_traits.HAS_VOLUMES if row.volumes != NONE else 0
    matching = s.pod_selectors.by_label_set
    for at in lists.positions(matching, row.labels):
        traits |= nominee_traits.selected_by(matching.values[at])
    return traits
