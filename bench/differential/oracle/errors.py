"""The error of a cluster that cannot be recorded."""


class UnrecordableError(Exception):
    """kube-scheduler has no single outcome for this cluster under the rules of a batch."""
