"""Reserve, Permit and the binding cycle: what plugins do about a pod once it has a node."""

import math
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

from vsched.config.profile import Config, Profile
from vsched.engine.external.errors import CycleError, call, failure
from vsched.framework.plugin import Plugin, Skip, Wait, implements
from vsched.framework.views import Pod

POINTS = ("reserve", "permit", "preBind", "bind", "postBind")


@dataclass
class Reservation:
    profile: Profile
    pod: Pod
    node: str
    deadlines: dict[str, float] = field(default_factory=dict)  # by the name of each plugin that it waits for
    early: set[str] | None = field(default_factory=set)  # until Permit is over: who has allowed it
    prepared: bool = False  # by PreBind
    refusal: str | None = None


def _warn(pod: Pod, problem: str) -> None:
    warnings.warn(f"{pod!r}: {problem}", RuntimeWarning, stacklevel=2)


class Reservations:
    """A pod is here from Reserve until it is bound or unreserved. In a real cluster that outlasts a batch.

    Any thread may end a wait. The other calls for one pod must come one at a time.
    """

    def __init__(self, config: Config, warn: Callable[[Pod, str], None] = _warn) -> None:
        self.held: dict[Pod, Reservation] = {}
        self.refused: list[Reservation] = []  # while they waited; they still hold their nodes
        self._waiting: dict[Pod, Reservation] = {}
        self._warn, self._lock = warn, threading.RLock()
        self._unclaimed = [plugin for profile in config.profiles for plugin in profile.external.values()]

    def reserve(self, profile: Profile, pod: Pod, node: str) -> None:
        """Raises CycleError, and then nothing is held."""
        # Not before, or merely explaining a pod would take the plugins from those that wait here.
        while self._unclaimed:
            self._unclaimed.pop()._reservations = self
        held = self.held[pod] = Reservation(profile, pod, node)
        try:
            for plugin in profile.externals("reserve"):
                if implements(plugin, "reserve"):
                    call(plugin, "Reserve", plugin.reserve, pod, node)
            for plugin in profile.externals("permit"):
                answer = call(plugin, "Permit", plugin.permit, pod, node)
                if isinstance(answer, Wait):
                    held.deadlines[plugin.name] = time.monotonic() + answer.seconds
                elif answer is not None:
                    raise failure(plugin, "Permit", f"it must return None or a Wait, not {answer!r}")
            self._begin_wait(held)
        except CycleError:
            self.unreserve(pod)
            raise

    def restore(self, profile: Profile, pod: Pod, node: str) -> None:
        """Reserve again for a pod that a gang displaced and then put back."""
        try:
            self.reserve(profile, pod, node)
        except CycleError as error:
            self.refused.append(Reservation(profile, pod, node, refusal=str(error)))

    def unreserve(self, pod: Pod) -> None:
        with self._lock:
            self._waiting.pop(pod, None)
            held = self.held.pop(pod, None)
            if self.refused:  # one that `restore` refused is not held
                self.refused = [each for each in self.refused if each.pod != pod]
        if held:
            for plugin in reversed(held.profile.externals("reserve")):
                if implements(plugin, "unreserve"):
                    self._notify(plugin, "Unreserve", held)

    def find(self, pod: Pod) -> Reservation | None:
        """For a pod that a batch has placed. One that `restore` refused is given out once."""
        with self._lock:
            found = self.held.get(pod) or next((each for each in self.refused if each.pod == pod), None)
            if found and pod not in self.held:
                self.refused.remove(found)
            return found

    def waiting_for(self, plugin: Plugin) -> list[Pod]:
        with self._lock:
            return [pod for pod, held in self._waiting.items() if plugin.name in held.deadlines]

    def is_waiting(self, pod: Pod) -> bool:
        with self._lock:
            return pod in self._waiting

    def allow(self, plugin: Plugin, pod: Pod) -> None:
        with self._lock:
            if held := self._waiting.get(pod):
                held.deadlines.pop(plugin.name, None)
                if not held.deadlines:
                    del self._waiting[pod]
            elif (held := self.held.get(pod)) and held.early is not None:
                held.early.add(plugin.name)

    def reject(self, plugin: Plugin, pod: Pod, reason: str) -> None:
        message = str(failure(plugin, "Permit", reason))
        with self._lock:
            if pod in self._waiting:
                self._refuse(self._waiting[pod], message)
            elif (held := self.held.get(pod)) and held.early is not None:
                held.refusal = message

    def expire(self, now: float) -> None:
        with self._lock:
            for held in list(self._waiting.values()):
                name = min(held.deadlines, key=held.deadlines.__getitem__)
                if held.deadlines[name] <= now:
                    self._refuse(held, f'running Permit plugin "{name}": rejected due to timeout')

    def settle(self) -> None:
        """Offline, at the end of the queue: waits expire, and then the binding cycle runs, all but Bind."""
        self.expire(math.inf)
        for held in [] if self.refused else list(self.held.values()):
            try:
                if not held.prepared:
                    self.pre_bind(held.pod)
            except CycleError as error:
                held.refusal = str(error)
                self.refused.append(held)
        for pod in [] if self.refused else list(self.held):
            self.post_bind(pod)

    def pre_bind(self, pod: Pod) -> None:
        """Raises CycleError."""
        held = self.held[pod]
        for plugin in held.profile.externals("preBind"):
            call(plugin, "PreBind", plugin.pre_bind, pod, held.node)
        held.prepared = True

    def bind(self, pod: Pod) -> bool:
        """Whether a plugin has bound the pod. Raises CycleError."""
        held = self.held[pod]
        names = held.profile.plugins["bind"]
        for plugin in held.profile.externals("bind"):
            if "DefaultBinder" in names[: names.index(plugin.name)]:
                break
            try:
                call(plugin, "Bind", plugin.bind, pod, held.node, expected=Skip)
            except Skip:
                continue
            return True
        if "DefaultBinder" not in names:
            raise CycleError("every Bind plugin skipped the pod")
        return False

    def post_bind(self, pod: Pod) -> None:
        held = self.held.pop(pod)
        for plugin in held.profile.externals("postBind"):
            self._notify(plugin, "PostBind", held)

    def _begin_wait(self, held: Reservation) -> None:
        """Another thread may have answered already."""
        with self._lock:
            allowed, held.early = held.early or (), None
            if held.refusal:
                raise CycleError(held.refusal)
            for name in allowed:
                held.deadlines.pop(name, None)
            if held.deadlines:
                self._waiting[held.pod] = held

    def _refuse(self, held: Reservation, message: str) -> None:
        del self._waiting[held.pod]
        held.refusal = message
        self.refused.append(held)

    def _notify(self, plugin: Plugin, point: str, held: Reservation) -> None:
        """At these two points it is too late to fail the pod."""
        try:
            call(
                plugin,
                point,
                plugin.unreserve if point == "Unreserve" else plugin.post_bind,
                held.pod,
                held.node,
            )
        except CycleError as error:
            self._warn(held.pod, str(error))
