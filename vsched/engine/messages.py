"""kube-scheduler's FailedScheduling text, from the kernels' counts of reasons."""

from collections import Counter

from vsched import plugins
from vsched.columns.catalog import Catalog
from vsched.plugins import defaultpreemption, noderesourcesfit
from vsched_kernels import verdicts
from vsched_kernels.plugins import EXTERNAL, FIT

GATED = "Scheduling is blocked due to non-empty scheduling gates"
NO_NODES = "no nodes available to schedule pods"

_FRAMEWORK = {
    verdicts.NOT_NAMED: "node(s) didn't satisfy plugin(s) [NodeAffinity]",
    **defaultpreemption.REASONS,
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
