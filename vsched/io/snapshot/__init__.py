"""Snapshots: a store as one Parquet file.

What scheduling reads is in columns of its own, without repeats. The whole objects are in another column,
which loading skips.
"""
