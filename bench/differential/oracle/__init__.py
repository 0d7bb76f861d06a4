"""The real kube-scheduler, made to follow vsched's rules of a batch."""

from bench.differential.oracle.errors import UnrecordableError
from bench.differential.oracle.record import APISERVER_FLAGS, record

__all__ = ["APISERVER_FLAGS", "UnrecordableError", "record"]
