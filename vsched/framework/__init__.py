"""The API for plugins in Python."""

from vsched.framework.compiled import compiled
from vsched.framework.plugin import CompiledPlugin, Plugin, Skip, Unschedulable, Wait
from vsched.framework.views import Nodes, Pod, Pods, quantity

__all__ = [
    "CompiledPlugin",
    "Nodes",
    "Plugin",
    "Pod",
    "Pods",
    "Skip",
    "Unschedulable",
    "Wait",
    "compiled",
    "quantity",
]
