"""Every change to the cluster: pods that come and go, nodes that change, and undo."""
