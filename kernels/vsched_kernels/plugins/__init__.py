"""The built-in plugins, and kernels that call one of them by its position in PLUGINS."""

from vsched_kernels.compiler import every, switch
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
    external,
)
PLUGIN_COUNT = len(PLUGINS)
FIT, EXTERNAL = PLUGINS.index(noderesourcesfit), PLUGINS.index(external)

prefilter = switch(PLUGINS, protocol.prefilter)
prepare_filter = switch(PLUGINS, protocol.prepare_filter)
filter_node = switch(PLUGINS, protocol.filter_node)
declare_filter = switch(PLUGINS, protocol.declare_filter)
suppose = switch(PLUGINS, protocol.suppose)
forget = switch(PLUGINS, protocol.forget)
involve = switch(PLUGINS, protocol.involve)
watch = switch(PLUGINS, protocol.watch)
reacts = switch(PLUGINS, protocol.reacts)
prepare_score = switch(PLUGINS, protocol.prepare_score)
score_node = switch(PLUGINS, protocol.score_node)
normalize = switch(PLUGINS, protocol.normalize)
reserve = switch(PLUGINS, protocol.reserve)
count_pod = every(PLUGINS, protocol.count_pod)
