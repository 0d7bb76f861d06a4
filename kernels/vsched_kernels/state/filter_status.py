"""What a filter says of a node, in one integer: upstream's Status. It is 0 if the node passes.

    bits 0-51    the reasons, which each plugin encodes in its own way: mostly a bit for each
    bit  52      ERROR
    bit  53      UNRESOLVABLE
    bits 54-59   the number of the plugin, which the framework adds
    bits 60-62   the phase, which is added when the reason is counted for a message

So `1 | UNRESOLVABLE` from TaintToleration, which is plugin 2, becomes `1 | 1 << 53 | 2 << 54`.
"""

FilterStatus = int

# Evicting pods would not help: upstream's UnschedulableAndUnresolvable.
UNRESOLVABLE = 1 << 53
# The plugin could not answer, which ends the pod's attempt. Such a status is UNRESOLVABLE too.
ERROR = 1 << 52
REASON_BITS = ERROR - 1
PLUGIN_SHIFT = 54
PLUGIN_MASK = 63
PHASE_SHIFT = 60

# The phases, which are the parts of a message.
FILTER_PHASE = 0  # "0/5 nodes are available: ..."
PRE_FILTER_PHASE = 1  # the pod was rejected outright; the reason bits hold a text
PREEMPTION_PHASE = 2  # "preemption: 0/5 nodes are available: ..."
NOT_ELIGIBLE_PHASE = 3  # "preemption: not eligible due to ..."
POST_FILTER_PHASE = 4  # what a built-in plugin's PostFilter says, just before "preemption:"
PHASES = 5

# Stands in place of the plugin for the framework's own reasons, which follow.
FRAMEWORK = PLUGIN_MASK << PLUGIN_SHIFT
NARROWED_OUT = 1  # a plugin left the node out at PreFilter; its number is at NARROWED_BY_SHIFT
NOT_HELPFUL = 2  # the node's failure is unresolvable
NO_VICTIMS = 4  # the node has no pod of lower priority
NEVER_PREEMPTS = 8  # the pod's preemptionPolicy is Never
AWAITS_VICTIMS = 16  # the pod's victims are still terminating on its nominated node
OUTSIDE_DOMAIN = 32  # the pod's gang holds it to a topology domain that the node is not in
NARROWED_BY_SHIFT = 8
ALSO_NAMED_SHIFT = 24  # with NARROWED_OUT: one more than the number of another plugin to name, or 0
