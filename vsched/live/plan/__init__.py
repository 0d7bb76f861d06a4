"""`vsched bind`: reads a saved plan, checks it against the cluster, and applies it."""
