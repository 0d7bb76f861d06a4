"""Records what kube-scheduler v1.22 does with the plugins that later versions dropped."""
