"""Calls from the loop to Python, for extenders and for the plugins that are not built in.

Each call names an event and gives one integer, its subject. `vsched/engine/external/runtime.py` answers. An
event is about the cycle's pod, unless its comment names another.
"""

from vsched_kernels.compiler import inline
from vsched_kernels.compiler.intrinsics import call_address
from vsched_kernels.state import State

# These events are also bits of `Profile.callbacks`, which are set if the profile needs the event.
EXTENDER_FILTER = 1 << 0  # let extenders take nodes out of FEASIBLE
EXTENDER_PREEMPT = 1 << 1  # return the extenders' choice of node, or NONE, and leave its victims in the state
POST_FILTER = 1 << 2  # return a node that plugins have made room on, or NONE; the subject says which plugins
RESERVE = 1 << 3  # run Reserve and Permit on the subject, a node, and return whether the pod may have it
# These bits are not events.
ANY = 1 << 4  # the profile calls Python for something
ANSWERS_VARY = 1 << 5  # Python's answers may differ between attempts, though the cluster does not

# The subjects of POST_FILTER: the plugins that are listed before DefaultPreemption, or after it.
BEFORE_PREEMPTION, AFTER_PREEMPTION = range(2)

# The other events. The subject of the first two is a plugin's index.
PRE_FILTER = 65  # return the text of the plugin's rejection, NONE or SKIP
FILTER = 66  # fill `External.out`, and return whether the plugin looked at what is on the nodes
# Fill the pod's slot with scores, and return whether they hold for its whole pod class. The subject is the
# highest score that can be added to a bound.
SCORE = 67
EXTENDER_DIAGNOSE = 68  # add to RESOLVABLE the nodes that extenders refused, where preemption might help
UNRESERVE = 69  # the subject, a pod, has left the node that this batch gave it
RESERVE_AGAIN = 70  # the subject, a pod, is back on that node
FUNCTION_FAILED = 71  # the subject, a compiled function, has raised or scored out of range
SKIP = -2


@inline
def wanted(s: State, bit: int) -> bool:
    """Return whether the cycle's profile has one of the bits above."""
    return s.profiles.profiles[s.cycle.profile].callbacks & bit != 0


@inline
def call(s: State, event: int, subject: int) -> int:
    """Call Python and return its answer.

    Python sets `External.failed` if the pod's cycle must end. It must not replace any array of the state.
    """
    return call_address(s.external.callback, event, subject)
