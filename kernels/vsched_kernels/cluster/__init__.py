"""Changes the cluster: pods that come and go, nodes that change, and the undo of any logged change."""
