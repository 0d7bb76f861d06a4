"""The source of chance, and the features that one cluster draws on."""

import math
import random
from collections.abc import Collection, Sequence
from typing import TypeVar

T = TypeVar("T")

# The share of clusters that have each feature. With all of them at once, hardly a pod would fit anywhere.
FEATURES = {
    "resources": 0.6,
    "taints": 0.5,
    "node_affinity": 0.5,
    "ports": 0.35,
    "images": 0.4,
    "spread": 0.55,
    "default_spread": 0.5,
    "pod_affinity": 0.55,
    "volumes": 0.45,
    "priorities": 0.7,
    "budgets": 0.6,
    "nominations": 0.4,
    "terminating": 0.45,
    "gates": 0.25,
    "admission": 0.25,
    "profiles": 0.5,
    "sampling": 0.8,  # of those over 100 nodes
}


class Dice(random.Random):
    """A seeded random generator that also knows which features its cluster has."""

    def __init__(
        self, seed: int, features: Collection[str] | None, known: Collection[str] = FEATURES
    ) -> None:
        super().__init__(seed)
        if features is None:
            features = [name for name, share in FEATURES.items() if self.chance(share)]
        if unknown := set(features) - set(known):
            raise ValueError(f"unknown features: {', '.join(sorted(unknown))}")
        self._features = frozenset(features)

    def chance(self, probability: float) -> bool:
        """Return True with this probability."""
        return self.random() < probability

    def has(self, feature: str, probability: float = 1.0) -> bool:
        """Return True with this probability if the cluster has the feature, and otherwise False."""
        return feature in self._features and self.chance(probability)

    def some(self, items: Sequence[T], fewest: int, most: int) -> list[T]:
        """Pick from `fewest` to `most` distinct items."""
        return self.sample(items, min(len(items), self.randint(fewest, most)))

    def weighted(self, weights: dict[T, float]) -> T:
        """Pick a key, with a chance in proportion to its weight."""
        return self.choices(list(weights), list(weights.values()))[0]

    def log_uniform(self, low: float, high: float) -> float:
        """Pick a number between two bounds, with each order of magnitude as likely as another."""
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def few(self) -> range:
        """Return a range that repeats something once, or now and then twice."""
        return range(1 + self.chance(0.25))
