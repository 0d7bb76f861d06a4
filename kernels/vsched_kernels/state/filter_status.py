"""What a filter says of a node, as one integer: 0 if it passes, else a bit for each reason."""

# Evicting pods would not help.
UNRESOLVABLE = 1 << 53
REASONS = UNRESOLVABLE - 1
# The framework adds the plugin, and the part of the message that the reasons belong to.
PLUGIN_SHIFT, PHASE_SHIFT = 54, 60
PLUGIN_MASK = 63
FILTER, PREFILTER, PREEMPTION, INELIGIBLE = range(4)

# The framework's own reasons.
FRAMEWORK = PLUGIN_MASK << PLUGIN_SHIFT
NOT_NAMED, NOT_HELPFUL, NO_VICTIMS, NEVER_PREEMPTS, AWAITS_VICTIMS = 1, 2, 4, 8, 16

# A raw score that stays out of normalization and ends as 0.
IGNORED = -(2**62)
