"""Turns decisions into API writes: bindings, evictions and pod status."""
