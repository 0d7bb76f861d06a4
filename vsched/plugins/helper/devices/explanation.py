"""Says how many devices each request of a pod finds on a node, and what else is in the way."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vsched.columns.arrays import Ints, expand
from vsched.columns.table import span_rows
from vsched.objects.findings import listing
from vsched.plugins.helper.cycle_view import CycleView, Detail, Explainer
from vsched.plugins.helper.devices.allocations import claim_results
from vsched.plugins.helper.devices.supply import Constraint, Verdict, Wanted, entries_of, wanted_by
from vsched_kernels.columns.devices import ALL, INCOMPLETE, SOUND
from vsched_kernels.columns.tables import NONE
from vsched_kernels.plugins.devices import statuses
from vsched_kernels.plugins.dynamicresources import state

_MOST_NAMES = 3  # of pods or of nodes, in one detail
_OBSTACLES = {
    Verdict.TOO_SMALL: "too small for its capacity requests",
    Verdict.IN_USE: "in use",
    Verdict.TAINTED: "with a taint that it does not tolerate",
    Verdict.NO_COUNTERS: "short of shared counters",
    Verdict.NO_CAPACITY: "with too little capacity left",
}


class Shortage(NamedTuple):
    """The subject of a detail: what one alternative of a request finds on a node."""

    wanted: Wanted
    devices: Ints  # all that the node reaches
    need: int
    free: int  # how many of them it could take, constraints aside
    usable: int  # how many of those keep its constraints
    constraint: Constraint | None  # the one that leaves the fewest, if that is too few


def explain(cycle: CycleView) -> Explainer:
    """Count each request's devices on the node, and name faulty pools and claims that are held elsewhere."""
    return _NodeExplainer(cycle).details


class _NodeExplainer:
    """Explains the nodes that DynamicResources refuses in one cycle."""

    def __init__(self, cycle: CycleView) -> None:
        self._cycle = cycle
        self._catalog = cycle.catalog
        self._tables = cycle.catalog.devices
        self._requests = wanted_by(cycle)
        self._elsewhere = list(self._allocated_claims())
        self._known: dict[tuple[int, tuple[int, ...], int], list[Detail]] = {}  # nodes can reach the same

    def details(self, slot: int, bits: int) -> list[Detail]:
        """Return the particulars for one node."""
        unavailable = [detail for nodes, detail in self._elsewhere if not nodes[slot]]
        reason = bits & statuses.REASON_MASK
        if reason == statuses.NOT_AVAILABLE & statuses.REASON_MASK:
            return unavailable
        s = self._cycle.state
        node = self._catalog.nodes.array[s.nodes.row[slot]]
        amounts = self._catalog.amounts.array[span_rows(node["scalars"])]
        key = int(node["device_slices"]), tuple(amounts["resource"][amounts["amount"] > 0].tolist()), reason
        if key not in self._known:
            self._known[key] = self._search_details(*key)
        return self._known[key] + unavailable

    def _search_details(self, span: int, own_resources: tuple[int, ...], reason: int) -> list[Detail]:
        """Return why the search fails on a node with these `device_slices` and extended resources."""
        slices = self._tables.slices.array[self._catalog.ids.array[span_rows(span)]]
        devices = expand(slices["devices"])[1]
        by_request = [
            [_shortage(each, devices) for each in alternatives]
            for alternatives in self._requests
            if self._tables.requests.array["resource"][alternatives[0].request] not in own_resources
        ]
        is_short = [all(each.usable < each.need for each in found) for found in by_request]
        details = [
            self._of_request(each)._replace(implied=any(is_short) and not short)
            for found, short in zip(by_request, is_short, strict=True)
            for each in found
        ]
        if not any(is_short):
            text = self._why_not_together([each for found in by_request for each in found], reason)
            details = [each._replace(cause=text, gap=0.1) for each in (*details, Detail(text))]
        return details + [self._of_pool(each) for each in slices[slices["fault"] != SOUND]]

    def _of_request(self, found: Shortage) -> Detail:
        """Word what one alternative of a request finds."""
        wanted = found.wanted
        verdicts = wanted.verdicts[found.devices]
        counts = np.bincount(verdicts, minlength=len(Verdict)).tolist()
        in_class, matching = sum(counts[Verdict.NOT_SELECTED :]), sum(counts[Verdict.TOO_SMALL :])
        holders = self._holders_of(found.devices[np.isin(verdicts, (Verdict.IN_USE, Verdict.NO_CAPACITY))])
        among = f" of the node's {in_class}" if in_class > matching else ""
        parts = [f"{matching}{among} {'matches' if matching == 1 else 'match'}", f"{found.free} free"]
        parts += [f"{counts[verdict]} {words}" for verdict, words in _OBSTACLES.items() if counts[verdict]]
        amount = "all devices" if wanted.alternative["count"] == ALL else _devices(found.need)
        text = f"request {wanted.name} wants {amount} of class {wanted.matcher.class_name}: "
        text += ", ".join(parts) if in_class else "the node has none"
        cause = f"too few {'free' if matching >= found.need else 'matching'} devices for {wanted.name}"
        if found.constraint:
            text += f", and {found.constraint.name} leaves {found.usable}"
            cause = f"{found.constraint.name} for {wanted.name}"
        if found.usable >= found.need:
            return Detail(text, found, cause=cause, gap=0)
        if holders:
            text += f" (held by {self._pod_names(list(holders))})"
        # Of the pods that alone hold what is missing, the one that holds the least is the cheapest to move.
        enough = [pod for pod, held in holders.most_common() if held >= found.need - found.usable]
        gap = 1 - (found.usable + min(matching, found.need)) / (2 * found.need)
        return Detail(text, found, tuple(enough[-1:] or holders), cause=cause, gap=gap)

    def _why_not_together(self, found: list[Shortage], reason: int) -> str:
        """Say why the search fails though counting finds enough for each request."""
        if reason == statuses.TIMED_OUT & statuses.REASON_MASK:
            return "the search for a combination of devices reached its limit"
        rules = dict.fromkeys(constraint.name for each in found for constraint in each.wanted.constraints)
        free = np.concatenate([_free(each.wanted, each.devices) for each in found])
        if self._tables.devices.array["counters"][free].any():
            rules["the shared counters"] = None
        if self._tables.devices.array["shared"][free].any():
            rules["the capacities"] = None
        given = f", given {' and '.join(rules)}" if rules else ""
        return f"the free devices are too few for all that it asks for at once{given}"

    def _of_pool(self, fault: np.void) -> Detail:
        """Word a row of `DeviceTables.slices` that stands for the fault of a pool."""
        start = f"pool {'/'.join(self._tables.pools.values[fault['pool']])} is"
        if fault["fault"] == INCOMPLETE:
            effect = ", so it gives no devices" if self._catalog.features.skips_faulty_pools else ""
            text = f"{start} incomplete: its slices are not as many as its resourceSliceCount{effect}"
            return Detail(text, cause="an incomplete pool", gap=0)
        why = "a counter is missing or is defined twice"
        if fault["duplicate"] != NONE:
            why = f"it has two devices named {self._catalog.texts.values[fault['duplicate']]}"
        return Detail(f"{start} invalid: {why}", cause="an invalid pool", gap=0)

    def _allocated_claims(self) -> Iterator[tuple[Ints, Detail]]:
        """Yield, for each claim that has devices, the nodes that reach those and the detail for any other."""
        cycle, own = self._cycle, state(self._cycle.state)
        for at, entry in enumerate(entries_of(cycle)):
            if own.search.unallocated >> at & 1:
                continue
            nodes = cycle.members(own.available_on[at])
            names = [cycle.node_name(slot) for slot in cycle.slots if nodes[slot]]
            claim = f"ResourceClaim {'/'.join(self._tables.claim_names[entry['claim']])}"
            where = f"only on {listing(names, _MOST_NAMES)}" if names else "on no node"
            text = f"{claim} is allocated, and its devices are available {where}"
            pods, claims, _ = self._held
            users = list(dict.fromkeys(pods[claims == entry["claim"]].tolist()))
            if users:
                text += f" (used by {self._pod_names(users)})"
            elif cycle.state.devices.claims["reservations"][entry["claim"]]:
                text += " (reserved for consumers that are on no node of the input)"
            yield nodes, Detail(text, None, tuple(users), cause=f"{claim} is allocated elsewhere")

    @cached_property
    def _held(self) -> tuple[Ints, Ints, Ints]:
        """The devices that placed pods hold, as arrays of pods, ResourceClaims (or NONE) and results."""
        s, pods = self._cycle.state, self._cycle.placed
        positions, entries, results = claim_results(s, pods, np.ones(len(pods), bool))
        return pods[positions], s.tables.claim_entries["claim"][entries], s.devices.results[results]

    @cached_property
    def _holders(self) -> dict[int, list[int]]:
        """The placed pods that hold each device, by its first row."""
        pods, _, results = self._held
        holds = ~results["admin_access"]
        firsts = self._tables.devices.array["first"][results["device"][holds]]
        holders = defaultdict(list)
        for device, pod in zip(firsts.tolist(), pods[holds].tolist(), strict=True):
            holders[device].append(pod)
        return holders

    def _holders_of(self, devices: Ints) -> Counter[int]:
        """Count how many of some devices each placed pod holds."""
        firsts = self._tables.devices.array["first"][devices].tolist()
        return Counter(pod for device in firsts for pod in self._holders.get(device, ()))

    def _pod_names(self, pods: list[int]) -> str:
        return listing(list(map(self._catalog.pod_name, pods)), _MOST_NAMES)


def _free(wanted: Wanted, devices: Ints) -> Ints:
    return np.asarray(devices[wanted.verdicts[devices] == Verdict.FREE])


def _shortage(wanted: Wanted, devices: Ints) -> Shortage:
    """Count what an alternative needs and finds among a node's devices."""
    need, free = int(wanted.alternative["count"]), _free(wanted, devices)
    if need == ALL:
        # A shared device that is full is not among all.
        verdicts = wanted.verdicts[devices]
        need = max(1, int(((verdicts > Verdict.TOO_SMALL) & (verdicts != Verdict.NO_CAPACITY)).sum()))
    found = Shortage(wanted, devices, need, len(free), len(free), None)
    for constraint in wanted.constraints if len(free) >= need else ():
        values = constraint.values[free]
        _, counts = np.unique(values[values != NONE], return_counts=True)
        usable = len(counts) if constraint.distinct else int(counts.max(initial=0))
        if usable < min(need, found.usable):
            found = found._replace(usable=usable, constraint=constraint)
    return found


def _devices(count: int) -> str:
    return f"{count} device{'' if count == 1 else 's'}"
