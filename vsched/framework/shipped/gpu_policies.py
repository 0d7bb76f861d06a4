"""How each policy of SharedGpus scores a node and chooses cards. `sharedgpus.py` describes the records.

The policies are those that Weng et al. compare in "Beware of Fragmentation: Scheduling GPU-Sharing Workloads
with Fragmentation Gradient Descent", USENIX ATC 2023. A set of cards is an integer with a bit for each.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Record = Any
F = TypeVar("F", bound=Callable[..., Any])

POLICIES = ("FGD", "BestFit", "GpuPacking", "Random")
_FGD, _BEST_FIT, _GPU_PACKING, _RANDOM = range(len(POLICIES))
WHOLE = 1000  # the thousandths of one card


def _jit(function: F) -> F:
    """Have Numba compile a function that kernels call. Python never does, so it needs no wrappers."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, numba.njit(error_model="numpy", **options)(function))


@_jit
def score(pod: Record, node: Record, shared: Record) -> int:
    """Return the score of a node that has room for the pod. Random leaves the choice to a seed."""
    if shared.policy == _FGD:
        return _least_fragmenting(pod, node, shared)[0]
    if shared.policy == _BEST_FIT:
        return _best_fit_score(pod, node, shared)
    return _packing_score(pod, node) if shared.policy == _GPU_PACKING else 0


@_jit
def choose_cards(pod: Record, node: Record, shared: Record) -> int:
    """Return the cards for a pod that comes to a node."""
    if shared.policy == _FGD:
        return _least_fragmenting(pod, node, shared)[1]
    if shared.policy == _RANDOM and pod.gpus == 1:
        return _random_card(pod, node)
    return _fullest_cards(pod, node)


@_jit
def _fullest_cards(pod: Record, node: Record) -> int:
    """Return the fullest cards that have the pod's share left.

    A running pod is on its node whether or not it fits. If too few cards have room, it gets the emptiest.
    """
    cards = 0
    for _ in range(min(pod.gpus, node.gpus)):
        best, best_key = 0, 2**62
        for card in range(node.gpus):
            spare = node.left[card] - pod.share
            key = spare if spare >= 0 else WHOLE - spare
            if key < best_key and not cards >> card & 1:
                best, best_key = card, key
        cards |= 1 << best
    return cards


@_jit
def _random_card(pod: Record, node: Record) -> int:
    """Return any card that has the pod's share left. A hash of the two records stands in for chance."""
    fitting = 0
    for card in range(node.gpus):
        fitting += node.left[card] >= pod.share
    hashed = (node.free[0] * 1021 + node.arrivals) * 1021 + pod.share
    for _ in range(2):
        hashed = (hashed ^ hashed >> 31) * 0x2545F4914F6CDD1D
    to_skip = (hashed >> 33) % max(fitting, 1)
    for card in range(node.gpus):
        if node.left[card] >= pod.share:
            if not to_skip:
                return 1 << card
            to_skip -= 1
    return _fullest_cards(pod, node)


@_jit
def _best_fit_score(pod: Record, node: Record, shared: Record) -> int:
    """Return 100 * (1 - the mean of the CPU and the GPU that stay free, as shares of the largest node's)."""
    gpu = -pod.gpus * pod.share
    for card in range(node.gpus):
        gpu += max(node.left[card], 0)
    left = (node.free[0] - pod.requests[0]) / shared.most_cpu + gpu / (WHOLE * shared.most_gpus)
    return min(max(int(100 * (1 - left / 2)), 0), 100)


@_jit
def _packing_score(pod: Record, node: Record) -> int:
    """Return 50 to 100 for cards that are in use, 33 to 49 for idle cards of a node in use, and else less."""
    if not pod.gpus:
        return 0
    cards = _fullest_cards(pod, node)
    idle = idle_taken = percent_left = 0
    for card in range(node.gpus):
        idle += node.left[card] == WHOLE
        if cards >> card & 1:
            idle_taken += node.left[card] == WHOLE
            percent_left += max(node.left[card], 0) // 10
    if idle == node.gpus:
        return max(33 - idle, idle)
    return max(50 - idle_taken, 33) if idle_taken else max(100 - percent_left // 10, 50)


@_jit
def _least_fragmenting(pod: Record, node: Record, shared: Record) -> tuple[int, int]:
    """Return FGD's score, and the cards that give it. Of equal cards the first counts.

    score = 100 * sigmoid(the node's fragmentation before the pod - that after it), in GPUs
    """
    cpu = node.free[0] - pod.requests[0]
    before = _fragmentation(node, shared, node.free[0], 0, 0)
    best_score, best_cards = -1, 0
    if pod.gpus == 1:
        for card in range(node.gpus):
            is_worth_trying = node.left[card] >= pod.share
            for earlier in range(card):
                is_worth_trying &= node.left[earlier] != node.left[card]
            if is_worth_trying:
                points = _sigmoid(before - _fragmentation(node, shared, cpu, 1 << card, pod.share))
                if points > best_score:
                    best_score, best_cards = points, 1 << card
    if not best_cards:
        best_cards = _fullest_cards(pod, node)
        best_score = _sigmoid(before - _fragmentation(node, shared, cpu, best_cards, pod.share))
    return best_score, best_cards


@_jit
def _sigmoid(gpus: float) -> int:
    return int(100 / (1 + math.exp(-gpus)))


@_jit
def _fragmentation(node: Record, shared: Record, cpu: int, cards: int, share: int) -> float:
    """Return how many of a node's free GPUs a typical pod cannot use, on average, with a share of some gone.

    A pod that needs no GPU, or does not fit the node, can use none. Another can use each card that has its
    share left.
    """
    total = usable = 0
    for card in range(node.gpus):
        total += max(node.left[card] - share * (cards >> card & 1), 0)
    for kind in range(shared.typical_kinds):
        its_cpu, its_gpus, its_share, pods = shared.typical[kind]
        if its_cpu <= cpu:
            fitting = on_those = 0
            for card in range(node.gpus):
                left = node.left[card] - share * (cards >> card & 1)
                fitting += left >= its_share
                on_those += left * (left >= its_share)
            usable += pods * on_those * (fitting >= its_gpus)
    return float((total * shared.typical_pods - usable) / (WHOLE * shared.typical_pods))
