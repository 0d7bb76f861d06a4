"""Says how much one step of the loop can add to the buffers, which are the arrays that fill as a batch runs.

Kernels cannot allocate. So before each step the loop checks that the worst case fits, and if not, it returns
to Python before it changes anything. Python enlarges the arrays by these same formulas, and calls it again.
"""

from vsched_kernels.columns import lists
from vsched_kernels.compiler import also_python, inline
from vsched_kernels.state import State


@also_python
def entries_per_step(s: State) -> int:
    """Return the most entries that one step adds to the selectors' logs, the waiters or the undo log."""
    # An attempt can take every pod of a node off and put it back twice, and move every nomination.
    return 4 * s.entries_per_pod * (s.nodes.most_pods + s.nodes.nominee_count + 2)


@also_python
def reasons_per_pod(s: State) -> int:
    """Return the most reason counts of one pod: for each node one from filtering and one from preemption."""
    return 2 * s.nodes.count + 5


@inline
def can_take_changes(s: State) -> bool:
    """Return whether the buffers can take all that one step can change in the cluster."""
    entries = entries_per_step(s)
    return (
        lists.can_append(s.pod_selectors.logs, entries)
        and lists.can_append(s.queue.waiters, entries)
        and s.nodes.most_pods < len(s.preemption.lower_pods)
        and s.queue.eviction_count + s.nodes.most_pods <= len(s.queue.evictions)
        and max(s.devices.result_count, s.devices.allocation_count) + s.devices.results_per_pod
        <= len(s.devices.results)
        and (not s.undo_log.enabled or s.undo_log.count + entries <= len(s.undo_log.changes))
    )


@inline
def can_take_reasons(s: State) -> bool:
    """Return whether the buffer can take the reason counts of one more pod."""
    return s.diagnosis.length + reasons_per_pod(s) <= len(s.diagnosis.counts)
