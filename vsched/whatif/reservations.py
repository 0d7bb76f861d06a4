"""Keeps plugins that count what they reserve in step with an engine whose changes are taken back."""

import numpy as np

from vsched.config.profile import Config, Profile
from vsched.engine.batch import Decisions, Status
from vsched.engine.engine import Engine
from vsched.engine.external.columns import PodColumns
from vsched.engine.external.reservations import Reservation, Reservations
from vsched.framework.views import Pod
from vsched_kernels.columns.tables import NONE


def keeps_account(config: Config) -> bool:
    return any(profile.externals("reserve") for profile in config.profiles)


class Accounts:
    """A batch tells plugins about its own pods only, and `Engine.undo` tells them nothing."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._columns = engine, PodColumns(engine.catalog)
        self._reservations = Reservations(engine.config)
        self._slots: dict[int, int] = {}  # by each pod that a batch has placed: where the plugins have it

    def note(self, made: Decisions) -> None:
        placed = made.status == Status.Scheduled
        for pod, slot in zip(made.pods[placed].tolist(), made.node[placed].tolist(), strict=True):
            held = Reservation(*self._describe(pod, slot))
            self._slots[pod], self._reservations.held[held.pod] = slot, held

    def catch_up(self) -> None:
        """Unreserve the pods that have left their nodes, and reserve those that were put back."""
        pods = list(self._slots)
        # A pod that ran from the start had reserved nothing, and is moved only for one trial.
        now = np.where(
            self._engine.catalog.pods.array["node"][pods] == NONE, self._engine.node_of(pods), NONE
        ).tolist()
        moved = {pod: slot for (pod, old), slot in zip(self._slots.items(), now, strict=True) if slot != old}
        self._unreserve(list(moved))
        for pod, slot in moved.items():
            if slot != NONE:
                self._reservations.restore(*self._describe(pod, slot))
        self._slots |= moved

    def close(self) -> None:
        self._unreserve(list(self._slots))
        self._slots.clear()

    def _unreserve(self, pods: list[int]) -> None:
        for pod in reversed(pods):
            self._reservations.unreserve(Pod(self._columns, pod))

    def _describe(self, pod: int, slot: int) -> tuple[Profile, Pod, str]:
        return self._engine.profile_of(pod), Pod(self._columns, pod), self._engine.node_name(slot)
