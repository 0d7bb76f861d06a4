"""Interning: the append-only tables that the kernels read."""
