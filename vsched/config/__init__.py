"""KubeSchedulerConfiguration to profiles."""
