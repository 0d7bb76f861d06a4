"""Calls out of the loop, to plugins in Python and to extenders, through one function address."""

from vsched_kernels.compiler import inline
from vsched_kernels.compiler.intrinsics import call_address
from vsched_kernels.state import State

# Each event is about the cycle's pod, unless it says otherwise. These are also bits of `Profile.hooks`.
# NARROW: let extenders take nodes out of FEASIBLE.
# PREEMPT: choose among the RESOLVABLE nodes, leave the victims in place, and return the node or NONE.
# POST_FILTER: ask the plugins BEFORE or AFTER DefaultPreemption for a node to try again, or NONE.
# RESERVE: run Reserve and Permit on a node, and return whether the pod may have it.
NARROW, PREEMPT, POST_FILTER, RESERVE = (1 << bit for bit in range(4))
BEFORE, AFTER = range(2)
# PRE_FILTER: return one plugin's rejection, NONE or SKIP.
# FILTER: put one plugin's answer in `External.out`, and return whether it looked at what the nodes hold.
# SCORE: fill the pod's slot, which is narrow if no score is above the subject. Return whether its scores hold
# for all pods of the kind.
# DIAGNOSE: add the nodes that extenders turned down, and preemption can help, to RESOLVABLE.
# RELEASE, RESTORE: a pod has left the node that this batch gave it, or is back on it.
# BROKEN: a compiled function has failed.
PRE_FILTER, FILTER, SCORE, DIAGNOSE, RELEASE, RESTORE, BROKEN = range(65, 72)
SKIP = -2
# Only bits: anything is asked at all; the answers may differ from one attempt to the next.
ASKS, CHANGING = 1 << 4, 1 << 5


@inline
def has(s: State, bits: int) -> bool:
    return s.profiles.profiles[s.cycle.profile].hooks & bits != 0


@inline
def call(s: State, event: int, subject: int) -> int:
    """The callee sets `External.failed` if the pod's cycle must end. It may replace no array."""
    return call_address(s.external.callback, event, subject)
