"""What a plugin is."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from vsched.engine.external.reservations import Reservations
    from vsched.framework.compiled import Compiled
    from vsched.framework.views import Nodes, Pod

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
    """Turns the pod down, with this text as the reason."""


class Skip(Exception):
    """From `pre_filter` or `pre_score`: leave out the step that follows. From `bind`: leave it to another."""


@dataclass(frozen=True)
class Wait:
    """From `permit`: hold the pod's room until `allow` or `reject` is called, or so many seconds pass."""

    seconds: float

    def __post_init__(self) -> None:
        if not self.seconds >= 0:
            raise ValueError(f"cannot wait {self.seconds} seconds")


class Plugin:
    """Override the methods of the extension points that you need. A configuration's args go to `__init__`.

    Any exception but `Unschedulable` and `Skip` fails the pod at hand, with the plugin's name in its message.
    """

    name: ClassVar[str]  # the class's, unless set
    weight: int = 1  # unless a configuration gives one
    reason: str | None = None  # of the nodes that `filter` turns down

    # The attributes of a `Pod` that the filtering and scoring methods read. Pods that are equal in these
    # share one answer, and the loop stays compiled. With None the plugin is asked about each pod, and may
    # read anything, including what the nodes hold now.
    reads: tuple[str, ...] | None = None

    # In place of `filter` or `score`: a `@compiled` function, which the loop calls for each pod.
    filter_kernel: "ClassVar[Compiled | None]" = None
    score_kernel: "ClassVar[Compiled | None]" = None

    _reservations: "Reservations | None" = None

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__

    def queue_sort(self, pod: "Pod") -> Any:
        """A key. The smallest goes first, and equal ones keep the order of priority, age and input."""
        raise NotImplementedError

    def pre_filter(self, pod: "Pod", nodes: "Nodes") -> None:
        raise NotImplementedError

    def filter(self, pod: "Pod", nodes: "Nodes") -> "ArrayLike":
        """For each node, whether the pod may go there.

        If it looks at what the nodes hold, preemption asks it again about a node without its victims.
        """
        raise NotImplementedError

    def post_filter(self, pod: "Pod", nodes: "Nodes") -> str | None:
        """When no node fits: the name of one to try again now, or None to leave it to the next plugin."""
        raise NotImplementedError

    def pre_score(self, pod: "Pod", nodes: "Nodes") -> None:
        raise NotImplementedError

    def score(self, pod: "Pod", nodes: "Nodes") -> "ArrayLike":
        """For each node, 0 to 100 unless `normalize_score` makes it so. Fractions are cut off."""
        raise NotImplementedError

    def normalize_score(self, pod: "Pod", scores: "NDArray[Any]") -> "ArrayLike":
        """Takes the scores of the feasible nodes alone, so it is called for each pod."""
        raise NotImplementedError

    def node_values(self, nodes: "Nodes") -> "ArrayLike":
        """Numbers for the compiled functions: a row, or several, with one for each node."""
        return [[0.0] * len(nodes)]

    def reserve(self, pod: "Pod", node: str) -> None:
        raise NotImplementedError

    def unreserve(self, pod: "Pod", node: str) -> None:
        """The pod has lost the node. It is called even if this plugin's `reserve` was not reached."""
        raise NotImplementedError

    def permit(self, pod: "Pod", node: str) -> Wait | None:
        raise NotImplementedError

    def pre_bind(self, pod: "Pod", node: str) -> None:
        raise NotImplementedError

    def bind(self, pod: "Pod", node: str) -> None:
        """Called only in a real cluster."""
        raise NotImplementedError

    def post_bind(self, pod: "Pod", node: str) -> None:
        raise NotImplementedError

    def waiting_pods(self) -> "list[Pod]":
        """Those that wait for this plugin's permit."""
        return self._reservations.waiting_for(self) if self._reservations else []

    def allow(self, pod: "Pod") -> None:
        if self._reservations:
            self._reservations.allow(self, pod)

    def reject(self, pod: "Pod", reason: str) -> None:
        if self._reservations:
            self._reservations.reject(self, pod, reason)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_reservations"}


# These are not methods, so that they take no names from a plugin's own attributes.
def implements(plugin: Plugin | type[Plugin], method: str) -> bool:
    kind = plugin if isinstance(plugin, type) else type(plugin)
    return getattr(kind, method) is not getattr(Plugin, method)


def points_of(plugin: Plugin | type[Plugin]) -> tuple[str, ...]:
    return tuple(
        point for point, methods in POINTS.items() if any(implements(plugin, each) for each in methods)
    )
