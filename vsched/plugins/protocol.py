"""What the Python module of a built-in plugin may define. Only `NAME` is required.

Each name below is the default for a plugin that leaves it out. `s` is the engine's state, from which the
function `state` of the plugin's kernels gets the plugin's own struct.

A plugin that reads a node, a pod's containers or its volumes also has functions that pack those. They work
on whole columns and have no common form, so `vsched/cluster` calls them by name. Claims and volumes, which
several plugins read, are packed in `vsched/cluster/volumes`.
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
# kube-scheduler's words for each reason bit of the filter's status.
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


def make_room(s: State) -> None:
    """Enlarge whatever the kernel `refresh` may have run out of."""


def word_reasons(catalog: Catalog, bits: int, scalar_requests: int) -> list[str] | None:
    """Return the words for reason bits where `REASONS` is not enough, or None to go by `REASONS`.

    The words may depend on `catalog.features`, and on the pod's span of scalar requests.
    """
    return None


def explain(cycle: CycleView) -> Explainer | None:
    """Return a function that gives the particulars of a refusal, or None if the reason says it all."""
    return None


def suggest(cycle: CycleView, sole: dict[int, Detail]) -> Iterable[Suggestion]:
    """Return changes that might get the pod past this plugin. Each is tried before a user sees it.

    `sole` has, by slot, the nodes for which one detail of this plugin's is all that stands in the way.
    """
    return ()
