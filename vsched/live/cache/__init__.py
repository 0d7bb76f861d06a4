"""Keeps a copy of the cluster from watches, and an engine in step with that copy."""
