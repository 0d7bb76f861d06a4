"""The eviction API: which of a drain's evictions a disruption budget refuses for good.

`kubectl drain` asks for all evictions at once and repeats those that are refused. So a budget that is used up
only delays the drain, as long as replacements become ready and give the disruptions back.
"""

from enum import Enum, auto
from typing import NamedTuple

from vsched.controlplane.disruption import BudgetCounts
from vsched.objects.pod import Pod

SEVERAL_BUDGETS = "a pod has several budgets, so its eviction is refused"


class Readiness(Enum):
    """The state of a pod on a node, as the eviction API tells them apart."""

    READY = auto()
    NOT_READY = auto()  # it runs, but its replacement is not expected to become ready either
    STARTING = auto()  # its phase is still Pending, so no budget is asked


class Evictee(NamedTuple):
    """A pod that a drain would evict, and that has just one budget."""

    pod: int
    readiness: Readiness
    is_replaced: bool  # its replacement gets a node
    group: object  # equal for pods that would take each other's places, and so are evicted in any order


class Verdict(NamedTuple):
    """How a budget stands in the way of a drain."""

    reason: str
    refused: list[int]  # the pods that are never evicted; none if the drain only has to wait


def readiness_of(pod: Pod) -> Readiness:
    """Return the state of a pod that is on a node."""
    if pod.status and pod.status.phase == "Pending":
        return Readiness.STARTING
    return Readiness.READY if pod.is_ready else Readiness.NOT_READY


def judge(counts: BudgetCounts, always_allows_unready: bool, pods: list[Evictee]) -> Verdict | None:
    """Return how a budget holds up the eviction of some of its pods, or None if it lets all go at once."""
    ready = [each for each in pods if each.readiness is Readiness.READY]
    unready = (
        [] if always_allows_unready else [each for each in pods if each.readiness is Readiness.NOT_READY]
    )
    if len(ready) <= counts.allowed and (not unready or _lets_unready_go(counts)):
        return None

    # A pod that is still starting goes at once, and its replacement is one more healthy pod.
    counts = counts.with_more_healthy(
        sum(each.readiness is Readiness.STARTING and each.is_replaced for each in pods)
    )
    if not counts.allowed:
        refused = ready if _lets_unready_go(counts) else ready + unready
        if refused:
            return Verdict(counts.error or "it allows no disruption", [each.pod for each in refused])
    elif len(ready) > counts.allowed:
        # Each pod that is not replaced keeps the disruption that it took.
        unreplaced = [each.pod for each in ready if not each.is_replaced]
        if len(unreplaced) > counts.allowed:
            return Verdict("pods that are not replaced use it up", unreplaced[counts.allowed :])
        # Among like pods, those that find no room are the last to go, and hold up no other.
        if len(unreplaced) == counts.allowed and len({each.group for each in ready}) > 1:
            replaced = [each.pod for each in ready if each.is_replaced]
            return Verdict("pods that are not replaced use it up, unless they go last", replaced)
    return Verdict("evictions wait for replacements to be ready", [])


def _lets_unready_go(counts: BudgetCounts) -> bool:
    """Apply the policy IfHealthyBudget: the budget must be met, or else have a disruption to spare."""
    return counts.healthy >= counts.desired > 0 or counts.allowed > 0
