"""Kubernetes objects as msgspec structs, with only the fields that vsched reads, and their quantities."""
