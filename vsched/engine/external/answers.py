"""Asks one profile's plugins to filter and to score, and checks what they say."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vsched.config.profile import Profile
from vsched.engine.external.columns import NodeColumns
from vsched.engine.external.errors import call, failure
from vsched.framework.plugin import Plugin, Skip, Unschedulable, implements
from vsched.framework.views import Nodes, Pod

Array = NDArray[Any]

_KEPT_BYTES = 64 << 20


class Answers:
    """`kind` gives a key that is equal for pods that are equal in some fields. Methods raise CycleError."""

    def __init__(
        self, profile: Profile, columns: NodeColumns, kind: Callable[[int, tuple[str, ...]], Hashable]
    ) -> None:
        self._profile, self._columns, self._kind = profile, columns, kind
        self._kept: dict[Hashable, tuple[Any, Exception | None]] = {}

    def pre_filter(self, plugin: Plugin, pod: int) -> None:
        """Lets Skip and Unschedulable through."""
        nodes = Nodes(self._columns, plugin.reads is None)
        self._ask(plugin, "PreFilter", plugin.pre_filter, pod, nodes, (Skip, Unschedulable))

    def filter(self, plugin: Plugin, pod: int, only: int | None = None) -> tuple[Array, bool]:
        """Which nodes pass, and whether the plugin has looked at what they hold.

        `only` is the index of the one node whose answer counts.
        """
        nodes = Nodes(self._columns, plugin.reads is None, only=only)
        given = self._ask(plugin, "Filter", plugin.filter, pod, nodes)
        return self._array(plugin, "Filter", given, "b"), nodes._looked

    def score(self, pod: int, feasible: Array) -> tuple[dict[str, Array], bool]:
        """Each plugin's weighted scores, and whether they are in range on the other nodes too.

        One that is out of range there counts as 0.
        """
        due = [plugin for plugin in self._profile.externals("score") if not plugin.score_kernel]
        for plugin in self._profile.externals("preScore"):
            try:
                self._ask(plugin, "PreScore", plugin.pre_score, pod, self._nodes(plugin, feasible), Skip)
            except Skip:
                due = [each for each in due if each is not plugin]
        raw = [self._raw_scores(plugin, pod, feasible) for plugin in due]
        weighted, everywhere = {}, True
        for plugin, scores in zip(due, raw, strict=True):
            if implements(plugin, "normalize_score"):
                scores = self._normalized(plugin, pod, scores, feasible)
            if not (valid := (scores >= 0) & (scores < 101)).all():
                if len(odd := scores[feasible & ~valid]):
                    raise failure(plugin, "Score", f"it gave the score {odd[0]}, which is not from 0 to 100")
                scores, everywhere = np.where(valid, scores, 0), False
            weighted[plugin.name] = self._profile.weights[plugin.name] * scores.astype(np.int64)
        return weighted, everywhere

    def _nodes(self, plugin: Plugin, feasible: Array) -> Nodes:
        return Nodes(self._columns, plugin.reads is None, feasible)

    def _raw_scores(self, plugin: Plugin, pod: int, feasible: Array) -> Array:
        given = self._ask(plugin, "Score", plugin.score, pod, self._nodes(plugin, feasible))
        return self._array(plugin, "Score", given, "biuf")

    def _normalized(self, plugin: Plugin, pod: int, scores: Array, feasible: Array) -> Array:
        view, raw = Pod(self._columns.pod_columns, pod), scores[feasible]
        given = call(plugin, "NormalizeScore", plugin.normalize_score, view, raw)
        checked = self._array(plugin, "NormalizeScore", given, "biuf", len(raw))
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
        expected: Any = (),
    ) -> Any:
        views = Pod(self._columns.pod_columns, pod, plugin.reads), nodes
        if plugin.reads is None:
            return call(plugin, point, method, *views, expected=expected)
        key = plugin.name, point, self._kind(pod, plugin.reads)
        if key not in self._kept:
            if len(self._kept) * 8 * len(self._columns.slots) > _KEPT_BYTES:
                self._kept.clear()
            try:
                self._kept[key] = call(plugin, point, method, *views, expected=expected), None
            except Exception as error:
                self._kept[key] = None, error
        answer, raised = self._kept[key]
        if raised:
            raise raised.with_traceback(None)
        return answer

    def _array(self, plugin: Plugin, point: str, given: Any, kinds: str, count: int | None = None) -> Array:
        count = len(self._columns.slots) if count is None else count
        array: Array = call(plugin, point, np.asarray, given)
        if array.shape != (count,) or (count and array.dtype.kind not in kinds):
            wanted = "booleans" if kinds == "b" else "numbers"
            raise failure(
                plugin, point, f"it must give {count} {wanted}, not {array.dtype} of shape {array.shape}"
            )
        return array if count else array.astype(bool)
