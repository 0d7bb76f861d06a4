"""A store as one Parquet file. What scheduling reads is apart from the whole objects, and has no repeats."""
