"""The objects of one cluster, by kind and name."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from msgspec import Raw, Struct
from msgspec.structs import replace

from vsched.errors import InputError
from vsched.features import VersionSource
from vsched.objects.helm import hook_events
from vsched.objects.jobs import BatchJob
from vsched.objects.kinds import KINDS
from vsched.objects.manifests import Manifests
from vsched.objects.meta import Object
from vsched.objects.other_jobs import OtherJob
from vsched.objects.owners import Workload
from vsched.objects.pod import Pod, PodSpec
from vsched.objects.resource_claims import ResourceClaim

if TYPE_CHECKING:
    import polars as pl

    from vsched.objects.podtable import PodTable

K = TypeVar("K", bound=Object)

# A namespace, which is empty for a kind without one, and a name.
Key = tuple[str, str]
ByKind = dict[type[Object], dict[Key, Any]]
Reference = tuple[type[Object], Key]  # names one object of a store
Replaced = dict[Reference, Object | None]  # with None for a row of a table


class ObjectError(InputError):
    """An object of a store is invalid."""

    subject: Reference  # the object at fault
    problem: str  # the message without the file and the object


class SkippedJob(NamedTuple):
    """A job of a log that cannot be replayed, such as one that was cancelled before it ran."""

    namespace: str
    name: str
    arrival: int  # in microseconds
    message: str


class Provenance(Struct, rename="camel", omit_defaults=True, frozen=True):
    """What is known of some objects beyond the objects themselves. Both kinds of snapshot record it."""

    live: bool = False  # `vsched snapshot` took all of them from a cluster
    left_out: tuple[str, ...] = ()  # the kinds that it was not able to list
    # For the objects that are not read and bear on which pods exist: what is not modelled, a kind, a count.
    unmodelled: tuple[tuple[str, str, int], ...] = ()
    server_version: str | None = None  # of the API server that they were taken from
    unreadable: tuple[str, ...] = ()  # the objects that were left out, since they could not be decoded
    other_jobs: tuple[OtherJob, ...] = ()
    # Of a cluster that an answer left: the release that was used and where that came from, and the plugins.
    decided_as: tuple[str, VersionSource] | None = None
    admission_plugins: tuple[str, ...] = ()
    bad_times: tuple[str, ...] = ()  # as in Store
    empty_durations: tuple[str, ...] = ()
    skipped_jobs: tuple[SkippedJob, ...] = ()


class Store:
    """Holds the objects that have been read, each kind in input order.

    Pods are in three places: `store[Pod]` has those read as objects, `tables` those read as rows, and `made`
    those that workloads would create. An object's position is the number of pods before it in the input,
    which puts all three in one order.
    """

    def __init__(self) -> None:
        self._objects: ByKind = {kind.type: {} for kind in KINDS.values()}
        self._origins: list[tuple[str, ByKind]] = []  # each source's name and objects, for messages
        self.manifests = Manifests()  # the objects as they were written, for plugins and extenders
        self.unread: Counter[str] = Counter()  # how many objects there were of each kind that is not read
        # Those that bear on which pods exist are counted here instead, by what is not modelled and by kind.
        self.unmodelled: Counter[tuple[str, str]] = Counter()
        self.other_jobs: dict[tuple[str, str, str], OtherJob] = {}  # those among them that are jobs
        self.jobs: list[BatchJob] = []  # all that have not ended: by priority, age and the order of the input
        self.gangs: dict[Reference, BatchJob] = {}  # by what their pods name, such as a PodGroup
        self.is_live = False  # whether `vsched snapshot` gave all of the input
        self.left_out: set[str] = set()  # the kinds that it was not able to list
        # The first form of each workload that a later source changed, with its manifest.
        self.replaced_workloads: dict[Reference, tuple[Workload, Raw | bytes | None]] = {}
        self.replaced_claims: dict[Key, ResourceClaim] = {}  # likewise, the first form of each of those
        self.unreadable: list[str] = []  # the objects that it was not able to decode
        self.server_version: str | None = None  # of the API server, if a snapshot says
        self.decided_as: tuple[str, VersionSource] | None = None  # the release, if a saved cluster says
        self.admission_plugins: frozenset[str] = frozenset()  # those that are on beside the defaults
        self.tables: list[PodTable] = []
        # Messages for the rows whose times only a replay refuses, and for those that a default would mend.
        self.bad_times: list[str] = []
        self.empty_durations: list[str] = []
        self.skipped_jobs: list[SkippedJob] = []
        # For each table of nodes: their names, and a struct of the cells that only plugins read, if any.
        self.extra_node_columns: list[tuple[pl.Series, pl.Series | None]] = []
        self.made: dict[Reference, dict[Key, Pod]] = {}  # by workload
        self.pods_show_jobs = False  # whether any of `store[Pod]` has a sign of a job, by `shows_job`
        self.made_volumes = 0  # how many claims and disks those have
        self.pods_read = 0  # the position of the next object
        self.pod_positions: list[int] = []  # in the order of `store[Pod]`
        self.workload_positions: dict[Reference, int] = {}

    def __getitem__(self, kind: type[K]) -> dict[Key, K]:
        return self._objects[kind]

    def get(self, kind: type[K], name: str | None, namespace: str = "") -> K | None:
        """Return the object of a kind and name, or None."""
        return self._objects[kind].get((namespace, name or ""))

    @property
    def provenance(self) -> Provenance:
        """What a snapshot of this store must record beside its objects."""
        unmodelled = tuple((*each, count) for each, count in self.unmodelled.items())
        return Provenance(
            self.is_live,
            tuple(sorted(self.left_out)),
            unmodelled,
            self.server_version,
            tuple(self.unreadable),
            tuple(self.other_jobs.values()),
            self.decided_as,
            tuple(sorted(self.admission_plugins)),
            tuple(self.bad_times),
            tuple(self.empty_durations),
            tuple(self.skipped_jobs),
        )

    def add_provenance(self, parts: Sequence[Provenance]) -> None:
        """Take in what is known of the parts of one source. Call this before merging its objects."""
        self.server_version = next(filter(None, (each.server_version for each in parts)), self.server_version)
        self.is_live = all(each.live for each in parts) and (self.is_live or not self._origins)
        for each in parts:
            self.decided_as = each.decided_as or self.decided_as
            self.admission_plugins = self.admission_plugins.union(each.admission_plugins)
            self.left_out.update(each.left_out)
            self.unreadable += each.unreadable
            self.bad_times += each.bad_times
            self.empty_durations += each.empty_durations
            self.skipped_jobs += each.skipped_jobs
            self.other_jobs |= {(job.kind, job.namespace, job.name): job for job in each.other_jobs}
            self.unmodelled.update({(what, kind): count for what, kind, count in each.unmodelled})

    def merge(self, source: str, objects: ByKind) -> Replaced:
        """Take in one source's objects, and return the earlier ones that they replaced."""
        replaced: Replaced = {}
        for kind, found in objects.items():
            held = self._objects[kind]
            if held:
                replaced |= {(kind, key): held[key] for key in found if key in held}
            held.update(found)
        self._origins.append((source, objects))
        added = len(self[Pod]) - len(self.pod_positions)
        self.pod_positions += range(self.pods_read, self.pods_read + added)
        self.pods_read += len(objects.get(Pod, ()))
        if self.tables and objects.get(Pod):
            replaced |= self._drop_rows(objects[Pod])
        return replaced

    def merge_table(self, table: "PodTable") -> Replaced:
        """Take in a table of pods, and return the earlier ones that they replaced.

        The table's positions count from 0, and are moved past the pods that were read before it.
        """
        replaced: Replaced = {}
        if self.pods_read:
            keys = set(zip(table.rows["namespace"].to_list(), table.rows["name"].to_list(), strict=True))
            replaced = self._drop_rows(keys) | self._drop_pods(keys)
        table.rows = table.rows.with_columns(table.rows["position"] + self.pods_read)
        if len(table.rows):
            self.pods_read = table.rows["position"][-1] + 1
        self.tables.append(table)
        return replaced

    def _drop_pods(self, keys: set[Key]) -> Replaced:
        """Remove pods from `store[Pod]`, and return those that were there."""
        pods = self[Pod]
        self.manifests.forget("Pod", keys)
        kept = [key not in keys for key in pods]
        self.pod_positions = list(itertools.compress(self.pod_positions, kept))
        return {(Pod, key): pods.pop(key) for key in sorted(keys & pods.keys())}

    def _drop_rows(self, keys: Iterable[Key]) -> Replaced:
        """Remove pods from the tables, and return those that were there."""
        names = list(map("/".join, keys))
        dropped: Replaced = {}
        for table in self.tables:
            gone = (table.rows["namespace"] + "/" + table.rows["name"]).is_in(names)
            dropped |= {
                (Pod, key): None for key in table.rows.filter(gone).select("namespace", "name").rows()
            }
            table.rows = table.rows.filter(~gone)
        return dropped

    def replace_specs(self, specs: dict[Key, PodSpec]) -> None:
        """Give some pods other specs, wherever the pods are."""
        for pods in (self[Pod], *self.made.values()):
            pods.update({key: replace(pods[key], spec=specs[key]) for key in pods if key in specs})
        for table in self.tables:
            table.replace_specs(specs)

    def share_source(self, first: Reference, second: Reference) -> bool:
        """Return whether one source gave both of two objects."""
        return any(
            all(key in objects.get(kind, ()) for kind, key in (first, second)) for _, objects in self._origins
        )

    def is_helm_hook(self, kind: type[Object], key: Key) -> bool:
        """Return whether an object's manifest marks it as a hook of a Helm chart."""
        return bool(hook_events(self.manifests.metadata(kind.__name__, key)))

    def every_pod(self) -> Iterator[Pod]:
        """Iterate over the pods in all three places. A table gives its templates, and not a pod a row."""
        made = (pods.values() for pods in self.made.values())
        return itertools.chain(self[Pod].values(), *(table.templates for table in self.tables), *made)

    def release(self, kind: type[Object]) -> None:
        """Free the objects of a kind that has been packed."""
        if kind is Pod:
            # These were never written down, so they have to serve as their own manifests.
            for pods in self.made.values():
                self.manifests.supply("Pod", pods)
            self.tables = []
            self.made = {}
            self.pod_positions = []
        self._objects[kind] = {}
        for _, objects in self._origins:
            objects[kind] = {}

    def locate(self, kind: type[Object], key: Key) -> str:
        """Return an object's file and name, to start a message with."""
        if kind is Pod:
            for workload, pods in self.made.items():
                if key in pods:
                    return f"{self.locate(*workload)}: its pod"
            for table in self.tables:
                if ((table.rows["namespace"] == key[0]) & (table.rows["name"] == key[1])).any():
                    return f"{table.source}: {describe('Pod', key)}"
        name = describe(kind.__name__, key)
        for source, objects in reversed(self._origins):  # the last one to give an object counts
            if key in objects.get(kind, ()):
                return f"{source}: {name}"
        return name

    def invalid(self, kind: type[Object], key: Key, error: ValueError | str) -> ObjectError:
        """Return the error to raise for an invalid object, with its file and name in the message."""
        invalid = ObjectError(f"{self.locate(kind, key)}: {error}")
        invalid.subject = kind, key
        invalid.problem = str(error)
        return invalid


def describe(kind: str, key: Key) -> str:
    """Name an object for a message, as in "Pod shop/web-0" or "Node n1"."""
    kind = KINDS[kind].name if kind in KINDS else kind
    return f"{kind} {key[0]}/{key[1]}" if key[0] else f"{kind} {key[1]}"
