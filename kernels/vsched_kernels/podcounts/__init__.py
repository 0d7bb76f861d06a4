"""Counts the pods that a selector matches, by topology domain."""
