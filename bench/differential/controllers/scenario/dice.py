"""The source of chance, and the features that one scenario draws on."""

import random
from collections.abc import Collection

# The share of scenarios that have each feature.
FEATURES = {
    "stateful_sets": 0.55,
    "daemon_sets": 0.3,
    "jobs": 0.4,
    "bare_pods": 0.3,
    "autoscalers": 0.25,
    "priorities": 0.45,
    "changed_classes": 0.2,
    "changed_templates": 0.35,
    "limit_ranges": 0.35,
    "quotas": 0.45,
    "budgets": 0.6,
    "unready_pods": 0.4,
    "resizes": 0.2,
    "node_names": 0.12,
    "empty_dirs": 0.4,
    "webhook": 0.25,
    "gpus": 0.3,
    "volumes": 0.2,
    "anti_affinity": 0.3,
}


class Dice(random.Random):
    """A seeded random generator that also knows which features its scenario has."""

    def __init__(self, seed: int, features: Collection[str] | None) -> None:
        super().__init__(seed)
        if features is None:
            features = [name for name, share in FEATURES.items() if self.chance(share)]
        self.features = frozenset(features)

    def chance(self, probability: float) -> bool:
        """Return True with this probability."""
        return self.random() < probability

    def has(self, feature: str, probability: float = 1.0) -> bool:
        """Return True with this probability if the scenario has the feature, and otherwise False."""
        return feature in self.features and self.chance(probability)
