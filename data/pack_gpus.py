"""A scheduling policy for the manual: fill one node's GPUs before starting on the next node's."""

from vsched.framework import CompiledPlugin, compiled


class PackGpus(CompiledPlugin):
    """Scores a node by the share of its GPUs that would be in use."""

    weight = 10
    resources = ("nvidia.com/gpu",)

    @compiled
    def score_node(pod, node, shared):
        used = node.allocatable[0] - node.free[0] + pod.requests[0]
        return 100 * used // max(node.allocatable[0], 1)
