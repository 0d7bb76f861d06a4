"""Holds `vsched replay` against kube-scheduler, on sequences of arrivals and finishes."""
