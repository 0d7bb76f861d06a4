"""Finds nodes that can be drained and removed together."""
