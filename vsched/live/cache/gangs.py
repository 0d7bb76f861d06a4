"""Keeps each gang's members, and reads what the gang needs as they and its PodGroup change."""

from vsched.controlplane.jobs.groups import read_gang
from vsched.controlplane.jobs.members import Members
from vsched.live.api.resources import gang_of
from vsched.live.cache.index import KeyIndex
from vsched.objects.jobs import BatchJob
from vsched.objects.pod import Pod
from vsched.objects.store import Key, Reference, Store


class GangCache:
    """The gangs of a store's pods, each by what `gang_of` gives for it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.members = KeyIndex[Reference]()  # those that have not ended
        self.succeeded: dict[Key, Pod] = {}  # the members that have, which the store lacks
        self._succeeded_by_gang = KeyIndex[Reference]()
        self._jobs: dict[Reference, BatchJob] = {}  # as they were read since their last change
        self.stale: dict[Reference, None] = {}  # an ordered set of those that the engine has not been told of

    def job(self, gang: Reference) -> BatchJob:
        """Return a gang as a job, with its minimums and topology requests."""
        if gang in self._jobs:
            return self._jobs[gang]
        pods = self._store[Pod]
        found = [(key, self.succeeded[key]) for key in sorted(self._succeeded_by_gang[gang])]
        found += [(key, pods[key]) for key in sorted(self.members[gang]) if key in pods]
        job = read_gang(
            self._store, gang, [Members(key[0], pod, [key[1]], [None], (0, 0)) for key, pod in found]
        )
        if self.members[gang]:
            self._jobs[gang] = job
        return job

    def index(self, key: Key, pod: Pod, *, present: bool) -> None:
        """Add a pod to its gang, if it has one, or remove it."""
        if gang := gang_of(pod):
            self.members.update(gang, key, present=present)
            self.invalidate(gang)

    def set_succeeded(self, key: Key, pod: Pod | None) -> list[Reference]:
        """Note a member that has succeeded or, with None, that it is gone. Return the gangs that change."""
        changed = []
        for version, present in ((self.succeeded.pop(key, None), False), (pod, True)):
            if version and (gang := gang_of(version)):
                self._succeeded_by_gang.update(gang, key, present=present)
                changed.append(gang)
        if pod:
            self.succeeded[key] = pod
        return changed

    def invalidate(self, gang: Reference) -> None:
        """Have a gang read again when it is next needed."""
        self._jobs.pop(gang, None)
        self.stale[gang] = None
