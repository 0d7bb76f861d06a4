"""Finds the victims of preemption that belong to one of Kubernetes' own gangs, which are not modelled."""

from vsched.columns.arrays import Ints
from vsched.columns.catalog import Catalog
from vsched.objects.rules import IN_NATIVE_GANG

NOT_MODELLED = "vsched does not model preemption in Kubernetes' own gangs, so the real victims may differ"


def gang_members(catalog: Catalog, victims: Ints) -> list[str]:
    """Return the names of those of some pods that have a schedulingGroup or a workloadRef."""
    with catalog.lock:
        shapes = catalog.pods.array["shape"][victims]
    reasons = IN_NATIVE_GANG.values()
    in_gang = {shape for shape in set(shapes.tolist()) if catalog.shape_rules[shape].unsupported in reasons}
    if not in_gang:
        return []
    pairs = zip(victims.tolist(), shapes.tolist(), strict=True)
    return [catalog.pod_name(pod) for pod, shape in pairs if shape in in_gang]
