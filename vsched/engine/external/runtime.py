"""Answers the loop when it calls out, for the pods of one batch."""

import ctypes
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from vsched.columns.arrays import Ints, column, renew
from vsched.config.profile import Profile
from vsched.config.registry import DEFAULT_PREEMPTION
from vsched.engine import caches
from vsched.engine.engine import Engine
from vsched.engine.external.answers import Answers
from vsched.engine.external.callbacks import scores_late
from vsched.engine.external.columns import NodeColumns, Object
from vsched.engine.external.errors import CycleError, call, failure
from vsched.engine.external.extending import Extending
from vsched.engine.external.functions import CFunction, Functions
from vsched.engine.external.interrupts import Interrupts
from vsched.engine.external.pod_classes import PodClasses
from vsched.engine.external.reservations import Reservations
from vsched.errors import ConfigError
from vsched.framework.plugin import Plugin, Skip, Unschedulable
from vsched.framework.views import Nodes, Pod
from vsched_kernels.columns.tables import NONE
from vsched_kernels.state import FEASIBLE, RESOLVABLE, callbacks

# A message in place of a pod's usual one, or reasons to add to that.
Note = str | Counter[str]


class Runtime:
    """Runs the external plugins and the extenders of one engine, for one batch or one inspected pod."""

    def __init__(self, engine: Engine, reservations: Reservations | None = None) -> None:
        self._engine, self._state, self.columns = engine, engine.state, NodeColumns(engine)
        self.reservations = reservations or Reservations(engine.config)
        self._pod_classes, self._extending = PodClasses(engine), Extending(engine, self.columns)
        self._answers = [
            Answers(each, self.columns, self._pod_classes.key) for each in engine.config.profiles
        ]
        self._plugins = [list(each.external.values()) for each in engine.config.profiles]
        self._scores_late = [scores_late(each, engine.config) for each in engine.config.profiles]
        self._functions = Functions(engine.state, self.columns)
        self._notes: dict[int, tuple[int, int, Note]] = {}  # by pod, with its position and attempt
        self._scores: dict[str, Ints] = {}  # the last that were asked for
        self.interrupts = Interrupts(engine.state)
        self._handlers: dict[int, Callable[[int, int], int]] = {
            callbacks.PRE_FILTER: self._pre_filter,
            callbacks.FILTER: self._filter,
            callbacks.EXTENDER_FILTER: self._narrow,
            callbacks.EXTENDER_DIAGNOSE: self._diagnose,
            callbacks.SCORE: self._score,
            callbacks.EXTENDER_PREEMPT: self._preempt,
            callbacks.POST_FILTER: self._post_filter,
            callbacks.RESERVE: self._reserve,
            callbacks.UNRESERVE: self._release,
            callbacks.RESERVE_AGAIN: self._restore,
            callbacks.FUNCTION_FAILED: self._broken,
        }
        self._wants_unreserve = False
        self._callback = CFunction(self._dispatch)

    def pod(self, row: int) -> Pod:
        return Pod(self.columns.pod_columns, row)

    def row(self, pod: Pod) -> int:
        return pod._row

    def sorted(self, pods: Ints) -> Ints:
        """By the QueueSort plugin, which all profiles share."""
        if not (sorters := self._engine.config.profiles[0].externals("queueSort")):
            return pods
        plugin, views = sorters[0], list(map(self.pod, pods.tolist()))
        try:
            return np.array(
                list(map(self.row, call(plugin, "QueueSort", partial(sorted, key=plugin.queue_sort), views))),
                np.int32,
            )
        except CycleError as error:
            raise ConfigError(str(error)) from error.__cause__

    def prepare(self, pods: Ints) -> None:
        """`pods` are in the order of the queue."""
        s, external, profiles = self._state, self._state.external, self._engine.config.profiles
        fields = {field for plugins in self._plugins for plugin in plugins for field in plugin.reads or ()}
        external.pod_classes = column(self._pod_classes.numbers(pods, fields, len(profiles) > 1), np.int32)
        caches.renew_external_answers(s, int(external.pod_classes.max(initial=0)) + 1)
        renew(external, "functions", 0)
        renew(external, "plugins", len(profiles), s.profiles.most_external)
        external.plugins["score_function"] = NONE
        for row, profile in enumerate(profiles):
            for index, plugin in enumerate(self._plugins[row]):
                external.plugins[row][index : index + 1] = self._describe(plugin, profile)
        external.has_compiled_scores = False
        self._wants_unreserve = bool((s.profiles.profiles["callbacks"] & callbacks.RESERVE).any())

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Let kernels call this runtime within the block. At its end, raise what interrupted a plugin.

        The state has the callback's address only meanwhile, so no kernel can call one that Python has freed.
        """
        external = self._state.external
        external.callback = ctypes.cast(self._callback, ctypes.c_void_p).value or 0
        external.wants_unreserve = self._wants_unreserve
        try:
            with self.interrupts.deferred():
                yield
        finally:
            external.callback = external.wants_unreserve = 0
        if self.interrupts.pending:
            raise self.interrupts.pending

    def _describe(self, plugin: Plugin, profile: Profile) -> tuple[bool, int, int, int, int]:
        """A row of `External.plugins`."""
        filters, scores = (plugin.name in profile.plugins[point] for point in ("filter", "score"))
        return (
            plugin.reads is not None,
            self._text(plugin.reason or f"node(s) didn't satisfy plugin(s) [{plugin.name}]"),
            self._functions.add(plugin, "Filter", plugin.filter_kernel if filters else None),
            self._functions.add(plugin, "Score", plugin.score_kernel if scores else None),
            profile.weights.get(plugin.name, 0),
        )

    def note(self, pod: int, note: Note) -> None:
        """It holds until the pod's next attempt."""
        if (position := int(self._state.placements["position"][pod])) != NONE:
            self._notes[pod] = position, self._state.queue.pods["attempt"][position], note

    def notes(self, attempts: Ints) -> dict[int, Note]:
        """By pod, given the last attempt at each position."""
        return {pod: note for pod, (at, attempt, note) in self._notes.items() if attempts[at] == attempt}

    def last_scores(self) -> dict[str, Ints]:
        """By plugin or extender and slot: the weighted scores of the pod that was last asked about."""
        s, found = self._state, {}
        for name, scores in self._scores.items():
            found[name] = np.zeros(len(s.nodes.row), np.int64)
            found[name][self.columns.slots] = scores
        rows = s.external.plugins[s.cycle.profile]
        for plugin, function in zip(
            self._plugins[s.cycle.profile], rows["score_function"].tolist(), strict=False
        ):
            if function != NONE and s.external.has_compiled_scores:
                found[plugin.name] = self._profile.weights[plugin.name] * self._functions.rerun(function)
        return found

    def _dispatch(self, event: int, subject: int) -> int:
        s, pod = self._state, self._state.cycle.pod
        try:
            if self.interrupts.pending is None:
                try:
                    self.interrupts.catching = True
                    result = self._handlers[event](pod, subject)
                finally:
                    self.interrupts.catching = False
                s.queue.interrupted |= bool(self.reservations.refused)
                return result
        except CycleError as error:
            self.note(pod, str(error))
        except BaseException as error:
            self.interrupts.note(error)
        s.external.failed = True
        if event == callbacks.EXTENDER_FILTER:
            s.node_sets[FEASIBLE][:] = 0
        return 0 if event == callbacks.RESERVE else NONE

    @property
    def _profile(self) -> Profile:
        return self._engine.config.profiles[self._state.cycle.profile]

    def _pre_filter(self, pod: int, index: int) -> int:
        profile = self._state.cycle.profile
        try:
            self._answers[profile].pre_filter(self._plugins[profile][index], pod)
        except Skip:
            return callbacks.SKIP
        except Unschedulable as refusal:
            return self._text(str(refusal))
        return NONE

    def _filter(self, pod: int, index: int) -> int:
        s, profile = self._state, self._state.cycle.profile
        only = None if s.external.only_node == NONE else int(s.nodes.rank[s.external.only_node])
        passing, looked = self._answers[profile].filter(self._plugins[profile][index], pod, only)
        s.external.out[self.columns.by_name] = passing
        return looked

    def _narrow(self, pod: int, _: int) -> int:
        passed = self._extending.filter(self._manifest(pod), np.flatnonzero(self._members(FEASIBLE)))
        self._state.node_sets[FEASIBLE][:] = self._bits(passed)
        self.note(pod, self._extending.reasons)
        return 0

    def _diagnose(self, pod: int, _: int) -> int:
        self._state.node_sets[RESOLVABLE][:] |= self._bits(self._extending.resolvable)
        return 0

    def _score(self, pod: int, headroom: int) -> int:
        s, feasible = self._state, self._members(FEASIBLE)
        feasible.flags.writeable = False
        self._scores, everywhere = self._answers[s.cycle.profile].score(pod, feasible)
        if self._engine.config.extenders:
            self._scores |= self._extending.prioritize(self._manifest(pod), np.flatnonzero(feasible))
        total = sum(self._scores.values(), np.zeros(len(feasible), np.int64))
        # Only differences count, and the loop takes totals to be at least 0.
        total -= total.min()
        external, slot, top = s.external, s.external.slot, total.max()
        external.slots["top_score"][slot], external.slots["scores_are_small"][slot] = top, top <= headroom
        (external.small_scores if top <= headroom else external.scores)[slot][self.columns.by_name] = total
        return everywhere and not self._scores_late[s.cycle.profile]

    def _preempt(self, pod: int, _: int) -> int:
        s = self._state
        lower = s.nodes.lowest_priority[self.columns.slots] < s.cycle.priority
        return self._extending.preempt(self._manifest(pod), np.flatnonzero(self._members(RESOLVABLE) & lower))

    def _post_filter(self, pod: int, which: int) -> int:
        names = self._profile.plugins["postFilter"]
        middle = names.index(DEFAULT_PREEMPTION) if DEFAULT_PREEMPTION in names else 0
        due = names[:middle] if which == callbacks.BEFORE_PREEMPTION else names[middle:]
        for plugin in filter(None, map(self._profile.external.get, due)):
            name = call(plugin, "PostFilter", plugin.post_filter, self.pod(pod), Nodes(self.columns, True))
            if name is not None:
                if not isinstance(name, str) or name not in self.columns.index:
                    raise failure(plugin, "PostFilter", f"{name!r} is not the name of a node")
                return int(self.columns.slots[self.columns.index[name]])
        return NONE

    def _reserve(self, pod: int, slot: int) -> int:
        self.reservations.reserve(self._profile, self.pod(pod), self._name(slot))
        return 1

    def _release(self, _: int, pod: int) -> int:
        self.reservations.unreserve(self.pod(pod))
        return 0

    def _restore(self, _: int, pod: int) -> int:
        s = self._state
        profile = s.profiles.by_scheduler[s.tables.shapes["scheduler"][s.tables.pods["shape"][pod]]]
        self.reservations.restore(
            self._engine.config.profiles[profile], self.pod(pod), self._name(s.placements["node"][pod])
        )
        return 0

    def _broken(self, _: int, function: int) -> int:
        raise self._functions.failure(function)

    def _manifest(self, pod: int) -> Object:
        return self.columns.pod_columns.manifest(pod)

    def _name(self, slot: int) -> str:
        return str(self.columns.names[self._state.nodes.rank[slot]])

    def _text(self, text: str) -> int:
        with self._engine.catalog.lock:
            return self._engine.catalog.texts(text)

    def _members(self, plane: int) -> Ints:
        bits = np.unpackbits(self._state.node_sets[plane].view(np.uint8), bitorder="little")
        return np.asarray(bits[self.columns.by_name].view(bool))

    def _bits(self, nodes: Any) -> Ints:
        chosen = np.zeros(len(self._state.nodes.row), bool)
        chosen[self.columns.slots[nodes]] = True
        return np.packbits(chosen, bitorder="little").view(np.int64)
