"""The record of changes that undo plays backwards."""

from vsched_kernels.compiler import inline
from vsched_kernels.state import State

PLACED, REMOVED, PORT_FLIPPED, BUDGET_SPENT, CLAIM_BOUND, CLAIM_PINNED, NOMINATED, MARKED, VOID = range(9)


@inline
def note(s: State, kind: int, subject: int, detail: int) -> None:
    if s.trail.enabled:
        change = s.trail.changes[s.trail.count]
        change.kind, change.subject, change.detail = kind, subject, detail
        s.trail.count += 1
