"""Plugins that kube-scheduler has dropped, as v1.22 had them. They are off by default."""
