"""NodePorts: two pods on one node cannot hold the same host port."""

from collections.abc import Iterator

from vsched.columns.arrays import grow
from vsched.columns.catalog import Catalog
from vsched.columns.table import span_rows
from vsched.plugins.helper.cycle_view import CycleView, Detail, Explainer
from vsched.plugins.helper.sizes import Needs, Sizes
from vsched.plugins.helper.suggestions import Suggestion, Target, edited_pod
from vsched_kernels.columns import lists
from vsched_kernels.plugins.nodeports import PORT_IN_USE, state
from vsched_kernels.state import State

NAME = "NodePorts"
REASONS = {PORT_IN_USE: "node(s) didn't have free ports for the requested pod ports"}
IDLE_WITHOUT = "ports"


def pack_ports(catalog: Catalog, ports: list[tuple[str, int, str]]) -> int:
    """Return a span of ids for a pod's host ports, each given as its protocol, number and address."""
    rows = set()
    for protocol, number, address in ports:
        row = catalog.port_names((protocol, number, address))
        if row == catalog.ports.count:
            catalog.ports.add(catalog.port_groups((protocol, number)), address == "0.0.0.0")
        rows.add(row)
    return catalog.ids.span_of(sorted(rows))


def resize(s: State, sizes: Sizes) -> Needs:
    """List the new ports by group, and size the state for a bitset of nodes for each."""
    own = state(s)
    lists.group_rows(own.ports_by_group, len(sizes.catalog.port_groups), s.tables.ports["group"])
    grow(own, "used ever_used", sizes.rows("ports"), sizes.node_words)
    ports = sizes.longest("containers", "ports")
    largest_group = int(own.ports_by_group.segments["length"].max(initial=0))
    grow(own, "conflicting", ports * largest_group)
    return Needs(scratch_sets=1, class_inputs=1, log_entries=ports)


def explain(cycle: CycleView) -> Explainer:
    """Name each pod on the node that holds a conflicting port."""
    tables = cycle.state.tables
    own = state(cycle.state)
    conflicting = set(own.conflicting["port"][: own.conflicting_count].tolist())

    def details(slot: int, bits: int) -> list[Detail]:
        found = []
        for pod in cycle.pods_on(slot).tolist():
            held = tables.ids[span_rows(tables.containers["ports"][tables.pods["containers"][pod]])]
            for port in sorted(conflicting.intersection(held.tolist())):
                protocol, number, address = cycle.catalog.port_names.values[port]
                text = f"{cycle.catalog.pod_name(pod)} holds {address}:{number}/{protocol}"
                found.append(Detail(text, blocking_pods=(pod,)))
        return found

    return details


def suggest(cycle: CycleView, sole: dict[int, list[Detail]]) -> Iterator[Suggestion]:
    """Suggest doing without host ports."""
    containers = cycle.catalog.containers

    def without_ports() -> int:
        row = containers.intern(*containers.changed(cycle.row["containers"], ports=0))
        return edited_pod(cycle, containers=row)

    if cycle.refuses_any(NAME):
        description = "drop its host ports" + (" and hostNetwork" if cycle.imposed.host_network else "")
        yield Suggestion(description, Target.RULES, without_ports)
