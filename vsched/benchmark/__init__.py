"""Measuring vsched, and running the real Kubernetes components to measure it against."""
