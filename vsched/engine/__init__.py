"""The state of a cluster, the driver of the compiled loop, and what it decides."""
