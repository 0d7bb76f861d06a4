"""Logs changes, so that `cluster/undo.py` can take back a gang's trial or a what-if question."""

from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline
from vsched_kernels.state import State

# The kinds of change, each with what its subject and its detail are.
PLACED = 0  # a pod, and the node that it was put on
REMOVED = 1  # a pod, and the node that it was taken off
NOMINATION_MOVED = 2  # a pod, and the node that it was nominated to before, or NONE
MARKED_TERMINATING = 3  # a pod, and `terminating | preempted << 1` as they were before
BUDGET_SPENT = 4  # a budget
PLUGIN_COUNTED = 5  # whatever a plugin's `count_pod` gave
PLUGIN_RESERVED = 6  # whatever a plugin's `reserve` gave
ALREADY_UNDONE = 7  # was PLUGIN_RESERVED, and has been taken back out of turn
REWRITTEN = 8  # a pod, whose old row is the last of `UndoLog.pod_rows`
# Of the records of compiled plugins. `Change.plugin` says which word it is.
POD_WORD = 9  # a pod, and the old value of one of its words
NODE_WORD = 10  # a node, likewise


@inline
def log(s: State, kind: int, subject: int, detail: int) -> None:
    """Log a change that the core made, if the log is enabled."""
    log_for_plugin(s, kind, NONE, subject, detail)


@inline
def log_rewrite(s: State, pod: int) -> None:
    """Log that a pod is about to get another row of `Tables.pods`, if the log is enabled."""
    if s.undo_log.enabled:
        s.undo_log.pod_rows[s.undo_log.pod_row_count] = s.tables.pods[pod]
        s.undo_log.pod_row_count += 1
        log(s, REWRITTEN, pod, 0)


@inline
def log_for_plugin(s: State, kind: int, plugin: int, subject: int, detail: int) -> None:
    """Log a plugin's change, if the log is enabled. Its `undo` will get the subject and the detail back."""
    if s.undo_log.enabled:
        change = s.undo_log.changes[s.undo_log.count]
        change.kind = kind
        change.plugin = plugin
        change.subject = subject
        change.detail = detail
        s.undo_log.count += 1
