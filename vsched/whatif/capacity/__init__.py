"""How many more copies of a pod or a workload fit."""
