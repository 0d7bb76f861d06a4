"""Rewrite the formats that came before kubescheduler.config.k8s.io/v1 as that."""
