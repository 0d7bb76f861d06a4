"""Calls out of the loop, to plugins in Python and to extenders, through one function address."""

from vsched_kernels.compiler import inline
from vsched_kernels.compiler.addresses import call_address
from vsched_kernels.state import State

# Each event is about the cycle's pod, unless it says otherwise. Most are also bits of `Profile.hooks`.
# ANSWER: run PreFilter and Filter, and return the slot of `External` that holds the outcome.
# NARROW: let extenders take nodes out of FEASIBLE.
# DIAGNOSE: add those that preemption can help to RESOLVABLE.
# SCORE: score the FEASIBLE nodes into `External.bonus`.
# PREEMPT: choose among the RESOLVABLE nodes, leave the victims in place, and return the node or NONE.
# POST_FILTER: return a node to try again, or NONE.
# RESERVE: run Reserve and Permit on a node, and return whether the pod may have it.
ANSWER, NARROW, SCORE, PREEMPT, POST_FILTER, RESERVE = (1 << bit for bit in range(6))
# A pod has left the node that this batch gave it, or is back on it. A compiled plugin has failed.
DIAGNOSE, RELEASE, RESTORE, BROKEN = range(65, 69)
# Only bits: the answers may differ from one attempt to the next; they differ even for pods that are alike.
CHANGING, ANSWER_EACH = 1 << 7, 1 << 8
ANY = -1


@inline
def has(s: State, bits: int) -> bool:
    return s.profiles.profiles[s.cycle.profile].hooks & bits != 0


@inline
def call(s: State, event: int, subject: int) -> int:
    """The callee sets `External.failed` if the pod's cycle must end. It may replace no array."""
    return call_address(s.external.callback, event, subject)
