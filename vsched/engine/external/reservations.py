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

# A profile with an external plugin at any of these needs a reservation for each pod that it places.
RESERVATION_POINTS = ("reserve", "permit", "preBind", "bind", "postBind")


@dataclass
class Reservation:
    """A pod's hold on a node, from Reserve until the pod is bound or unreserved."""

    profile: Profile
    pod: Pod
    node: str
    deadlines: dict[str, float] = field(default_factory=dict)  # by the name of each plugin that it waits for
    # The plugins that have allowed the pod before its wait began. It is None once Permit has returned.
    allowed_early: set[str] | None = field(default_factory=set)
    pre_bound: bool = False  # whether PreBind has succeeded
    refusal: str | None = None  # the pod's message, if a plugin has refused it or its wait has timed out


def _warn(pod: Pod, problem: str) -> None:
    warnings.warn(f"{pod!r}: {problem}", RuntimeWarning, stacklevel=2)


class Reservations:
    """Holds the reservations, and runs plugins on them. In a real cluster a reservation outlasts its batch.

    Any thread may end a wait. The other calls for one pod must come one at a time.
    """

    def __init__(self, config: Config, warn: Callable[[Pod, str], None] = _warn) -> None:
        self.held: dict[Pod, Reservation] = {}  # every reservation, whether or not its pod waits
        self.refused: list[Reservation] = []  # those whose pods must still be taken off their nodes
        self._waiting: dict[Pod, Reservation] = {}  # those that wait in Permit
        self._warn = warn  # is told of a failure that comes too late to fail the pod
        self._lock = threading.RLock()
        # The plugins whose `allow`, `reject` and `waiting_pods` do not lead here yet.
        self._unconnected = [plugin for profile in config.profiles for plugin in profile.external.values()]

    def reserve(self, profile: Profile, pod: Pod, node: str) -> None:
        """Run Reserve and Permit for a pod. If a plugin refuses, run Unreserve and raise CycleError."""
        # Connecting them sooner would let merely explaining a pod take them from a scheduler that is running.
        while self._unconnected:
            self._unconnected.pop()._reservations = self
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
        """Reserve again for a pod that a gang displaced and then put back. A refusal goes to `refused`."""
        try:
            self.reserve(profile, pod, node)
        except CycleError as error:
            self.refused.append(Reservation(profile, pod, node, refusal=str(error)))

    def unreserve(self, pod: Pod) -> None:
        """Drop a pod's reservation, if it has one, and run Unreserve in the reverse order of Reserve."""
        with self._lock:
            self._waiting.pop(pod, None)
            held = self.held.pop(pod, None)
            if self.refused:  # one that `restore` refused is not held
                self.refused = [each for each in self.refused if each.pod != pod]
        if held:
            for plugin in reversed(held.profile.externals("reserve")):
                if implements(plugin, "unreserve"):
                    self._notify(plugin, "Unreserve", plugin.unreserve, held)

    def find(self, pod: Pod) -> Reservation | None:
        """Return the reservation of a pod that a batch placed. One that `restore` refused is given once."""
        with self._lock:
            if pod in self.held:
                return self.held[pod]
            refused = next((each for each in self.refused if each.pod == pod), None)
            if refused:
                self.refused.remove(refused)
            return refused

    def waiting_for(self, plugin: Plugin) -> list[Pod]:
        """Return the pods that wait for a plugin to allow them."""
        with self._lock:
            return [pod for pod, held in self._waiting.items() if plugin.name in held.deadlines]

    def is_waiting(self, pod: Pod) -> bool:
        """Return whether a pod waits for any plugin."""
        with self._lock:
            return pod in self._waiting

    def allow(self, plugin: Plugin, pod: Pod) -> None:
        """End a pod's wait for one plugin. This may come before the pod's Permit has returned."""
        with self._lock:
            if held := self._waiting.get(pod):
                held.deadlines.pop(plugin.name, None)
                if not held.deadlines:
                    del self._waiting[pod]
            elif (held := self.held.get(pod)) and held.allowed_early is not None:
                held.allowed_early.add(plugin.name)

    def reject(self, plugin: Plugin, pod: Pod, reason: str) -> None:
        """Refuse a pod that waits, or whose Permit has not yet returned. Any other pod is left alone."""
        message = str(failure(plugin, "Permit", reason))
        with self._lock:
            if pod in self._waiting:
                self._refuse(self._waiting[pod], message)
            elif (held := self.held.get(pod)) and held.allowed_early is not None:
                held.refusal = message

    def expire(self, now: float) -> None:
        """Refuse each waiting pod that has reached a deadline. `now` is a reading of `time.monotonic`."""
        with self._lock:
            for held in list(self._waiting.values()):
                name = min(held.deadlines, key=held.deadlines.__getitem__)
                if held.deadlines[name] <= now:
                    self._refuse(held, f'running Permit plugin "{name}": rejected due to timeout')

    def finish_offline(self) -> None:
        """End every wait, and run each pod's binding cycle without Bind. An offline batch ends with this.

        It stops after a step that refuses a pod. The batch then withdraws that pod, and calls this again.
        """
        self.expire(math.inf)
        if self.refused:
            return
        for held in list(self.held.values()):
            try:
                if not held.pre_bound:
                    self.pre_bind(held.pod)
            except CycleError as error:
                held.refusal = str(error)
                self.refused.append(held)
        if self.refused:
            return
        for pod in list(self.held):
            self.post_bind(pod)

    def pre_bind(self, pod: Pod) -> None:
        """Run PreBind for a pod. Raises CycleError if a plugin fails."""
        held = self.held[pod]
        for plugin in held.profile.externals("preBind"):
            call(plugin, "PreBind", plugin.pre_bind, pod, held.node)
        held.pre_bound = True

    def bind(self, pod: Pod) -> bool:
        """Offer a pod to the Bind plugins in order. Return True if one binds it, or False for DefaultBinder.

        Raises CycleError if a plugin fails, or if all skip the pod and DefaultBinder is not enabled.
        """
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
        """Drop the reservation of a pod that is bound, and run PostBind."""
        held = self.held.pop(pod)
        for plugin in held.profile.externals("postBind"):
            self._notify(plugin, "PostBind", plugin.post_bind, held)

    def _begin_wait(self, held: Reservation) -> None:
        """Make a pod wait for the plugins that have yet to answer. Raises CycleError if one refused."""
        with self._lock:
            allowed = held.allowed_early or ()
            held.allowed_early = None
            if held.refusal:
                raise CycleError(held.refusal)
            for name in allowed:
                held.deadlines.pop(name, None)
            if held.deadlines:
                self._waiting[held.pod] = held

    def _refuse(self, held: Reservation, message: str) -> None:
        """End a pod's wait with a refusal."""
        del self._waiting[held.pod]
        held.refusal = message
        self.refused.append(held)

    def _notify(
        self, plugin: Plugin, point: str, method: Callable[[Pod, str], None], held: Reservation
    ) -> None:
        """Run Unreserve or PostBind. It is too late to fail the pod, so a failure is only a warning."""
        try:
            call(plugin, point, method, held.pod, held.node)
        except CycleError as error:
            self._warn(held.pod, str(error))
