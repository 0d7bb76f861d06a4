"""What the Python module of a built-in plugin may define. Only `NAME` is required.

Each name below is the default for a plugin that leaves it out. `s` is the engine's state, from which the
function `state` of the plugin's kernels gets the plugin's own struct.

Nodes, requests, claims and volumes are packed by `vsched/cluster`. Where only one plugin reads a part, as
with images and host ports, that plugin has a function to pack it, which `vsched/cluster` calls by name.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from vsched.columns.catalog import Catalog
from vsched.config.profile import Profile
from vsched.objects.rules import Rules
from vsched.plugins.helper.cycle_view import CycleView, Detail, Explainer
from vsched.plugins.helper.sizes import Needs, Sizes
from vsched.plugins.helper.suggestions import Suggestion
from vsched_kernels.state import State

# The plugin's name in a configuration. `vsched/config/registry.py` must list it.
NAME: str
# kube-scheduler's words for each reason of the filter, by its bit of the status: 1, 2, 4 and so on.
REASONS: dict[int, str] = {}
# A table of the catalog, if the plugin has nothing to do while that is empty. The loop then skips it.
IDLE_WITHOUT: str | None = None


class PodRules(NamedTuple):
    """What a shape is packed from."""

    rules: Rules
    namespace: str
    labels: dict[str, str]  # only those that `rules.label_keys` names matter
    needs_admission: bool  # whether no API server has seen the pod


def pack_shape(catalog: Catalog, pod: PodRules) -> dict[str, int]:
    """Return the plugin's fields of `Tables.shapes`, by name. This runs once for each distinct shape."""
    return {}


def configure(s: State, catalog: Catalog, profiles: Sequence[Profile]) -> None:
    """Put the profiles' arguments, and any constant of the plugin's, in its state. This runs once."""


def resize(s: State, sizes: Sizes) -> Needs:
    """Grow the plugin's arrays to fit the tables and the nodes, and return what it needs of the core's.

    This runs whenever the catalog has gained rows other than pods, or the nodes have outgrown their slots.
    """
    return Needs()


def grow_buffers(s: State) -> None:
    """Enlarge whatever the kernel `refresh` may have run out of."""


def word_reasons(catalog: Catalog, bits: int, scalar_requests: int) -> list[str] | None:
    """Return the words for reason bits where `REASONS` is not enough, or None to go by `REASONS`.

    The words may depend on `catalog.features`, and on the pod's span of scalar requests.
    """
    return None


def word_error(catalog: Catalog, bits: int, pod: int) -> str:
    """Return the text for the reason bits of a status that is an ERROR."""
    raise NotImplementedError


def explain(cycle: CycleView) -> Explainer | None:
    """Return a function that says just why a node is refused, or None if the reason says it all."""
    return None


def suggest(cycle: CycleView, sole: dict[int, list[Detail]]) -> Iterable[Suggestion]:
    """Return changes that might get the pod past this plugin. Each is tried before a user sees it.

    `sole` has the details of the nodes that no other plugin refuses, by slot. Suggest only what works on a
    real cluster: `cycle.imposed` has what an edit of the pod cannot change.
    """
    return ()
