"""Admits jobs within Kueue's quotas. These kernels have tables of their own, and know nothing of nodes."""
