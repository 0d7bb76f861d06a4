"""The base classes of plugins, and the signals that they give the scheduler."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from vsched.framework.compiled import Compiled
    from vsched.framework.views import Nodes, Pod, Pods

# Each extension point under its name in a configuration, with the attributes that implement it.
POINTS = {
    "queueSort": ("queue_sort",),
    "preFilter": ("pre_filter",),
    "filter": ("filter", "filter_kernel"),
    "postFilter": ("post_filter",),
    "preScore": ("pre_score",),
    "score": ("score", "score_kernel"),
    "reserve": ("reserve", "unreserve"),
    "permit": ("permit",),
    "preBind": ("pre_bind",),
    "bind": ("bind",),
    "postBind": ("post_bind",),
}

# What a plugin may list in `reads`.
POD_FIELDS = (
    "namespace",
    "name",
    "labels",
    "annotations",
    "requests",
    "scored_requests",
    "priority",
    "node_selector",
    "owner",
    "manifest",
)


class Unschedulable(Exception):
    """A plugin raises this to turn the pod down. The text is the reason."""


class Skip(Exception):
    """A plugin raises this to take no part.

    From `pre_filter` or `pre_score`, it leaves out the plugin's `filter` or `score`. From `bind`, it leaves
    the pod to the next plugin.
    """


@dataclass(frozen=True)
class Wait:
    """`permit` returns this to hold the pod's room until `allow` or `reject` is called, or the time is up."""

    seconds: float

    def __post_init__(self) -> None:
        if not self.seconds >= 0:
            raise ValueError(f"cannot wait {self.seconds} seconds")


class WaitingPods(Protocol):
    """The scheduler's record of the pods that wait at Permit. It backs the last three methods of `Plugin`."""

    def waiting_for(self, plugin: "Plugin") -> "list[Pod]": ...
    def allow(self, plugin: "Plugin", pod: "Pod") -> None: ...
    def reject(self, plugin: "Plugin", pod: "Pod", reason: str) -> None: ...


class Plugin:
    """A scheduling plugin. Override the methods of the extension points that you need.

    A configuration's args go to `__init__`.
    Any exception but `Unschedulable` and `Skip` fails the pod at hand, with the plugin's name in its message.
    """

    name: ClassVar[str]  # the name of the class, unless the class sets another
    weight: int = 1  # multiplies the scores, unless a configuration gives another
    reason: str | None = None  # what a pod's message says of the nodes that `filter` turns down

    # The attributes of a `Pod` that the filtering and scoring methods read. Pods that are equal in these
    # share one answer, and the loop stays compiled. With None the plugin is asked about each pod, and may
    # read anything, including what the nodes hold now.
    reads: tuple[str, ...] | None = None

    # In place of `filter` or `score`: a `@compiled` function, which the loop calls for each pod.
    filter_kernel: "ClassVar[Compiled | None]" = None
    score_kernel: "ClassVar[Compiled | None]" = None

    _reservations: WaitingPods | None = None  # set by the scheduler that runs the plugin

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__

    def queue_sort(self, pod: "Pod") -> Any:
        """Return a sort key. The smallest goes first; ties keep the order of priority, age and input."""
        raise NotImplementedError

    def pre_filter(self, pod: "Pod", nodes: "Nodes") -> None:
        """Prepare to filter. Raise `Unschedulable` to turn the pod down, or `Skip` to leave out `filter`."""
        raise NotImplementedError

    def filter(self, pod: "Pod", nodes: "Nodes") -> "ArrayLike":
        """Return, for each node, whether the pod may go there.

        If this reads what the nodes hold, preemption calls it again for a node without its victims.
        """
        raise NotImplementedError

    def post_filter(self, pod: "Pod", nodes: "Nodes") -> str | None:
        """Help a pod that fits nowhere: return the name of a node to try again, or None to pass."""
        raise NotImplementedError

    def pre_score(self, pod: "Pod", nodes: "Nodes") -> None:
        """Prepare to score. Raise `Skip` to leave out `score`."""
        raise NotImplementedError

    def score(self, pod: "Pod", nodes: "Nodes") -> "ArrayLike":
        """Score each node from 0 to 100, or on any scale with `normalize_score`. Fractions are cut off."""
        raise NotImplementedError

    def normalize_score(self, pod: "Pod", scores: "NDArray[Any]") -> "ArrayLike":
        """Map the feasible nodes' scores to the range 0 to 100. This is called for each pod."""
        raise NotImplementedError

    def node_values(self, nodes: "Nodes") -> "ArrayLike":
        """Return the `values` for the plugin's kernels: one or more rows, with a number for each node."""
        return [[0.0] * len(nodes)]

    def reserve(self, pod: "Pod", node: str) -> None:
        """Take note that the pod has been given a node. Raise `Unschedulable` to turn the pod down."""
        raise NotImplementedError

    def unreserve(self, pod: "Pod", node: str) -> None:
        """Undo `reserve` for a pod that has lost its node. This is called even if `reserve` was not."""
        raise NotImplementedError

    def permit(self, pod: "Pod", node: str) -> Wait | None:
        """Return None to let the pod be bound, or `Wait` to hold it. Raise `Unschedulable` to refuse it."""
        raise NotImplementedError

    def pre_bind(self, pod: "Pod", node: str) -> None:
        """Do what must be done before the pod is bound."""
        raise NotImplementedError

    def bind(self, pod: "Pod", node: str) -> None:
        """Bind the pod, or raise `Skip` to leave it to the next plugin. Offline, this is never called."""
        raise NotImplementedError

    def post_bind(self, pod: "Pod", node: str) -> None:
        """Take note that the pod has been bound."""
        raise NotImplementedError

    def waiting_pods(self) -> "list[Pod]":
        """Return the pods that this plugin's `permit` has made wait."""
        return self._reservations.waiting_for(self) if self._reservations else []

    def allow(self, pod: "Pod") -> None:
        """End a pod's wait for this plugin. The pod is bound once it waits for no other."""
        if self._reservations:
            self._reservations.allow(self, pod)

    def reject(self, pod: "Pod", reason: str) -> None:
        """Turn down a waiting pod, which frees its room."""
        if self._reservations:
            self._reservations.reject(self, pod, reason)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the running scheduler out of a pickle."""
        return {name: value for name, value in vars(self).items() if name != "_reservations"}


class CompiledPlugin(Plugin):
    """A plugin that keeps a record of each pod and each node, and whose kernels run without Python.

    The three methods `..._fields` say what the records hold at the start. Each kernel is a `@compiled`
    function `(pod, node, shared)` of three records, whose fields are attributes. A kernel that raises ends
    the run with a ConfigError.
    """

    # With these, `pod.requests`, `node.allocatable` and `node.free` have an amount for each.
    resources: tuple[str, ...] = ()
    # The extended resources that `filter_node` accounts for. NodeResourcesFit's filter passes over them.
    managed_resources: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()  # the extra columns that it reads, so that no warning calls them unread
    # Whether a node that it refuses could pass once another pod has come to it. False saves retries.
    placements_help: bool = True

    # These two only read the records. The first says whether the pod may go to the node, and the second
    # gives a score from 0 to 100.
    filter_node: "ClassVar[Compiled | None]" = None
    score_node: "ClassVar[Compiled | None]" = None
    # These two hear of every pod that comes to a node or leaves it, and may change those two records.
    add_pod: "ClassVar[Compiled | None]" = None
    remove_pod: "ClassVar[Compiled | None]" = None

    def pod_fields(self, pods: "Pods") -> "Mapping[str, ArrayLike]":
        """Return each field of a pod's record: a number or an array for each pod, or one number for all."""
        return {}

    def node_fields(self, nodes: "Nodes") -> "Mapping[str, ArrayLike]":
        """Return each field of the record of a node that has no pods, in the same way."""
        return {}

    def shared_fields(self, pods: "Pods", nodes: "Nodes") -> "Mapping[str, ArrayLike]":
        """Return each field of the one record that never changes. This is called once, on the whole input."""
        return {}

    def free_shares(self, nodes: "NDArray[Any]") -> "Mapping[str, ArrayLike]":
        """Say how fragmented the managed resources are, given the nodes' records.

        Return, by resource, a row for each node with the free share, from 0 to 1, of each of its devices.
        """
        return {}

    def requested_shares(self, pods: "NDArray[Any]") -> "Mapping[str, ArrayLike]":
        """Return, by managed resource, how many devices each pod takes, with fractions, given the records."""
        return {}


# These are not methods, so that they take no names from a plugin's own attributes.
def implements(plugin: Plugin | type[Plugin], method: str) -> bool:
    """Return whether a plugin overrides a method or a kernel of `Plugin`."""
    kind = plugin if isinstance(plugin, type) else type(plugin)
    return getattr(kind, method) is not getattr(Plugin, method)


def points_of(plugin: Plugin | type[Plugin]) -> tuple[str, ...]:
    """Return the extension points that a plugin implements, under their names in a configuration."""
    found = {point for point, methods in POINTS.items() if any(implements(plugin, each) for each in methods)}
    kind = plugin if isinstance(plugin, type) else type(plugin)
    if issubclass(kind, CompiledPlugin):
        found |= {point for point, own in (("filter", kind.filter_node), ("score", kind.score_node)) if own}
    return tuple(point for point in POINTS if point in found)


def reason_of(plugin: Plugin) -> str:
    """Return what a pod's message says of the nodes that a plugin's filter turns down."""
    return plugin.reason or f"node(s) didn't satisfy plugin(s) [{plugin.name}]"
