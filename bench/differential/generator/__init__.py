"""Seeded random clusters over all that kube-scheduler's default plugins read. Needs no binaries."""

from bench.differential.generator.cluster import random_cluster
from bench.differential.generator.devices import random_device_cluster
from bench.differential.generator.dice import FEATURES

__all__ = ["FEATURES", "random_cluster", "random_device_cluster"]
