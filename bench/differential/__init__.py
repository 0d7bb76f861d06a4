"""Differential testing: random clusters, the real kube-scheduler's decisions on them, and vsched's."""
