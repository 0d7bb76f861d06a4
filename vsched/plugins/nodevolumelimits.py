"""NodeVolumeLimits: a node attaches only so many volumes of each CSI driver, and may need the driver.

`vsched/cluster/volumes/attachments.py` packs the volumes and the limits.
"""

from collections import Counter

from vsched.columns.arrays import grow, words_for
from vsched.columns.catalog import Catalog
from vsched.plugins.helper.cycle_view import CycleView, Detail, Explainer
from vsched.plugins.helper.sizes import Needs, Sizes
from vsched_kernels.columns.tables import LARGEST
from vsched_kernels.plugins.nodevolumelimits import DRIVER_MISSING, DRIVER_SHIFT, TOO_MANY_VOLUMES, state
from vsched_kernels.state import State

NAME = "NodeVolumeLimits"
REASONS = {TOO_MANY_VOLUMES: "node(s) exceed max volume count"}
IDLE_WITHOUT = "pod_volumes"


def resize(s: State, sizes: Sizes) -> Needs:
    """Size the state for each driver's headroom on each node, and for any pod's volumes."""
    own = state(s)
    drivers = len(sizes.catalog.drivers)
    mounts = sizes.longest("pod_volumes", "mounts")
    grow(own, "headroom", drivers, sizes.nodes, fill=LARGEST)
    grow(own, "sharing", words_for(sizes.nodes))
    grow(own, "attached", drivers)
    grow(own, "last_seen", sizes.rows("attachments"))
    grow(own, "wanted", mounts)
    # Preemption's set of full nodes is still held when the filter takes its own two.
    return Needs(scratch_sets=3, cached_sets=mounts, class_inputs=1 + mounts, log_entries=mounts)


def word_reasons(catalog: Catalog, bits: int, scalar_requests: int) -> list[str] | None:
    """Name the driver, if one is missing."""
    if not bits & DRIVER_MISSING:
        return None
    return [f"{catalog.drivers.values[bits >> DRIVER_SHIFT]} CSI driver is not installed on the node"]


def explain(cycle: CycleView) -> Explainer:
    """Say, for each driver that is short, how many volumes the pod wants and how many the node can attach."""
    own = state(cycle.state)
    wanted = Counter(own.wanted["driver"][: own.wanted_count].tolist())

    def details(slot: int, bits: int) -> list[Detail]:
        if bits & DRIVER_MISSING:
            return [Detail(f"no CSINode lists {cycle.catalog.drivers.values[bits >> DRIVER_SHIFT]} for it")]
        found = []
        for driver, count in sorted(wanted.items()):
            headroom = own.headroom[driver, slot]
            if headroom < count:
                name = cycle.catalog.drivers.values[driver]
                found.append(Detail(f"wants {count} of {name}, {max(headroom, 0)} attachments free"))
        return found

    return details
