"""Answers the loop when it calls out, for the pods of one batch."""

import ctypes
import itertools
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from vsched.config.profile import Profile
from vsched.engine import memory
from vsched.engine.engine import Engine
from vsched.engine.external.answers import Answers, reason_of
from vsched.engine.external.columns import NodeColumns, Object
from vsched.engine.external.errors import CycleError, call, failure
from vsched.engine.external.extending import Extending
from vsched.engine.external.interrupts import Interrupts
from vsched.engine.external.kinds import Kinds
from vsched.engine.external.reservations import Reservations
from vsched.engine.spans import Ints, column
from vsched.errors import ConfigError
from vsched.framework.compiled import arguments
from vsched.framework.plugin import Plugin
from vsched.framework.views import Nodes, Pod
from vsched_kernels import hooks
from vsched_kernels.state import FEASIBLE, RESOLVABLE
from vsched_kernels.state.plugins import Compiled
from vsched_kernels.tables import DENSE_RESOURCES, NONE

_Callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
_KEPT_BYTES = 128 << 20


class Runtime:
    """It serves the engine from `attach` until another is attached, and must be kept alive that long."""

    def __init__(self, engine: Engine, reservations: Reservations | None = None) -> None:
        self._engine, self._state, self.columns = engine, engine.state, NodeColumns(engine)
        self.reservations = reservations or Reservations(engine.config)
        self._kinds, self._extending = Kinds(engine), Extending(engine, self.columns)
        self._answers = [Answers(each, self.columns, self._kinds.key) for each in engine.config.profiles]
        # By pod, of its last attempt: a message in place of the usual one, or reasons to add to it.
        self.notes: dict[int, str | Counter[str]] = {}
        self.interrupts = Interrupts(engine.state)
        self._handlers: dict[int, Callable[[int, int], int]] = {
            hooks.ANSWER: self._answer,
            hooks.NARROW: self._narrow,
            hooks.DIAGNOSE: self._diagnose,
            hooks.SCORE: self._score,
            hooks.PREEMPT: self._preempt,
            hooks.POST_FILTER: self._post_filter,
            hooks.RESERVE: self._reserve,
            hooks.RELEASE: self._release,
            hooks.RESTORE: self._restore,
            hooks.BROKEN: self._broken,
        }
        self._callback = _Callback(self._dispatch)
        self._compiled: list[tuple[Plugin, str, Ints, Ints]] = []

    @property
    def interruption(self) -> BaseException | None:
        return self.interrupts.pending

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

    def attach(self, pods: Ints) -> None:
        """`pods` are in the order of the queue."""
        s, external, profiles = self._state, self._state.external, self._engine.config.profiles
        width, filters = len(s.nodes.row), max(s.profiles.external_filters, 1)
        fields = {
            field for each in profiles for plugin in each.external.values() for field in plugin.reads or ()
        }
        external.kinds = column(self._kinds.numbers(pods, fields, len(profiles) > 1), np.int32)
        external.slots = column(np.full(external.kinds.max(initial=0) + 1, NONE, np.int32))
        # The last slot is for an answer that is not kept.
        slots = max(1, min(len(external.slots), _KEPT_BYTES // (8 * width))) + 1
        self._owners, self._turns = np.full(slots - 1, NONE), itertools.cycle(range(slots - 1))
        shapes = {
            "rejections": (slots,),
            "reasons": (slots, filters),
            "failing": (slots * filters, width // 64),
            "scores": (slots, width),
            "bonus": (width,),
            "out": (width,),
            "requests": (DENSE_RESOURCES,),
        }
        for name, shape in shapes.items():
            memory.renew(external, name, *shape)
        external.compiled = column(np.array(self._compile(), Compiled.dtype))
        external.callback = ctypes.cast(self._callback, ctypes.c_void_p).value or 0
        external.reserves = bool((s.profiles.profiles["hooks"] & hooks.RESERVE).any())

    def _compile(self) -> list[tuple[int, int, int, int, int]]:
        s, rows = self._state, []
        for index, profile in enumerate(self._engine.config.profiles):
            listed = [(each, "Filter", each.filter_kernel, 0) for each in profile.externals("filter")]
            listed += [
                (each, "Score", each.score_kernel, profile.weights[each.name])
                for each in profile.externals("score")
            ]
            for plugin, point, kernel, weight in listed:
                if kernel is None:
                    continue
                try:
                    address, values = (
                        call(plugin, point, getattr, kernel, "address"),
                        self._values(plugin, point),
                    )
                except CycleError as error:
                    raise ConfigError(" ".join(str(error).split())) from error.__cause__
                arrays = (
                    s.external.requests,
                    s.resources.allocatable,
                    s.resources.free,
                    values,
                    s.external.out,
                )
                words = np.array(arguments(*arrays), np.int64)
                self._compiled.append((plugin, point, words, values))
                rows.append((address, words.ctypes.data, index, weight, self._text(reason_of(plugin))))
        return rows

    def _values(self, plugin: Plugin, point: str) -> Ints:
        given = call(plugin, point, plugin.node_values, Nodes(self.columns, False))
        rows = np.atleast_2d(call(plugin, point, np.asarray, given, float))
        if rows.shape[1:] != self.columns.slots.shape:
            raise failure(plugin, point, f"node_values must give rows of {len(self.columns.slots)} numbers")
        values = np.zeros((len(rows), len(self._state.nodes.row)))
        values[:, self.columns.slots] = rows
        return values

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
            self.notes[pod] = str(error)
        except BaseException as error:
            self.interrupts.note(error)
        s.external.failed = True
        if event == hooks.NARROW:
            s.planes[FEASIBLE][:] = 0
        if event == hooks.ANSWER:
            s.external.rejections[len(self._owners)] = self._text("")
            return len(self._owners)
        return {hooks.RESERVE: 0, hooks.BROKEN: self._text("")}.get(event, NONE)

    @property
    def _profile(self) -> Profile:
        return self._engine.config.profiles[self._state.cycle.profile]

    def _answer(self, pod: int, _: int) -> int:
        s, external, answers = self._state, self._state.external, self._answers[self._state.cycle.profile]
        self.notes.pop(pod, None)
        verdicts = answers.filter(pod)
        scores = answers.score(pod, None) if verdicts.rejection is None else 0
        slot, position = len(self._owners), s.placements["position"][pod]
        if position != NONE and not s.profiles.profiles["hooks"][s.cycle.profile] & hooks.ANSWER_EACH:
            slot = next(self._turns)
            if self._owners[slot] != NONE:
                external.slots[self._owners[slot]] = NONE
            self._owners[slot] = external.kinds[position]
            external.slots[external.kinds[position]] = slot
        external.rejections[slot] = NONE if verdicts.rejection is None else self._text(verdicts.rejection)
        external.reasons[slot][:], external.scores[slot, self.columns.slots] = NONE, scores
        for index, (reason, failing) in enumerate(verdicts.failing):
            external.reasons[slot, index] = self._text(reason)
            external.failing[slot * external.reasons.shape[1] + index][:] = self._bits(failing)
        return slot

    def _narrow(self, pod: int, _: int) -> int:
        passed = self._extending.filter(self._manifest(pod), np.flatnonzero(self._members(FEASIBLE)))
        self._state.planes[FEASIBLE][:], self.notes[pod] = self._bits(passed), self._extending.reasons
        return 0

    def _diagnose(self, pod: int, _: int) -> int:
        self._state.planes[RESOLVABLE][:] |= self._bits(self._extending.resolvable)
        return 0

    def _score(self, pod: int, _: int) -> int:
        feasible, bonus = self._members(FEASIBLE), self._state.external.bonus
        if np.count_nonzero(feasible) > 1:
            feasible.flags.writeable = False
            total = self._answers[self._state.cycle.profile].score(pod, feasible)
            if self._engine.config.extenders:
                total += self._extending.prioritize(self._manifest(pod), np.flatnonzero(feasible))
            # The loop takes totals to be at least 0.
            bonus[self.columns.slots] += total - min(total.min(), 0)
        return 0

    def _preempt(self, pod: int, _: int) -> int:
        s = self._state
        lower = s.nodes.lowest_priority[self.columns.slots] < s.cycle.priority
        return self._extending.preempt(self._manifest(pod), np.flatnonzero(self._members(RESOLVABLE) & lower))

    def _post_filter(self, pod: int, _: int) -> int:
        for plugin in self._profile.externals("postFilter"):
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

    def _broken(self, pod: int, index: int) -> int:
        plugin, point, *_ = self._compiled[index]
        problem = "its kernel raised" + (
            ", or gave a score that is not from 0 to 100" if point == "Score" else ""
        )
        raise failure(plugin, point, problem)

    def _manifest(self, pod: int) -> Object:
        return self.columns.pod_columns.manifest(pod)

    def _name(self, slot: int) -> str:
        return str(self.columns.names[self._state.nodes.rank[slot]])

    def _text(self, text: str) -> int:
        with self._engine.catalog.lock:
            return self._engine.catalog.texts(text)

    def _members(self, plane: int) -> Ints:
        bits = np.unpackbits(self._state.planes[plane].view(np.uint8), bitorder="little")
        return np.asarray(bits[self.columns.slots].astype(bool))

    def _bits(self, nodes: Any) -> Ints:
        chosen = np.zeros(len(self._state.nodes.row), bool)
        chosen[self.columns.slots[nodes]] = True
        return np.packbits(chosen, bitorder="little").view(np.int64)
