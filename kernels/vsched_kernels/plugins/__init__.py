"""The built-in plugins, and the kernels through which the core calls them without naming any.

`protocol.py` says what each of these hooks does. Most take the number of one plugin first. For a hook that
a plugin leaves out, the function of that name in `protocol.py` runs.
"""

import importlib

from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import every, inline, switch
from vsched_kernels.plugins import compiled, external, protocol
from vsched_kernels.plugins.registry import FIRST_EXTERNAL, MODULES
from vsched_kernels.state import NodeSet, State, nominee_traits
from vsched_kernels.state.filter_status import FilterStatus

PLUGINS = tuple(importlib.import_module(f"{__name__}.{name}") for name in MODULES)
# A bit for each plugin that sets IGNORES_OTHER_PODS.
_IGNORING_OTHER_PODS = sum(
    1 << number for number, module in enumerate(PLUGINS) if getattr(module, "IGNORES_OTHER_PODS", False)
)

_pre_filter = switch(PLUGINS, protocol.pre_filter)
_prepare_filter = switch(PLUGINS, protocol.prepare_filter)
_filter_node = switch(PLUGINS, protocol.filter_node)
_declare_filter_inputs = switch(PLUGINS, protocol.declare_filter_inputs)
_mark_preemption_sensitive = switch(PLUGINS, protocol.mark_preemption_sensitive)
_nominee_traits_of_interest = switch(PLUGINS, protocol.nominee_traits_of_interest)
prepare_post_filter = switch(PLUGINS, protocol.prepare_post_filter)
post_filter = switch(PLUGINS, protocol.post_filter)
dry_run_pod = switch(PLUGINS, protocol.dry_run_pod)
must_evict = switch(PLUGINS, protocol.must_evict)
limit_as_resource = switch(PLUGINS, protocol.limit_as_resource)
left_of_limit = switch(PLUGINS, protocol.left_of_limit)
freed_of_limit = switch(PLUGINS, protocol.freed_of_limit)
end_dry_run = switch(PLUGINS, protocol.end_dry_run)
_register_events = switch(PLUGINS, protocol.register_events)
_placement_changes_answer = switch(PLUGINS, protocol.placement_changes_answer)
_refusals_are_final = switch(PLUGINS, protocol.refusals_are_final)
limit_copies = switch(PLUGINS, protocol.limit_copies)
prepare_score = switch(PLUGINS, protocol.prepare_score)
score_node = switch(PLUGINS, protocol.score_node)
normalize_score = switch(PLUGINS, protocol.normalize_score)
bound_normalized_score = switch(PLUGINS, protocol.bound_normalized_score)
reserve = switch(PLUGINS, protocol.reserve)
undo = switch(PLUGINS, protocol.undo)
refresh = switch(PLUGINS, protocol.refresh)
# These call every plugin, whether or not a profile enables it.
count_pod = every(PLUGINS, protocol.count_pod)
describe_nominee = every(PLUGINS, protocol.describe_nominee)
node_changed = every(PLUGINS, protocol.node_changed)


@inline
def pre_filter(plugin: int, s: State) -> int:
    """Call `pre_filter` of a built-in or an external plugin."""
    if plugin < FIRST_EXTERNAL:
        return _pre_filter(plugin, s)
    return external.pre_filter(s, plugin - FIRST_EXTERNAL)


@inline
def prepare_filter(plugin: int, s: State) -> bool:
    """Call `prepare_filter` of a built-in or an external plugin."""
    if plugin < FIRST_EXTERNAL:
        return _prepare_filter(plugin, s)
    if _is_compiled(plugin, s):
        return compiled.prepare_filter(s, plugin - FIRST_EXTERNAL)
    return external.prepare_filter(s, plugin - FIRST_EXTERNAL)


@inline
def filter_node(plugin: int, s: State, node: int) -> FilterStatus:
    """Call `filter_node` of a built-in or an external plugin."""
    if plugin < FIRST_EXTERNAL:
        return _filter_node(plugin, s, node)
    if _is_compiled(plugin, s):
        return compiled.filter_node(s, plugin - FIRST_EXTERNAL, node)
    return external.filter_node(s, plugin - FIRST_EXTERNAL, node)


@inline
def declare_filter_inputs(plugin: int, s: State) -> None:
    """Call `declare_filter_inputs` of a built-in or an external plugin."""
    if plugin < FIRST_EXTERNAL:
        _declare_filter_inputs(plugin, s)
    elif _is_compiled(plugin, s):
        compiled.declare_filter_inputs(s, plugin - FIRST_EXTERNAL)
    else:
        external.declare_filter_inputs(s, plugin - FIRST_EXTERNAL)


@inline
def mark_preemption_sensitive(plugin: int, s: State, nodes: NodeSet) -> int:
    """Call `mark_preemption_sensitive` of a built-in or an external plugin."""
    if plugin < FIRST_EXTERNAL:
        return _mark_preemption_sensitive(plugin, s, nodes) if _reads_other_pods(plugin) else NONE
    if _is_compiled(plugin, s):
        compiled.mark_preemption_sensitive(s, plugin - FIRST_EXTERNAL, nodes)
    else:
        external.mark_preemption_sensitive(s, plugin - FIRST_EXTERNAL, nodes)
    return NONE


@inline
def nominee_traits_of_interest(plugin: int, s: State) -> int:
    """Call `nominee_traits_of_interest` of a built-in plugin. An external one may read any pod."""
    if plugin >= FIRST_EXTERNAL:
        return nominee_traits.ANY if s.external.reads_node_pods else 0
    return _nominee_traits_of_interest(plugin, s) if _reads_other_pods(plugin) else 0


@inline
def register_events(plugin: int, s: State) -> None:
    """Call `register_events` of a built-in or a compiled plugin. The loop itself retries pods for others."""
    if plugin < FIRST_EXTERNAL:
        if _reads_other_pods(plugin):
            _register_events(plugin, s)
    elif _is_compiled(plugin, s):
        compiled.register_events(s, plugin - FIRST_EXTERNAL)


@inline
def placement_changes_answer(plugin: int, s: State) -> bool:
    """Call `placement_changes_answer` of a built-in plugin."""
    return _reads_other_pods(plugin) and _placement_changes_answer(plugin, s)


@inline
def refusals_are_final(plugin: int, s: State, evicting: bool) -> bool:
    """Call `refusals_are_final` of a built-in plugin. With `evicting`, pods may leave as well as come."""
    if plugin >= FIRST_EXTERNAL:
        return False
    return not _reads_other_pods(plugin) or (not evicting and _refusals_are_final(plugin, s))


@inline
def ignores_other_pods(plugin: int) -> bool:
    """Return whether a plugin is built in, and answers the same whichever pods are where."""
    return plugin < FIRST_EXTERNAL and not _reads_other_pods(plugin)


@inline
def _is_compiled(plugin: int, s: State) -> bool:
    """Return whether an external plugin of the cycle's profile is one that `compiled.py` runs."""
    return compiled.plugin_at(s, plugin - FIRST_EXTERNAL) != NONE


@inline
def _reads_other_pods(plugin: int) -> bool:
    """Return whether a built-in plugin's answers can depend on which pods are where."""
    return not _IGNORING_OTHER_PODS >> plugin & 1
