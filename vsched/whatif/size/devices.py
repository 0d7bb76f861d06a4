"""Gives new nodes the ResourceSlices that their drivers would publish."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from vsched.objects.devices import Device, ResourcePool, ResourceSlice, ResourceSliceSpec
from vsched.objects.findings import listing
from vsched.objects.node import HOSTNAME, Node
from vsched.objects.selectors import NodeSelector
from vsched.objects.store import Key


def own_slices(slices: Mapping[Key, ResourceSlice], name: str, node: Node) -> dict[Key, ResourceSliceSpec]:
    """Return the newest slices with devices that this node alone reaches, cut down to those, by name.

    The slices with the counters of their pools are among them.
    """
    names = {"metadata.name": name, HOSTNAME: (node.metadata.labels or {}).get(HOSTNAME, name)}
    found = {}
    generations: dict[tuple[str, str], int] = defaultdict(int)  # the newest, by driver and pool
    for key, each in slices.items():
        spec = each.spec
        devices = spec.devices if _is_local(spec, names) else None
        if spec.per_device_node_selection:
            devices = tuple(_anywhere(device) for device in spec.devices or () if _is_local(device, names))
        if devices:
            pool = spec.driver, spec.pool.name
            generations[pool] = max(generations[pool], spec.pool.generation)
        if devices or spec.shared_counters:
            found[key] = replace(spec, devices=devices)
    return {
        key: spec
        for key, spec in sorted(found.items())
        if generations.get((spec.driver, spec.pool.name)) == spec.pool.generation
    }


def _is_local(part: ResourceSliceSpec | Device, names: dict[str, str]) -> bool:
    """Tell whether a slice or a device is for one node alone, given that node's name and hostname."""
    return part.node_name == names["metadata.name"] or any(
        each.key in names and each.operator == "In" and each.values == (names[each.key],)
        for term in (part.node_selector or NodeSelector()).node_selector_terms or ()
        for each in (*(term.match_expressions or ()), *(term.match_fields or ()))
    )


def _anywhere(device: Device) -> Device:
    """Return a device that leaves it to its slice which nodes reach it."""
    return replace(device, node_name=None, node_selector=None)


def slices_for(names: Iterable[str], specs: tuple[ResourceSliceSpec, ...]) -> dict[Key, ResourceSlice]:
    """Return copies of a type's slices for some new nodes, in complete pools that are named after those."""
    sizes = Counter((spec.driver, spec.pool.name) for spec in specs)
    pools_of_driver = Counter(driver for driver, _ in sizes)
    slices = {}
    for name in names:
        for number, spec in enumerate(specs):
            pool = name if pools_of_driver[spec.driver] == 1 else f"{name}/{spec.pool.name}"
            own = ResourceSliceSpec(
                spec.driver,
                ResourcePool(pool, sizes[spec.driver, spec.pool.name]),
                spec.devices,
                spec.shared_counters,
                node_name=name,
            )
            slices["", f"{name}-{number:06d}"] = ResourceSlice(spec=own)
    return slices


def device_warnings(specs: tuple[ResourceSliceSpec, ...], in_cluster: bool) -> Iterator[str]:
    """Say what a type's slices may get wrong, for a backlog that asks for devices."""
    if not specs and not in_cluster:
        yield "it has no ResourceSlice, so new nodes bring no devices; put its own in the --node-type file"
    tainted = [device.name for spec in specs for device in spec.devices or () if device.taints]
    if tainted and in_cluster:
        yield f"new nodes are given the taints of its devices {listing(tainted)}, though those may be passing"
