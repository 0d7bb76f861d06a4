"""Words kube-scheduler's FailedScheduling message from the kernels' counts of reasons."""

from collections import Counter

import numpy as np

from vsched.columns.catalog import Catalog
from vsched.plugins import PLUGINS
from vsched_kernels.columns.tables import NONE
from vsched_kernels.plugins.registry import FIRST_EXTERNAL
from vsched_kernels.state import filter_status

GATED = "Scheduling is blocked due to non-empty scheduling gates"
NO_NODES = "no nodes available to schedule pods"
OUTSIDE_DOMAIN = "node(s) were outside the gang's topology domain"
SCORED_DEVICES = (
    "it requests an extended resource that a DeviceClass provides, and its profile scores such a resource; "
    "vsched does not model how NodeResourcesFit and NodeResourcesBalancedAllocation count devices"
)

# Of the errors in a dry run, one for each node, only so many are looked at.
_MOST_ERRORS = 100
_FRAMEWORK_REASONS = {
    filter_status.OUTSIDE_DOMAIN: OUTSIDE_DOMAIN,
    filter_status.NOT_HELPFUL: "Preemption is not helpful for scheduling",
    filter_status.NO_VICTIMS: "No preemption victims found for incoming pod",
    filter_status.NEVER_PREEMPTS: "not eligible due to preemptionPolicy=Never.",
    filter_status.AWAITS_VICTIMS: "not eligible due to a terminating pod on the nominated node.",
}


def reasons(catalog: Catalog, status: int, scalar_requests: int) -> list[str]:
    """Return the reasons in a filter's status, for a pod with this span of scalar requests."""
    plugin = status >> filter_status.PLUGIN_SHIFT & filter_status.PLUGIN_MASK
    bits = status & filter_status.REASON_BITS
    if plugin < FIRST_EXTERNAL:
        return PLUGINS[plugin].reasons(catalog, bits, scalar_requests)
    if plugin == FIRST_EXTERNAL:
        return [catalog.texts.values[bits - 1]]
    if bits & filter_status.NARROWED_OUT:
        return [f"node(s) didn't satisfy plugin(s) [{' '.join(_narrowing_plugins(bits))}]"]
    return [_FRAMEWORK_REASONS[bits]]


def fit_error(
    catalog: Catalog,
    reason_counts: list[tuple[int, int]],
    scalar_requests: int,
    nodes: int,
    extender_reasons: Counter[str] | None = None,
) -> str:
    """Return a pod's whole message, given each status with how many of the nodes had it."""
    if not nodes:
        return NO_NODES
    start = f"0/{nodes} nodes are available:"
    by_phase = [Counter[str]() for _ in range(filter_status.PHASES)]
    rejection = None
    for status, count in reason_counts:
        phase = status >> filter_status.PHASE_SHIFT
        if phase == filter_status.PRE_FILTER_PHASE:
            rejection = catalog.texts.values[status & filter_status.REASON_BITS]
        elif catalog.features.counts_nodes_left_out_by_prefilter or not _is_narrowed_out(status):
            for reason in reasons(catalog, status, scalar_requests):
                by_phase[phase][reason] += count
    by_phase[filter_status.FILTER_PHASE].update(extender_reasons)
    listed = rejection or _listed(by_phase[filter_status.FILTER_PHASE])
    message = f"{start} {listed}." if listed else start
    post_filters = list(by_phase[filter_status.POST_FILTER_PHASE])
    if by_phase[filter_status.NOT_ELIGIBLE_PHASE]:
        post_filters.append(f"preemption: {next(iter(by_phase[filter_status.NOT_ELIGIBLE_PHASE]))}")
    elif by_phase[filter_status.PREEMPTION_PHASE]:
        post_filters.append(f"preemption: {start} {_listed(by_phase[filter_status.PREEMPTION_PHASE])}.")
    return f"{message} {', '.join(post_filters)}" if post_filters else message


def error_message(catalog: Catalog, reason_counts: list[tuple[int, int]], pod: int, nodes: int) -> str:
    """Return the message of a pod for which a filter ended in an error, perhaps in preemption's dry run."""
    errors = [status for status, _ in reason_counts if status & filter_status.ERROR]
    if errors[0] >> filter_status.PHASE_SHIFT == filter_status.FILTER_PHASE:
        return word_error(catalog, errors[0], pod)
    filtered = [
        each for each in reason_counts if each[0] >> filter_status.PHASE_SHIFT == filter_status.FILTER_PHASE
    ]
    scalar_requests = int(catalog.requests.array["scalars"][catalog.pods.array["requests"][pod]])
    texts = list(dict.fromkeys(word_error(catalog, status, pod) for status in errors[:_MOST_ERRORS]))
    listed = texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"
    return f"{fit_error(catalog, filtered, scalar_requests, nodes)} preemption: {listed}"


def word_error(catalog: Catalog, status: int, pod: int) -> str:
    """Return the words for a filter's status that is an error."""
    plugin = PLUGINS[status >> filter_status.PLUGIN_SHIFT & filter_status.PLUGIN_MASK]
    text = plugin.word_error(catalog, status & filter_status.REASON_BITS, pod)
    return f'running "{plugin.NAME}" filter plugin: {text}'


def _narrowing_plugins(bits: int) -> list[str]:
    """Return the sorted names of the plugins in the reason for a node that PreFilter left out."""
    other, rest = divmod(bits, 1 << filter_status.ALSO_NAMED_SHIFT)
    plugins = [rest >> filter_status.NARROWED_BY_SHIFT, *([other - 1] if other else [])]
    return sorted({PLUGINS[plugin].NAME for plugin in plugins})


def _is_narrowed_out(status: int) -> bool:
    """Tell whether a status is that of a node which a plugin left out at PreFilter."""
    flags = filter_status.FRAMEWORK | filter_status.NARROWED_OUT
    return status & flags == flags


def _listed(counts: Counter[str]) -> str:
    """Return counts of reasons as upstream lists them: sorted as text, so that "10" comes before "9"."""
    return ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items()))


def gang_shortfall(catalog: Catalog, gang: int, trial: np.void) -> str:
    """Return why a gang was not placed, from the `GangState` that its latest trial left."""
    name = describe_gang(catalog, gang)
    min_members = int(catalog.gangs.array["min_members"][gang])
    if min_members == NONE:
        return f"{name} not found"
    if trial["lacking_resource"] != NONE:
        resource = catalog.tags.texts[trial["lacking_resource"]]
        return f"{name} needs more {resource} (minResources) than the cluster has free"
    if trial["short_pod_set"] != NONE and trial["fitting"] >= min_members:
        first = int(catalog.gangs.array["pod_sets"][gang]) >> 32
        pod_set = catalog.jobs[catalog.pod_sets.array["job"][first]].pod_sets[trial["short_pod_set"] - first]
        return f"{name} needs {pod_set.minimum} of its {pod_set.name} members, and fewer would fit"
    text = f"{name} needs {min_members} members, and {trial['fitting']} would fit"
    if trial["topology"] == NONE:
        return text
    return f"{text} within one {catalog.tags.texts[catalog.topologies.array['key'][trial['topology']]]}"


def describe_gang(catalog: Catalog, gang: int) -> str:
    """Name a gang for a message, as in "PodGroup lab/train"."""
    kind, namespace, name = catalog.gang_names[gang]
    return f"{kind} {namespace}/{name}"
