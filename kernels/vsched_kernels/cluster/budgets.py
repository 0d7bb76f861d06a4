"""Changes how many disruptions a budget allows, and drops what preemption keeps where that matters."""

from vsched_kernels.columns import lists
from vsched_kernels.compiler import outline
from vsched_kernels.podcounts.pod_selectors import LEFT_NODE, NODE_SHIFT
from vsched_kernels.state import State, changed_nodes


@outline
def change_allowed(s: State, budget: int, sign: int) -> None:
    """Let a budget allow one disruption more (+1) or one fewer (-1).

    A dry run can violate it only on a node that holds more of its pods than it allows.
    """
    allowed = s.preemption.allowed
    fewest = min(allowed[budget], allowed[budget] + sign)
    allowed[budget] += sign
    if fewest >= s.nodes.most_pods:
        return
    logs, pods_on = s.pod_selectors.logs, s.pod_selectors.net_pods
    entries = lists.positions(logs, s.tables.budgets[budget].pod_selector)
    for at in entries:
        pods_on[logs.values[at] >> NODE_SHIFT] += -1 if logs.values[at] & LEFT_NODE else 1
    for at in entries:
        node = logs.values[at] >> NODE_SHIFT
        if pods_on[node] > fewest:
            changed_nodes.outdate_preemption(s, node)
        pods_on[node] = 0
