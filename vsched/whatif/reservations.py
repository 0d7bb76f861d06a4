"""Keeps the user's Reserve plugins in step with an engine whose changes are undone."""

import numpy as np

from vsched.config.profile import Config, Profile
from vsched.engine.batch import Decisions, Status
from vsched.engine.engine import Engine
from vsched.engine.external.columns import PodColumns
from vsched.engine.external.reservations import Reservation, Reservations
from vsched.framework.views import Pod
from vsched_kernels.columns.tables import NONE


def has_reserve_plugins(config: Config) -> bool:
    """Tell whether any profile has a plugin of the user's at the Reserve extension point."""
    return any(profile.externals("reserve") for profile in config.profiles)


class ReservationTracker:
    """Calls `unreserve` and `reserve` for the pods that a question takes off their nodes and puts back.

    A batch tells plugins only about its own pods, and `Engine.undo` tells them nothing.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._columns = PodColumns(engine.catalog)
        self._reservations = Reservations(engine.config)
        # For each pod that a batch has placed: the slot of the node that plugins believe it is on, or NONE.
        self._slots: dict[int, int] = {}

    def record(self, decisions: Decisions) -> None:
        """Note the pods that a batch placed, for which it has called `reserve`."""
        placed = decisions.status == Status.Scheduled
        for pod, slot in zip(decisions.pods[placed].tolist(), decisions.node[placed].tolist(), strict=True):
            reservation = Reservation(*self._describe(pod, slot))
            self._reservations.held[reservation.pod] = reservation
            self._slots[pod] = slot

    def catch_up(self) -> None:
        """Unreserve the pods that have left their nodes, and reserve those that were put back."""
        pods = list(self._slots)
        # A pod that ran from the start reserved nothing on its own node, to which `undo` returns it.
        was_pending = self._engine.catalog.pods.array["node"][pods] == NONE
        current = np.where(was_pending, self._engine.node_of(pods), NONE).tolist()
        moved = {pod: slot for pod, slot in zip(pods, current, strict=True) if slot != self._slots[pod]}
        self._unreserve(list(moved))
        for pod, slot in moved.items():
            if slot != NONE:
                self._reservations.restore(*self._describe(pod, slot))
        self._slots |= moved

    def close(self) -> None:
        """Unreserve every pod."""
        self._unreserve(list(self._slots))
        self._slots.clear()

    def _unreserve(self, pods: list[int]) -> None:
        for pod in reversed(pods):
            self._reservations.unreserve(Pod(self._columns, pod))

    def _describe(self, pod: int, slot: int) -> tuple[Profile, Pod, str]:
        return self._engine.profile_of(pod), Pod(self._columns, pod), self._engine.node_name(slot)
