"""Seeded random clusters whose pods claim devices. Needs no binaries."""

from bench.differential.generator.devices.cluster import random_device_cluster

__all__ = ["random_device_cluster"]
