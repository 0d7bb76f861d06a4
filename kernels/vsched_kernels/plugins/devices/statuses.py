"""The statuses of DynamicResources. An error carries what its message must name.

bits 0-3     the reason
bits 4-9     the claim's place among the pod's
bits 10-14   the request's place among the claim's
bits 15-17   the alternative's place among the request's
bits 18-51   the subject, as each reason says
"""

from vsched_kernels.compiler import also_python, inline
from vsched_kernels.state.filter_status import ERROR, UNRESOLVABLE, FilterStatus

# Why a node is refused.
CANNOT_ALLOCATE = 1 | UNRESOLVABLE
NOT_AVAILABLE = 2 | UNRESOLVABLE
TIMED_OUT = 3 | UNRESOLVABLE
INVALID_POOLS = 4 | UNRESOLVABLE
# What PostFilter says.
STILL_NOT_SCHEDULABLE = 5
DEALLOCATED = 6  # the subject is the claim's row
# The errors.
SELECTOR_FAILED = 7  # a device
BREAKS_CONSTRAINT = 8  # a device
FAULTY_POOL_FOR_ALL = 9  # a slice
INVALID_POOL_REACHED = 10  # a slice
TOO_MANY_DEVICES = 11  # their number
TIMED_OUT_ERROR = 12  # the node's name tag

REASON_MASK = 15
SUBJECT_SHIFT = 18
LARGEST_SUBJECT = (1 << 34) - 1


@inline
def error(reason: int, entry: int, request: int, alternative: int, subject: int) -> FilterStatus:
    """Return the status of an error."""
    place = entry << 4 | request << 10 | alternative << 15
    return ERROR | UNRESOLVABLE | reason | place | min(subject, LARGEST_SUBJECT) << SUBJECT_SHIFT


@also_python
def parts(status: FilterStatus) -> tuple[int, int, int, int, int]:
    """Return the arguments that `error` was given."""
    subject = status >> SUBJECT_SHIFT & LARGEST_SUBJECT
    return status & REASON_MASK, status >> 4 & 63, status >> 10 & 31, status >> 15 & 7, subject
