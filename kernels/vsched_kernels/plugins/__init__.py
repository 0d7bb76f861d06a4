"""The plugins, and kernels that call one of them by its number.

A built-in plugin's is its position in PLUGINS. The others of a profile are numbered from EXTERNAL on.
"""

from vsched_kernels.compiler import every, inline, switch
from vsched_kernels.plugins import (
    external,
    imagelocality,
    interpodaffinity,
    nodeaffinity,
    nodename,
    nodeports,
    noderesourcesbalancedallocation,
    noderesourcesfit,
    nodeunschedulable,
    nodevolumelimits,
    podtopologyspread,
    protocol,
    tainttoleration,
    volumebinding,
    volumerestrictions,
    volumezone,
)
from vsched_kernels.state import State

PLUGINS = (
    nodeunschedulable,
    nodename,
    tainttoleration,
    nodeaffinity,
    nodeports,
    noderesourcesfit,
    volumerestrictions,
    nodevolumelimits,
    volumebinding,
    volumezone,
    podtopologyspread,
    interpodaffinity,
    noderesourcesbalancedallocation,
    imagelocality,
)
FIT, EXTERNAL = PLUGINS.index(noderesourcesfit), len(PLUGINS)

_prefilter = switch(PLUGINS, protocol.prefilter)
_prepare_filter = switch(PLUGINS, protocol.prepare_filter)
_filter_node = switch(PLUGINS, protocol.filter_node)
_declare_filter = switch(PLUGINS, protocol.declare_filter)
_involve = switch(PLUGINS, protocol.involve)
suppose = switch(PLUGINS, protocol.suppose)
forget = switch(PLUGINS, protocol.forget)
watch = switch(PLUGINS, protocol.watch)
reacts = switch(PLUGINS, protocol.reacts)
prepare_score = switch(PLUGINS, protocol.prepare_score)
score_node = switch(PLUGINS, protocol.score_node)
normalize = switch(PLUGINS, protocol.normalize)
reserve = switch(PLUGINS, protocol.reserve)
count_pod = every(PLUGINS, protocol.count_pod)


@inline
def prefilter(plugin: int, s: State) -> int:
    return _prefilter(plugin, s) if plugin < EXTERNAL else external.prefilter(s, plugin - EXTERNAL)


@inline
def prepare_filter(plugin: int, s: State) -> bool:
    return _prepare_filter(plugin, s) if plugin < EXTERNAL else external.prepare_filter(s, plugin - EXTERNAL)


@inline
def filter_node(plugin: int, s: State, node: int) -> int:
    if plugin < EXTERNAL:
        return _filter_node(plugin, s, node)
    return external.filter_node(s, plugin - EXTERNAL, node)


@inline
def declare_filter(plugin: int, s: State) -> None:
    if plugin < EXTERNAL:
        _declare_filter(plugin, s)
    else:
        external.declare_filter(s, plugin - EXTERNAL)


@inline
def involve(plugin: int, s: State, plane: int) -> None:
    if plugin < EXTERNAL:
        _involve(plugin, s, plane)
    else:
        external.involve(s, plugin - EXTERNAL, plane)
