"""Takes back the changes in the undo log."""

from vsched_kernels import plugins
from vsched_kernels.cluster import budgets, pods
from vsched_kernels.compiler import kernel
from vsched_kernels.plugins import compiled
from vsched_kernels.state import State, undo_log


@kernel
def undo_last(s: State) -> None:
    """Take back the latest change, and drop it from the log."""
    log = s.undo_log
    log.count -= 1
    change = log.changes[log.count]
    subject, detail = change.subject, change.detail
    log.enabled = False
    log.undoing = True
    if change.kind == undo_log.PLACED:
        pods.remove(s, subject)
    elif change.kind == undo_log.REMOVED:
        pods.place(s, subject, detail)
    elif change.kind == undo_log.REWRITTEN:
        log.pod_row_count -= 1
        pods.rewrite(s, subject, log.pod_rows[log.pod_row_count])
    elif change.kind == undo_log.NOMINATION_MOVED:
        pods.nominate(s, subject, detail)
    elif change.kind == undo_log.MARKED_TERMINATING:
        s.placements[subject].terminating = detail & 1 != 0
        s.placements[subject].preempted = detail & 2 != 0
    elif change.kind == undo_log.BUDGET_SPENT:
        budgets.change_allowed(s, subject, 1)
    elif change.kind == undo_log.PLUGIN_COUNTED or change.kind == undo_log.PLUGIN_RESERVED:
        plugins.undo(change.plugin, s, subject, detail)
    elif change.kind == undo_log.POD_WORD or change.kind == undo_log.NODE_WORD:
        compiled.undo(s, change.kind, subject, change.plugin, detail)
    log.enabled = True
    log.undoing = False


@kernel
def unreserve_since(s: State, count: int) -> None:
    """Take back what plugins have reserved since the log had so many changes, and leave the rest as it is."""
    for at in range(s.undo_log.count - 1, count - 1, -1):
        change = s.undo_log.changes[at]
        if change.kind == undo_log.PLUGIN_RESERVED:
            plugins.undo(change.plugin, s, change.subject, change.detail)
            change.kind = undo_log.ALREADY_UNDONE
