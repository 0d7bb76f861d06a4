"""Packs the pods of the jobs that wait for each choice of flavors that Kueue could give them.

Flavors with the same node labels, tolerations and Topology are one choice, since they change a pod alike.
"""

import itertools
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from vsched.cluster.gangs import pack_topologies
from vsched.cluster.packer import Packer
from vsched.columns.arrays import Ints, column
from vsched.controlplane.queues.demands import Shape
from vsched.controlplane.queues.flavors import flavor_spec, with_flavors, with_wider_keys
from vsched.controlplane.queues.hierarchy import Hierarchy, Queue
from vsched.engine.replay.admission.workloads import Workloads, number_distinct
from vsched.errors import InputError
from vsched.objects.store import Store
from vsched_kernels.columns.tables import NONE
from vsched_kernels.quota import entries

MOST_CHOICES = 64  # of one job
MOST_VARIANTS = 20_000_000  # of all pods together, each of which the clock sorts into a class


class Variants(NamedTuple):
    """What pods become under each choice of flavors."""

    counts: Ints  # by workload: how many choices it has, which is at least 1
    first: Ints  # by pod row: where its variants start, one for each choice; or NONE if it has no queue
    shapes: Ints  # by variant: the pod's row of `Tables.shapes`
    topologies: Ints  # by variant: `PodSet.topologies` of its pod set, or 0 to leave that as it is
    first_step: Ints  # as in `Admissions`
    steps: Ints

    @staticmethod
    def none(workload_count: int, pod_count: int) -> "Variants":
        """Return the variants where no pod gets a flavor."""
        empty = np.zeros(0, np.int64)
        counts, first_step = np.ones(workload_count, np.int64), np.full(workload_count, NONE)
        return Variants(counts, np.full(pod_count, NONE), empty, empty, first_step, empty)


class _Menu(NamedTuple):
    """The choices of some kinds of jobs."""

    first_step: int
    flavors: list[list[tuple[str, ...]]]  # by choice and pod set


class Choices:
    """Lists the choices of each kind. The tables of the hierarchy must have one job of each."""

    def __init__(self, store: Store, hierarchy: Hierarchy, kinds: list[tuple[Queue, Shape]]) -> None:
        self.menus: list[_Menu] = []
        self.steps: list[int] = []
        alike: dict[bytes, str] = {}
        self._stands_for = {}  # by flavor: the first that changes a pod as it does
        for name in hierarchy.flavors:
            spec = flavor_spec(store, name)
            effect = msgspec.json.encode(
                (spec.node_labels or None, spec.tolerations or None, spec.topology_name)
            )
            self._stands_for[name] = alike.setdefault(effect, name)

        known: dict[tuple[object, ...], int] = {}
        menu_of = []
        for row, (queue, shape) in enumerate(kinds):
            usable = np.zeros((len(shape.members), sum(map(len, queue.flavors))), bool)
            entries.find_usable_flavors(hierarchy.tables, row, column(usable))
            requested = tuple(
                not totals.keys().isdisjoint(group) for totals in shape.totals for group in queue.groups
            )
            key = queue, usable.tobytes(), requested, *map(tuple, shape.members)
            if key not in known:
                known[key] = self._add_menu(queue, shape, usable)
            menu_of.append(known[key])
        self.menu_of = np.array(menu_of, np.int64)  # by kind, or NONE
        self.beyond_limit = np.flatnonzero(self.menu_of == NONE)  # the kinds with too many choices

    def _add_menu(self, queue: Queue, shape: Shape, usable: Ints) -> int:
        """Add the choices of a kind and return their number among the menus, or NONE if they are too many."""
        steps = []
        searches = []  # for each search with a usable flavor: the pod sets that it changes, and its options
        count = 1
        for members, row in zip(shape.members, usable.tolist(), strict=True):
            flags = iter(row)
            for resources, flavors in zip(queue.groups, queue.flavors, strict=True):
                names = [self._stands_for[name] if next(flags) else None for name in flavors]
                options = list(dict.fromkeys(filter(None, names)))
                steps += [count * options.index(name) if name else 0 for name in names]
                if options:
                    changed = [
                        each for each in members if not shape.totals[each].keys().isdisjoint(resources)
                    ]
                    searches.append((changed, options))
                    count *= len(options)
        if count > MOST_CHOICES:
            return NONE
        flavors_by_choice = []
        # The first search has the smallest step, so its option changes the most often.
        for picks in itertools.product(*(options for _, options in reversed(searches))):
            pairs = list(zip(searches, reversed(picks), strict=True))
            flavors_by_choice.append(
                [
                    tuple(name for (changed, _), name in pairs if each in changed)
                    for each in range(len(shape.totals))
                ]
            )
        self.menus.append(_Menu(len(self.steps), flavors_by_choice))
        self.steps += steps
        return len(self.menus) - 1


def pack_variants(packer: Packer, workloads: Workloads, choices: Choices, kinds: Ints) -> Variants:
    """Pack the pods of all workloads, given each one's kind, or NONE. Those on nodes stay as they are."""
    catalog, store = packer.catalog, packer.store
    # The extra items are those that NONE indexes.
    menu_of = np.append(choices.menu_of, NONE)[kinds]
    counts = np.array([*(len(menu.flavors) for menu in choices.menus), 1])[menu_of]
    first_step = np.array([*(menu.first_step for menu in choices.menus), NONE])[menu_of]
    # By row of `pod_sets`: its place in its job, and what it asks of the topology.
    sets = catalog.pod_sets.array
    place = np.append(np.arange(len(sets)) - np.searchsorted(sets["job"], sets["job"]), 0)
    topologies, is_required = np.append(sets["topologies"], 0), np.append(sets["required"], False)

    rows = catalog.pods.array
    pods = workloads.pods[menu_of[workloads.of_pod[workloads.pods]] != NONE]
    if (total := counts[workloads.of_pod[pods]].sum()) > MOST_VARIANTS:
        raise InputError(
            f"the pods that wait for Kueue have {total:,} choices of flavors in all; "
            f"a replay takes at most {MOST_VARIANTS:,}"
        )
    is_pending = rows["node"] == NONE
    menus, pod_sets = menu_of[workloads.of_pod[pods]], rows["pod_set"][pods]
    firsts, numbers = number_distinct(
        menus,
        rows["shape"][pods],
        place[pod_sets],
        topologies[pod_sets],
        is_required[pod_sets],
        is_pending[pods],
    )
    shapes: list[int] = []
    starts, spans = [], []
    known: dict[tuple[int, tuple[str, ...]], int] = {}
    for pod, menu, pod_set in zip(*(each[firsts].tolist() for each in (pods, menus, pod_sets)), strict=True):
        starts.append(len(shapes))
        request = (
            catalog.jobs[sets["job"][pod_set]].pod_sets[place[pod_set]].topology
            if topologies[pod_set] and is_pending[pod]
            else None
        )
        for by_pod_set in choices.menus[menu].flavors:
            names = by_pod_set[place[pod_set]] if is_pending[pod] else ()
            key = int(rows["shape"][pod]), names
            if key not in known:
                known[key] = _shape_with_flavors(packer, pod, names)
            shapes.append(known[key])
            spans.append(pack_topologies(catalog, with_wider_keys(store, request, names)) if request else 0)
    first = np.full(catalog.pods.count, NONE)
    first[pods] = np.array(starts, np.int64)[numbers]
    shape_rows, span_rows, steps = (np.array(each, np.int64) for each in (shapes, spans, choices.steps))
    return Variants(counts, first, shape_rows, span_rows, np.where(counts > 1, first_step, NONE), steps)


def _shape_with_flavors(packer: Packer, pod: int, names: tuple[str, ...]) -> int:
    """Return a pod's shape on some flavors. One that is refused or not modelled stays as it is."""
    catalog = packer.catalog
    row, given = catalog.pods.array[pod], catalog.pod_objects[pod]
    rules = catalog.shape_rules[row["shape"]]
    spec = with_flavors(packer.store, given.spec, dict(zip(names, names, strict=True)))
    if spec is given.spec or rules.rejection or rules.unsupported:
        return int(row["shape"])
    return packer.shape(
        catalog.pod_namespaces[pod], replace(given, spec=spec), catalog.labels_of(row["labels"])
    )
