"""Read manifests, tables and snapshots into a store, and write files."""
