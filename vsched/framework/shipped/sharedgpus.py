"""SharedGpus, which gives pods shares of single cards. It uses the public plugin API alone."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vsched.errors import InputWarning
from vsched.framework import CompiledPlugin, Nodes, Pods, compiled
from vsched.framework.shipped import gpu_policies as policies
from vsched.framework.shipped.gpu_policies import POLICIES, WHOLE, Record

SHARE_COLUMN = "gpu_milli"
SHARE_ANNOTATION = "vsched/gpu-milli"

_MOST_CARDS = 63  # a pod's cards are the bits of one integer
_TYPICAL_PERCENT = 95  # FGD goes by the most common kinds of pod, up to so many percent of all pods
_MOST_TYPICAL = 128  # and by no more kinds than this
_CARDS_ARE_GUESSED = (
    "the input does not say which cards its running pods share, so SharedGpus gives them cards by its "
    "policy, and the real cards may have more or less room"
)


class SharedGpus(CompiledPlugin):
    """Filter by the free share of each card, choose a pod's cards, and score by a policy.

    A pod needs as many cards as it requests of the `resource`. Of each it takes the thousandths in its column
    gpu_milli or its annotation vsched/gpu-milli, or else all. With a share and no request, it needs one card.
    `max_cards` is the most that any node has.
    """

    weight = 100  # the policies tell nodes apart by a few points, which the default scores would drown
    reason = "node(s) had too few GPUs with that share free"
    resources = ("cpu",)
    columns = (SHARE_COLUMN,)
    placements_help = False

    def __init__(self, policy: str = "FGD", resource: str = "nvidia.com/gpu", max_cards: int = 16) -> None:
        if policy not in POLICIES:
            raise ValueError(f"policy must be one of {', '.join(POLICIES)}, not {policy!r}")
        if type(max_cards) is not int or not 1 <= max_cards <= _MOST_CARDS:
            raise ValueError(f"maxCards must be a whole number from 1 to {_MOST_CARDS}, not {max_cards!r}")
        self.policy = policy
        self.resource = resource
        self.max_cards = max_cards
        self.managed_resources = (resource,)

    def pod_fields(self, pods: Pods) -> dict[str, ArrayLike]:
        """Give each pod how many cards it needs, its share of each, and a bit for each card that it has."""
        gpus, shares = self._needs(pods)
        return {"gpus": gpus, "share": shares, "cards": 0}

    def node_fields(self, nodes: Nodes) -> dict[str, ArrayLike]:
        """Give each node its number of cards, the thousandths left of each, and a count for Random."""
        gpus = nodes.allocatable(self.resource)
        problem = (
            f"has more than {self.max_cards} of {self.resource}; raise maxCards, to {_MOST_CARDS} at most"
        )
        nodes.require(gpus <= self.max_cards, problem)
        left = WHOLE * (np.arange(self.max_cards) < gpus[:, None])
        return {"gpus": np.minimum(gpus, self.max_cards), "left": left, "arrivals": 0}

    def shared_fields(self, pods: Pods, nodes: Nodes) -> dict[str, ArrayLike]:
        """Give the policy, the largest node's amounts for BestFit, and the typical pods for FGD."""
        gpus, shares = self._needs(pods)
        if (pods.running & (shares % WHOLE > 0)).any():
            warnings.warn(_CARDS_ARE_GUESSED, InputWarning, stacklevel=1)
        kinds, counts = _typical(pods.requests("cpu"), gpus, shares)
        with_gpus = np.column_stack([kinds, counts])[kinds[:, 1] > 0]
        typical = np.zeros((_MOST_TYPICAL, 4), np.int64)  # of one size, so that the kernels compile once
        typical[: len(with_gpus)] = with_gpus
        return {
            "policy": POLICIES.index(self.policy),
            "most_cpu": nodes.allocatable("cpu").max(initial=1),
            "most_gpus": nodes.allocatable(self.resource).max(initial=1),
            "typical": typical,  # the CPU, the cards and the share of each kind that needs GPUs, and its pods
            "typical_kinds": len(with_gpus),
            "typical_pods": max(counts.sum(), 1),  # with those that need no GPU
        }

    def free_shares(self, nodes: NDArray[Any]) -> dict[str, ArrayLike]:
        """Return the free share of each card of each node."""
        return {self.resource: nodes["left"] / WHOLE}

    def requested_shares(self, pods: NDArray[Any]) -> dict[str, ArrayLike]:
        """Return the sum of each pod's shares, in cards."""
        return {self.resource: pods["gpus"] * pods["share"] / WHOLE}

    @compiled
    def filter_node(pod: Record, node: Record, shared: Record) -> bool:
        """Pass a node that has enough cards with the pod's share left."""
        enough = 0
        for card in range(node.gpus):
            enough += node.left[card] >= pod.share
        return bool(enough >= pod.gpus)

    @compiled
    def score_node(pod: Record, node: Record, shared: Record) -> int:
        """Score a node by the policy."""
        return policies.score(pod, node, shared)

    @compiled
    def add_pod(pod: Record, node: Record, shared: Record) -> None:
        """Take the pod's share of its cards. One that is put back has those already, if they still exist."""
        if pod.gpus and (not pod.cards or pod.cards >> node.gpus):
            pod.cards = policies.choose_cards(pod, node, shared)
            node.arrivals += 1
        for card in range(node.gpus):
            node.left[card] -= pod.share * (pod.cards >> card & 1)

    @compiled
    def remove_pod(pod: Record, node: Record, shared: Record) -> None:
        """Give back the pod's share of its cards."""
        for card in range(node.gpus):
            node.left[card] += pod.share * (pod.cards >> card & 1)

    def _needs(self, pods: Pods) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return how many cards each pod needs, and how many thousandths of each."""
        given = pods.number(SHARE_COLUMN, SHARE_ANNOTATION, default=0)
        is_valid = (given >= 0) & (given <= WHOLE) & (given % 1 == 0)
        problem = (
            f"{SHARE_COLUMN} or {SHARE_ANNOTATION} must be whole thousandths of a GPU, from 0 to {WHOLE}"
        )
        pods.require(is_valid, problem)
        shares = np.where(is_valid, given, WHOLE).astype(np.int64)
        gpus = np.maximum(pods.requests(self.resource), shares > 0)
        return gpus, np.where(shares > 0, shares, WHOLE * (gpus > 0))


def _typical(*columns: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the most common kinds of pod, as rows of these columns, and how many pods each kind has."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:  # this is many times as fast as `np.unique` on whole rows
        values, ranks = np.unique(column, return_inverse=True)
        _, numbers = np.unique(numbers * len(values) + ranks, return_inverse=True)
    _, firsts, counts = np.unique(numbers, return_index=True, return_counts=True)
    order = np.argsort(counts, kind="stable")[::-1]  # of two kinds that are equally common, the larger first
    pods_before = np.cumsum(counts[order]) - counts[order]
    chosen = order[100 * pods_before < _TYPICAL_PERCENT * len(numbers)][:_MOST_TYPICAL]
    return np.column_stack(columns)[firsts[chosen]], counts[chosen]
