"""What is used and what is left of a quota, which may borrow from the cohorts above it."""

from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline, kernel
from vsched_kernels.quota.tables import MOST, Quota, Quotas


@inline
def _unused_guarantee(quota: Quota) -> int:
    return max(0, quota.guaranteed - quota.usage)


@inline
def _used_in_parent(quota: Quota) -> int:
    return max(0, quota.usage - quota.guaranteed)


@kernel
def available(q: Quotas, row: int) -> int:
    """Return how much more of a quota can be used, with all that can be borrowed."""
    least = MOST
    below = 0  # what is guaranteed and unused below `row`, where no limit at `row` or above counts it
    while q.quotas[row].parent != NONE:
        quota = q.quotas[row]
        least = min(least, below + quota.total + quota.borrowing_limit - quota.usage)
        below = min(below + _unused_guarantee(quota), MOST)
        row = quota.parent
    return max(0, min(least, below + q.quotas[row].total - q.quotas[row].usage))


@kernel
def lender(q: Quotas, row: int, amount: int) -> int:
    """Return the lowest of a quota and those above it that holds an amount without borrowing, or the root."""
    while q.quotas[row].parent != NONE and q.quotas[row].usage + amount > q.quotas[row].total:
        amount -= _unused_guarantee(q.quotas[row])
        row = q.quotas[row].parent
    return row


@kernel
def add(q: Quotas, row: int, amount: int) -> None:
    """Add to a quota's usage, and to that of the cohorts above it. A negative amount gives quota back."""
    while row != NONE and amount != 0:
        quota = q.quotas[row]
        before = _used_in_parent(quota)
        quota.usage = min(quota.usage + amount, MOST)
        amount = _used_in_parent(quota) - before
        row = quota.parent
