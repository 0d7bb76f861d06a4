"""kube-scheduler's FailedScheduling text, from the kernels' counts of reasons."""

from collections import Counter

from vsched import plugins
from vsched.columns.catalog import Catalog
from vsched.plugins import noderesourcesfit
from vsched_kernels.columns.tables import NONE
from vsched_kernels.plugins import EXTERNAL, FIT
from vsched_kernels.state import filter_status as verdicts

GATED = "Scheduling is blocked due to non-empty scheduling gates"
NO_NODES = "no nodes available to schedule pods"

_FRAMEWORK = {
    verdicts.NOT_NAMED: "node(s) didn't satisfy plugin(s) [NodeAffinity]",
    verdicts.NOT_HELPFUL: "Preemption is not helpful for scheduling",
    verdicts.NO_VICTIMS: "No preemption victims found for incoming pod",
    verdicts.NEVER_PREEMPTS: "not eligible due to preemptionPolicy=Never.",
    verdicts.AWAITS_VICTIMS: "not eligible due to a terminating pod on the nominated node.",
}


def reasons(catalog: Catalog, verdict: int, scalars: int) -> list[str]:
    """`scalars` is the span of the pod's scalar requests."""
    plugin, bits = verdict >> verdicts.PLUGIN_SHIFT & verdicts.PLUGIN_MASK, verdict & verdicts.REASONS
    if plugin == EXTERNAL:
        return [catalog.texts.values[bits - 1]]
    if plugin == FIT:
        return list(map(noderesourcesfit.reason, noderesourcesfit.short_resources(catalog, scalars, bits)))
    texts = _FRAMEWORK if plugin == verdicts.PLUGIN_MASK else plugins.REASONS[plugin]
    return [text for bit, text in texts.items() if bits & bit]


def fit_error(
    catalog: Catalog,
    histogram: list[tuple[int, int]],
    scalars: int,
    nodes: int,
    more: Counter[str] | None = None,
) -> str:
    """`more` are the reasons that extenders gave."""
    if not nodes:
        return NO_NODES
    start, phases = f"0/{nodes} nodes are available:", [Counter[str]() for _ in range(4)]
    for verdict, count in histogram:
        phase = verdict >> verdicts.PHASE_SHIFT
        if phase == verdicts.PREFILTER:
            return f"{start} {catalog.texts.values[verdict & verdicts.REASONS]}."
        for reason in reasons(catalog, verdict, scalars):
            phases[phase][reason] += count
    phases[verdicts.FILTER].update(more)
    message = f"{start} {_listed(phases[verdicts.FILTER])}."
    if phases[verdicts.INELIGIBLE]:
        return f"{message} preemption: {next(iter(phases[verdicts.INELIGIBLE]))}"
    if phases[verdicts.PREEMPTION]:
        return f"{message} preemption: {start} {_listed(phases[verdicts.PREEMPTION])}."
    return message


def _listed(counts: Counter[str]) -> str:
    return ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items()))


def gang_shortfall(catalog: Catalog, gang: int, fit: int, lacking: int) -> str:
    name, wanted = "/".join(catalog.gang_names.values[gang]), int(catalog.gangs.array["min_members"][gang])
    if wanted == NONE:
        return f"PodGroup {name} not found"
    if lacking != NONE:
        resource = catalog.tags.texts[lacking]
        return f"PodGroup {name} needs more {resource} (minResources) than the cluster has free"
    return f"PodGroup {name} needs {wanted} members, and {fit} would fit"
