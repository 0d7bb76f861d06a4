"""DefaultPreemption: which pods to evict, and on which node, for a pod that fits nowhere."""
