"""What the Deployment, ReplicaSet, StatefulSet and DaemonSet controllers do in a rollout.

Each rule decides one sync of all workloads at once, from arrays, and changes nothing itself.
"""
