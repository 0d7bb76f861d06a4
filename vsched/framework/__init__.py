"""The API for plugins in Python."""

from vsched.framework.compiled import compiled
from vsched.framework.plugin import Plugin, Skip, Unschedulable, Wait
from vsched.framework.views import Nodes, Pod, quantity

__all__ = ["Nodes", "Plugin", "Pod", "Skip", "Unschedulable", "Wait", "compiled", "quantity"]
