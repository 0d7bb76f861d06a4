"""Seeded random scenarios: a cluster, what has happened to it, a release, and the nodes to drain or lose."""

from bench.differential.controllers.scenario.build import Scenario, loss_scenario, random_scenario
from bench.differential.controllers.scenario.dice import FEATURES

__all__ = ["FEATURES", "Scenario", "loss_scenario", "random_scenario"]
