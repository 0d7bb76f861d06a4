"""Asks one profile's plugins to filter and to score, and checks what they say."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vsched.config.profile import Profile
from vsched.engine.external.columns import NodeColumns
from vsched.engine.external.errors import call, failure
from vsched.engine.external.hooks import scores_late
from vsched.framework.plugin import Plugin, Skip, Unschedulable
from vsched.framework.views import Nodes, Pod

Array = NDArray[Any]

_KEPT_BYTES = 64 << 20


class Verdicts(NamedTuple):
    rejection: str | None
    failing: list[tuple[str, Array]]  # for each filter that turns down any node: its reason, and those nodes


def reason_of(plugin: Plugin) -> str:
    return plugin.reason or f"node(s) didn't satisfy plugin(s) [{plugin.name}]"


class Answers:
    """`kind` gives a key that is equal for pods that are equal in some fields."""

    def __init__(
        self, profile: Profile, columns: NodeColumns, kind: Callable[[int, tuple[str, ...]], Hashable]
    ) -> None:
        self._profile, self._columns, self._kind = profile, columns, kind
        self._kept: dict[Hashable, tuple[Any, Exception | None]] = {}

    def filter(self, pod: int) -> Verdicts:
        skipped, failing = set(), []
        for plugin in self._profile.externals("preFilter"):
            # The loop calls a kernel for every pod, so one cannot be skipped.
            expected = Unschedulable if plugin.filter_kernel else (Skip, Unschedulable)
            try:
                self._ask(plugin, "PreFilter", plugin.pre_filter, pod, None, expected)
            except Skip:
                skipped.add(plugin.name)
            except Unschedulable as refusal:
                return Verdicts(str(refusal), [])
        for plugin in self._profile.externals("filter"):
            if plugin.name in skipped or plugin.filter_kernel:
                continue
            passing = self._array(
                plugin, "Filter", self._ask(plugin, "Filter", plugin.filter, pod, None), "b"
            )
            if not passing.all():
                failing.append((reason_of(plugin), ~passing))
        return Verdicts(None, failing)

    def score(self, pod: int, feasible: Array | None) -> Array:
        """The weighted sum of the plugins that score late, given the feasible nodes; else of the rest."""
        due = {
            each.name
            for each in self._profile.external.values()
            if scores_late(each) == (feasible is not None)
        }
        for plugin in self._profile.externals("preScore"):
            try:
                if plugin.name in due:
                    self._ask(plugin, "PreScore", plugin.pre_score, pod, feasible, Skip)
            except Skip:
                due.remove(plugin.name)
        raw = [
            (
                plugin,
                self._array(plugin, "Score", self._ask(plugin, "Score", plugin.score, pod, feasible), "biuf"),
            )
            for plugin in self._profile.externals("score")
            if plugin.name in due and not plugin.score_kernel
        ]
        total, among = (
            np.zeros(len(self._columns.slots), np.int64),
            slice(None) if feasible is None else feasible,
        )
        for plugin, scores in raw:
            scores = scores[among]
            if plugin.implements("normalize_score"):
                given = call(
                    plugin,
                    "NormalizeScore",
                    plugin.normalize_score,
                    Pod(self._columns.pod_columns, pod),
                    scores,
                )
                scores = self._array(plugin, "NormalizeScore", given, "biuf", len(scores))
            if len(odd := scores[~((scores >= 0) & (scores < 101))]):
                raise failure(plugin, "Score", f"it gave the score {odd[0]}, which is not from 0 to 100")
            total[among] += self._profile.weights[plugin.name] * scores.astype(np.int64)
        return total

    def _ask(
        self,
        plugin: Plugin,
        point: str,
        method: Callable[..., Any],
        pod: int,
        feasible: Array | None,
        expected: Any = (),
    ) -> Any:
        views = (
            Pod(self._columns.pod_columns, pod, plugin.reads),
            Nodes(self._columns, plugin.reads is None, feasible),
        )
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
