"""Typed Kubernetes objects, quantities and the API server's defaulting."""
