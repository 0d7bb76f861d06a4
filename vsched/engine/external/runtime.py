"""Answers the loop's callbacks. `vsched_kernels/state/callbacks.py` lists the events."""

import ctypes
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from vsched.columns.arrays import Ints, column, renew
from vsched.config.profile import Profile
from vsched.config.registry import DEFAULT_PREEMPTION
from vsched.engine import caches
from vsched.engine.engine import Engine
from vsched.engine.external.answers import PluginRunner
from vsched.engine.external.callbacks import scores_vary
from vsched.engine.external.columns import NodeColumns, Object
from vsched.engine.external.errors import CycleError, call, failure
from vsched.engine.external.extenders import ExtenderRunner
from vsched.engine.external.functions import CFunction, FunctionTable
from vsched.engine.external.interrupts import Interrupts
from vsched.engine.external.pod_classes import PodClasses
from vsched.engine.external.reservations import Reservations
from vsched.errors import ConfigError
from vsched.framework.plugin import Plugin, Skip, Unschedulable, reason_of
from vsched.framework.views import Nodes, Pod
from vsched_kernels.columns.tables import NONE
from vsched_kernels.state import FEASIBLE, RESOLVABLE, NodeSet, callbacks

# A whole message in place of a pod's usual one, or the extenders' counts of reasons to add to that.
Note = str | Counter[str]


class Runtime:
    """Runs the external plugins and the extenders of one engine, for one batch or one inspected pod."""

    def __init__(self, engine: Engine, reservations: Reservations | None = None) -> None:
        config = engine.config
        self._engine = engine
        self._state = engine.state
        self._columns = NodeColumns(engine)
        self.reservations = reservations or Reservations(config)
        self._interrupts = Interrupts(engine.state)
        self._pod_classes = PodClasses(engine)
        self._extenders = ExtenderRunner(engine, self._columns)
        self._functions = FunctionTable(engine.state, self._columns)

        # These three are by profile.
        self._plugins = [list(each.external.values()) for each in config.profiles]
        self._runners = [PluginRunner(each, self._columns, self._pod_classes) for each in config.profiles]
        self._scores_vary = [scores_vary(each, config) for each in config.profiles]

        self._notes: dict[int, tuple[int, int, Note]] = {}  # by pod: its position, its attempt and the note
        self._last_scores: dict[str, Ints] = {}  # by plugin or extender, and by node in the order of names
        self._wants_unreserve = False  # whether any profile makes reservations
        # Each handler takes the cycle's pod and the event's subject, and returns the answer for the loop.
        self._handlers: dict[int, Callable[[int, int], int]] = {
            callbacks.PRE_FILTER: self._pre_filter,
            callbacks.FILTER: self._filter,
            callbacks.EXTENDER_FILTER: self._extender_filter,
            callbacks.EXTENDER_DIAGNOSE: self._extender_diagnose,
            callbacks.SCORE: self._score,
            callbacks.EXTENDER_PREEMPT: self._extender_preempt,
            callbacks.POST_FILTER: self._post_filter,
            callbacks.RESERVE: self._reserve,
            callbacks.UNRESERVE: self._unreserve,
            callbacks.RESERVE_AGAIN: self._reserve_again,
            callbacks.FUNCTION_FAILED: self._function_failed,
        }
        self._callback = CFunction(self._dispatch)

    def row(self, pod: Pod) -> int:
        """Return the row of `Tables.pods` that a view shows."""
        return pod._row

    def sort_queue(self, pods: Ints) -> Ints:
        """Return pods in the order of the external QueueSort plugin, if any. All profiles have the same."""
        sorters = self._engine.config.profiles[0].externals("queueSort")
        if not sorters:
            return pods
        plugin = sorters[0]
        views = list(map(self._view, pods.tolist()))
        try:
            ordered = call(plugin, "QueueSort", partial(sorted, key=plugin.queue_sort), views)
        except CycleError as error:
            raise ConfigError(str(error)) from error.__cause__
        return np.array(list(map(self.row, ordered)), np.int32)

    def prepare(self, pods: Ints) -> None:
        """Describe the external plugins to the loop, and give it the class of each pod of this queue."""
        s = self._state
        external = s.external
        profiles = self._engine.config.profiles
        fields = {field for plugins in self._plugins for plugin in plugins for field in plugin.reads or ()}
        classes = self._pod_classes.numbers(pods, fields, by_scheduler=len(profiles) > 1)
        external.pod_classes = column(classes, np.int32)
        caches.renew_external_answers(s, int(classes.max(initial=0)) + 1)
        renew(external, "functions", 0)
        renew(external, "plugins", len(profiles), s.profiles.most_external)
        external.plugins["score_function"] = NONE
        for row, profile in enumerate(profiles):
            for index, plugin in enumerate(self._plugins[row]):
                external.plugins[row][index : index + 1] = self._pack_plugin(plugin, profile)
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
            with self._interrupts.deferred():
                yield
        finally:
            external.callback = external.wants_unreserve = 0
        if self._interrupts.pending:
            raise self._interrupts.pending

    def note(self, pod: int, note: Note) -> None:
        """Attach a note to the latest attempt of a pod of the queue. A later attempt makes it void."""
        position = int(self._state.placements["position"][pod])
        if position != NONE:
            self._notes[pod] = position, self._state.queue.pods["attempt"][position], note

    def notes(self, attempts: Ints) -> dict[int, Note]:
        """Return the notes that still hold, by pod, given the last attempt at each position of the queue."""
        return {
            pod: note
            for pod, (position, attempt, note) in self._notes.items()
            if attempts[position] == attempt
        }

    def last_scores(self) -> dict[str, Ints]:
        """Return the weighted scores of the pod that was scored last, by plugin or extender and by slot."""
        s = self._state
        by_slot = {}
        for name, scores in self._last_scores.items():
            by_slot[name] = np.zeros(len(s.nodes.row), np.int64)
            by_slot[name][self._columns.slots] = scores
        if s.external.has_compiled_scores:
            # The loop keeps only the sum of the compiled scores, so each function is run again.
            functions = s.external.plugins[s.cycle.profile]["score_function"].tolist()
            for plugin, function in zip(self._plugins[s.cycle.profile], functions, strict=False):
                if function != NONE:
                    by_slot[plugin.name] = self._profile.weights[plugin.name] * self._functions.rerun(
                        function
                    )
        return by_slot

    def _pack_plugin(self, plugin: Plugin, profile: Profile) -> tuple[bool, int, int, int, int]:
        """Return the fields of a plugin's `ExternalPlugin` record, and add its compiled functions."""
        filter_kernel = plugin.filter_kernel if plugin.name in profile.plugins["filter"] else None
        score_kernel = plugin.score_kernel if plugin.name in profile.plugins["score"] else None
        return (
            plugin.reads is not None,
            self._text(reason_of(plugin)),
            self._functions.add(plugin, "Filter", filter_kernel),
            self._functions.add(plugin, "Score", score_kernel),
            profile.weights.get(plugin.name, 0),
        )

    def _dispatch(self, event: int, subject: int) -> int:
        """Answer one callback. No exception may pass into the loop, so any is recorded and ends the cycle."""
        s = self._state
        pod = s.cycle.pod
        try:
            if self._interrupts.pending is None:
                try:
                    self._interrupts.catching = True
                    answer = self._handlers[event](pod, subject)
                finally:
                    self._interrupts.catching = False
                # The loop must return, so that the batch can take the refused pods off their nodes.
                s.queue.interrupted |= bool(self.reservations.refused)
                return answer
        except CycleError as error:
            self.note(pod, str(error))
        except BaseException as error:
            self._interrupts.note(error)
        s.external.failed = True
        if event == callbacks.EXTENDER_FILTER:
            s.node_sets[FEASIBLE][:] = 0
        return 0 if event == callbacks.RESERVE else NONE

    # The handlers of the events.

    def _pre_filter(self, pod: int, index: int) -> int:
        """Run one plugin's PreFilter. Return SKIP, the text of its rejection, or NONE."""
        profile = self._state.cycle.profile
        try:
            self._runners[profile].pre_filter(self._plugins[profile][index], pod)
        except Skip:
            return callbacks.SKIP
        except Unschedulable as refusal:
            return self._text(str(refusal))
        return NONE

    def _filter(self, pod: int, index: int) -> int:
        """Run one plugin's Filter into `External.out`. Return whether it looked at what is on the nodes."""
        s = self._state
        profile = s.cycle.profile
        only = None if s.external.only_node == NONE else int(s.nodes.rank[s.external.only_node])
        passing, reads_node_pods = self._runners[profile].filter(self._plugins[profile][index], pod, only)
        s.external.out[self._columns.by_name] = passing
        return reads_node_pods

    def _extender_filter(self, pod: int, _: int) -> int:
        """Take the nodes that extenders refuse out of FEASIBLE, and note their reasons."""
        passed = self._extenders.filter(self._manifest(pod), np.flatnonzero(self._mask(FEASIBLE)))
        self._state.node_sets[FEASIBLE][:] = self._bitset(passed)
        self.note(pod, self._extenders.reasons)
        return 0

    def _extender_diagnose(self, pod: int, _: int) -> int:
        """Add to RESOLVABLE the nodes that extenders refused, where preemption might help."""
        self._state.node_sets[RESOLVABLE][:] |= self._bitset(self._extenders.resolvable)
        return 0

    def _score(self, pod: int, spare_points: int) -> int:
        """Put the sum of Python's scores in the pod's answer slot. Return whether it holds for its class.

        `spare_points` is the highest score that can be added to the loop's 16-bit bounds.
        """
        s = self._state
        feasible = self._mask(FEASIBLE)
        feasible.flags.writeable = False
        self._last_scores, valid_everywhere = self._runners[s.cycle.profile].score(pod, feasible)
        if self._engine.config.extenders:
            self._last_scores |= self._extenders.prioritize(self._manifest(pod), np.flatnonzero(feasible))
        totals = sum(self._last_scores.values(), np.zeros(len(feasible), np.int64))
        # Only differences count, and the loop takes totals to be at least 0.
        totals -= totals.min()
        top_score = totals.max()
        are_small = top_score <= spare_points

        external = s.external
        external.slots["top_score"][external.slot] = top_score
        external.slots["scores_are_small"][external.slot] = are_small
        scores = external.small_scores if are_small else external.scores
        scores[external.slot][self._columns.by_name] = totals
        return valid_everywhere and not self._scores_vary[s.cycle.profile]

    def _extender_preempt(self, pod: int, _: int) -> int:
        """Return the slot of the node to preempt on, once extenders have had their say, or NONE."""
        s = self._state
        has_lower_pod = s.nodes.lowest_priority[self._columns.slots] < s.cycle.priority
        nodes = np.flatnonzero(self._mask(RESOLVABLE) & has_lower_pod)
        return self._extenders.preempt(self._manifest(pod), nodes)

    def _post_filter(self, pod: int, side: int) -> int:
        """Run PostFilter on one side of DefaultPreemption. Return the first node that is named, or NONE."""
        names = self._profile.plugins["postFilter"]
        split = names.index(DEFAULT_PREEMPTION) if DEFAULT_PREEMPTION in names else 0
        names = names[:split] if side == callbacks.BEFORE_PREEMPTION else names[split:]
        for plugin in filter(None, map(self._profile.external.get, names)):
            nodes = Nodes(self._columns, changing=True)
            node = call(plugin, "PostFilter", plugin.post_filter, self._view(pod), nodes)
            if node is None:
                continue
            if not isinstance(node, str) or node not in self._columns.index:
                raise failure(plugin, "PostFilter", f"{node!r} is not the name of a node")
            return self._columns.slot_of(node)
        return NONE

    def _reserve(self, pod: int, slot: int) -> int:
        """Run Reserve and Permit, and return 1. A refusal raises CycleError, which `_dispatch` makes a 0."""
        self.reservations.reserve(self._profile, self._view(pod), self._columns.name_of(slot))
        return 1

    def _unreserve(self, _: int, pod: int) -> int:
        """Run Unreserve for a pod that has left the node that this batch gave it."""
        self.reservations.unreserve(self._view(pod))
        return 0

    def _reserve_again(self, _: int, pod: int) -> int:
        """Run Reserve and Permit for a pod that is back on that node."""
        node = self._columns.name_of(self._state.placements["node"][pod])
        self.reservations.restore(self._engine.profile_of(pod), self._view(pod), node)
        return 0

    def _function_failed(self, _: int, function: int) -> int:
        """End the cycle with the message for a compiled function's failure."""
        raise self._functions.failure(function)

    # Conversions between what the loop has and what Python takes.

    @property
    def _profile(self) -> Profile:
        """The profile of the cycle's pod."""
        return self._engine.config.profiles[self._state.cycle.profile]

    def _view(self, pod: int) -> Pod:
        return Pod(self._columns.pod_columns, pod)

    def _manifest(self, pod: int) -> Object:
        return self._columns.pod_columns.manifest(pod)

    def _text(self, text: str) -> int:
        """Return the number of a message in the catalog, which other engines may be adding to."""
        with self._engine.catalog.lock:
            return self._engine.catalog.texts(text)

    def _mask(self, nodes: NodeSet) -> Ints:
        """Return whether each node, in the order of names, is in a node set."""
        bits = np.unpackbits(self._state.node_sets[nodes].view(np.uint8), bitorder="little")
        return np.asarray(bits[self._columns.by_name].view(bool))

    def _bitset(self, nodes: list[int]) -> Ints:
        """Return the words of a node set that has these nodes, given as indices in the order of names."""
        chosen = np.zeros(len(self._state.nodes.row), bool)
        chosen[self._columns.slots[nodes]] = True
        return np.packbits(chosen, bitorder="little").view(np.int64)
