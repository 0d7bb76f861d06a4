"""Asks one profile's Python plugins to filter and to score, and checks and caches their answers."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vsched.config.profile import Profile
from vsched.engine.external.columns import NodeColumns
from vsched.engine.external.errors import Expected, call, failure
from vsched.engine.external.pod_classes import PodClasses
from vsched.framework.plugin import Plugin, Skip, Unschedulable, implements
from vsched.framework.views import Nodes, Pod

Array = NDArray[Any]

# The cache is emptied when its answers, at 8 bytes for each node, would take more than this.
_CACHE_BYTES = 64 << 20
# The values of `dtype.kind` that a filter and a score may return.
_BOOLEANS = "b"
_NUMBERS = "biuf"


class PluginRunner:
    """Runs PreFilter, Filter, PreScore, Score and NormalizeScore. A plugin's failure raises CycleError.

    Arrays have an item for each node, in the order of names. A plugin that declares `reads` is asked only
    once about the pods that are equal in those fields.
    """

    def __init__(self, profile: Profile, columns: NodeColumns, pod_classes: PodClasses) -> None:
        self._profile = profile
        self._columns = columns
        self._pod_classes = pod_classes
        # By plugin, extension point and what the plugin reads of the pod: what it returned, or raised.
        self._cache: dict[Hashable, tuple[Any, Exception | None]] = {}

    def pre_filter(self, plugin: Plugin, pod: int) -> None:
        """Run a plugin's PreFilter, which may raise Skip or Unschedulable."""
        self._ask(plugin, "PreFilter", plugin.pre_filter, pod, self._nodes(plugin), (Skip, Unschedulable))

    def filter(self, plugin: Plugin, pod: int, only: int | None = None) -> tuple[Array, bool]:
        """Return which nodes pass a plugin's Filter, and whether it looked at what is on the nodes.

        `only` is the index of the one node whose answer counts, if there is just one.
        """
        nodes = self._nodes(plugin, only=only)
        answer = self._ask(plugin, "Filter", plugin.filter, pod, nodes)
        return self._checked(plugin, "Filter", answer, _BOOLEANS), nodes._looked

    def score(self, pod: int, feasible: Array) -> tuple[dict[str, Array], bool]:
        """Return each plugin's weighted scores by its name, and whether all are valid on every node.

        A score out of range is an error on a feasible node, and counts as 0 on any other.
        """
        scorers = [plugin for plugin in self._profile.externals("score") if implements(plugin, "score")]
        for plugin in self._profile.externals("preScore"):
            try:
                self._ask(plugin, "PreScore", plugin.pre_score, pod, self._nodes(plugin, feasible), Skip)
            except Skip:
                scorers = [each for each in scorers if each is not plugin]
        # As upstream, every plugin scores before any normalizes.
        raw_scores = [self._raw_scores(plugin, pod, feasible) for plugin in scorers]
        weighted = {}
        valid_everywhere = True
        for plugin, scores in zip(scorers, raw_scores, strict=True):
            if implements(plugin, "normalize_score"):
                scores = self._normalized(plugin, pod, scores, feasible)
            valid = (scores >= 0) & (scores < 101)  # a float is rounded down below
            if not valid.all():
                invalid = scores[feasible & ~valid]
                if len(invalid):
                    problem = f"it gave the score {invalid[0]}, which is not from 0 to 100"
                    raise failure(plugin, "Score", problem)
                scores = np.where(valid, scores, 0)
                valid_everywhere = False
            weighted[plugin.name] = self._profile.weights[plugin.name] * scores.astype(np.int64)
        return weighted, valid_everywhere

    def _nodes(self, plugin: Plugin, feasible: Array | None = None, only: int | None = None) -> Nodes:
        """Return a plugin's view of the nodes. If its answers are shared, it may not read what changes."""
        return Nodes(self._columns, plugin.reads is None, feasible, only)

    def _raw_scores(self, plugin: Plugin, pod: int, feasible: Array) -> Array:
        answer = self._ask(plugin, "Score", plugin.score, pod, self._nodes(plugin, feasible))
        return self._checked(plugin, "Score", answer, _NUMBERS)

    def _normalized(self, plugin: Plugin, pod: int, scores: Array, feasible: Array) -> Array:
        """Run NormalizeScore on the scores of the feasible nodes. The other nodes get 0."""
        raw = scores[feasible]
        answer = call(
            plugin, "NormalizeScore", plugin.normalize_score, Pod(self._columns.pod_columns, pod), raw
        )
        checked = self._checked(plugin, "NormalizeScore", answer, _NUMBERS, len(raw))
        normalized = np.zeros(len(scores), checked.dtype)
        normalized[feasible] = checked
        return normalized

    def _ask(
        self,
        plugin: Plugin,
        point: str,
        method: Callable[..., Any],
        pod: int,
        nodes: Nodes,
        expected: Expected = (),
    ) -> Any:
        """Call a plugin's method, or repeat what it returned or raised for a pod of the same class."""
        view = Pod(self._columns.pod_columns, pod, plugin.reads)
        if plugin.reads is None:
            return call(plugin, point, method, view, nodes, expected=expected)
        key = plugin.name, point, self._pod_classes.key(pod, plugin.reads)
        if key not in self._cache:
            if len(self._cache) * 8 * len(self._columns.slots) > _CACHE_BYTES:
                self._cache.clear()
            try:
                self._cache[key] = call(plugin, point, method, view, nodes, expected=expected), None
            except Exception as error:
                self._cache[key] = None, error
        answer, raised = self._cache[key]
        if raised:
            raise raised.with_traceback(None)
        return answer

    def _checked(
        self, plugin: Plugin, point: str, answer: Any, dtypes: str, count: int | None = None
    ) -> Array:
        """Return an answer as an array, if it has the right type and `count` items, or one for each node."""
        if count is None:
            count = len(self._columns.slots)
        array: Array = call(plugin, point, np.asarray, answer)
        if array.shape != (count,) or (count and array.dtype.kind not in dtypes):
            wanted = "booleans" if dtypes == _BOOLEANS else "numbers"
            problem = f"it must give {count} {wanted}, not {array.dtype} of shape {array.shape}"
            raise failure(plugin, point, problem)
        return array if count else array.astype(bool)  # an empty list becomes an array of floats
