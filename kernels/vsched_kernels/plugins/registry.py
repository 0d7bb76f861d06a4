"""The list of the built-in plugins, and the way in which each gets a state of its own."""

from collections.abc import Callable
from typing import TypeVar

from vsched_kernels.compiler import Struct, add_field
from vsched_kernels.state import State

S = TypeVar("S", bound=Struct)

# The modules of this folder, and of `vsched/plugins`, that are plugins. A plugin's number is its position
# here. The order in which they run is the profile's.
MODULES = (
    "nodeunschedulable",
    "nodename",
    "tainttoleration",
    "nodeaffinity",
    "nodeports",
    "noderesourcesfit",
    "volumerestrictions",
    "nodevolumelimits",
    "volumebinding",
    "volumezone",
    "podtopologyspread",
    "interpodaffinity",
    "noderesourcesbalancedallocation",
    "imagelocality",
    "nodedeclaredfeatures",
    "dynamicresources",
)


def number(module: str) -> int:
    """Return the number of the plugin in a module, given that module's `__name__`."""
    return MODULES.index(module.rpartition(".")[2])


def plugin_state(module: str, kind: type[S]) -> Callable[[State], S]:
    """Add a plugin's struct to `State`, and return the function that gets it, in a kernel or in Python.

    The struct starts as zeros and empty arrays. The plugin's `resize`, in `vsched/plugins`, sizes the arrays.
    """
    return add_field(State, number(module), kind)


# The filter whose answer depends only on the pod's requests and on the resources that a node has free. The
# request cache and preemption keep its answers from one pod to the next.
RESOURCE_FILTER = number("noderesourcesfit")
# The filter that allocates devices.
DEVICE_FILTER = number("dynamicresources")
# A profile's plugins that are not built in are numbered from here on.
FIRST_EXTERNAL = len(MODULES)
