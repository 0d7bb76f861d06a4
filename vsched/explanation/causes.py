"""The particulars behind each filter's verdict on a node: the numbers, the taint, the pod."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vsched import plugins
from vsched.columns import selectors
from vsched.columns.table import span_rows
from vsched.columns.tags import DENSE_RESOURCES, Space
from vsched.engine.spans import Ints, column
from vsched.explanation.turn import Turn
from vsched.objects.affinity import NodeAffinity
from vsched.objects.node import Taint
from vsched.objects.quantity import format_amount
from vsched.objects.selectors import NodeRequirement, NodeSelectorTerm
from vsched.plugins import noderesourcesfit
from vsched_kernels import entries
from vsched_kernels.plugins import interpodaffinity, nodeaffinity, podtopologyspread, volumerestrictions
from vsched_kernels.state.plugins import Probes
from vsched_kernels.tables import NONE
from vsched_kernels.verdicts import REASONS

_NOMINEES = "counting the pods nominated to this node"
_REASONS = dict(zip(plugins.NAMES, plugins.REASONS, strict=True))


class Cause(NamedTuple):
    plugin: str
    reason: str  # in kube-scheduler's words
    detail: str
    # What a change would have to act on: a resource and how much is free, a taint, a constraint's row and
    # the skew that it would have to allow, or the pods in the way.
    subject: tuple[str, int] | Taint | tuple[int, int] | list[int] | None = None


class _Found(NamedTuple):
    detail: str
    subject: tuple[str, int] | Taint | tuple[int, int] | list[int] | None = None
    reason: str | None = None


# Takes a node's slot and the bits of its verdict.
_Finder = Callable[[int, int], list[_Found]]


def find_causes(turn: Turn) -> dict[int, list[Cause]]:
    """By slot, in the order of the profile's filters."""
    causes, order = defaultdict(list), [name for name, verdicts in turn.verdicts.items() if verdicts.any()]
    # Matching node selectors ends the cycle that the others read, so NodeAffinity comes last.
    for name in sorted(order, key=lambda each: each == "NodeAffinity"):
        finder = _FINDERS.get(name, _external)(turn)
        for slot in np.flatnonzero(turn.verdicts[name]).tolist():
            bits = int(turn.verdicts[name][slot]) & REASONS
            reason = ", ".join(text for bit, text in _REASONS.get(name, {}).items() if bits & bit)
            for found in finder(slot, bits) or [_Found(_NOMINEES)]:
                causes[slot].append(Cause(name, found.reason or reason, found.detail, found.subject))
    for each in causes.values():
        each.sort(key=lambda cause: order.index(cause.plugin))
    return dict(causes)


def _cordon(turn: Turn) -> _Finder:
    return lambda slot, bits: [_Found("the node is cordoned")]


def _taints(turn: Turn) -> _Finder:
    s = turn.state
    untolerated = column(np.zeros(len(s.tables.taints), np.uint8))
    entries.untolerated_taints(s, int(s.tables.shapes["tolerations"][turn.shape]), untolerated)
    taints = {
        int(s.tables.taints["tag"][row]): turn.catalog.taint_names.values[row]
        for row in np.flatnonzero(untolerated)
    }
    return lambda slot, bits: [
        _Found(f"does not tolerate {taints[tag]}", taints[tag])
        for tag in turn.tags(slot)
        if tag in taints and taints[tag].effect != "PreferNoSchedule"
    ]


def _node_affinity(turn: Turn) -> _Finder:
    tags, profile = turn.catalog.tags, turn.profile
    matches: dict[NodeRequirement, Ints] = {}

    def unmet(slot: int, requirements: tuple[NodeRequirement, ...], field: bool = False) -> list[str]:
        for each in requirements:
            if each not in matches:
                term = NodeSelectorTerm(match_fields=(each,)) if field else NodeSelectorTerm((each,))
                matches[each] = turn.matching(selectors.node_term(tags, term))
        return [
            describe_requirement(each)
            + ("" if field else _has(turn.label(slot, tags.of(Space.LABEL, each.key))))
            for each in requirements
            if not matches[each][slot]
        ]

    def find(slot: int, bits: int) -> list[_Found]:
        enforced = bits & nodeaffinity.ENFORCED
        affinity = (
            profile.added_affinity if enforced else turn.rules.affinity.node_affinity
        ) or NodeAffinity()
        labels = {} if enforced else turn.rules.node_selector
        texts = unmet(slot, tuple(NodeRequirement(key, "In", (value,)) for key, value in labels.items()))
        terms = [
            " and ".join(
                unmet(slot, term.match_expressions or ()) + unmet(slot, term.match_fields or (), True)
            )
            if term.match_expressions or term.match_fields
            else "an empty term"
            for term in (
                affinity.required.node_selector_terms or (NodeSelectorTerm(),) if affinity.required else ()
            )
        ]
        return [
            _Found(f"needs {text}")
            for text in texts + ([", or ".join(terms)] if terms and all(terms) else [])
        ]

    return find


def describe_requirement(wanted: NodeRequirement) -> str:
    values = wanted.values or ()
    if wanted.operator == "In" and len(values) == 1:
        return f"{wanted.key}={values[0]}"
    return f"{wanted.key} {wanted.operator}" + (f" ({', '.join(values)})" if values else "")


def _has(value: str | None) -> str:
    return " (has no such label)" if value is None else f" (has {value})"


def _ports(turn: Turn) -> _Finder:
    s, catalog = turn.state, turn.catalog
    wanted = set(s.ports.conflicts["port"][: s.ports.conflict_count].tolist())

    def find(slot: int, bits: int) -> list[_Found]:
        found = []
        for pod in turn.pods_on(slot).tolist():
            held = s.tables.ids[span_rows(s.tables.containers["ports"][s.tables.pods["containers"][pod]])]
            for port in sorted(wanted.intersection(held.tolist())):
                protocol, number, address = catalog.port_names.values[port]
                found.append(_Found(f"{catalog.pod_name(pod)} holds {address}:{number}/{protocol}", [pod]))
        return found

    return find


def _resources(turn: Turn) -> _Finder:
    s, catalog = turn.state, turn.catalog
    scalars = int(s.tables.requests["scalars"][turn.row["requests"][0]])
    wanted = dict(zip(DENSE_RESOURCES, s.resources.wanted.tolist(), strict=True))
    for tag, amount, _ in s.tables.scalar_requests[span_rows(scalars)].tolist():
        wanted[catalog.tags.texts[tag]] = amount

    def held(slot: int, name: str) -> tuple[int, int]:
        tag = catalog.tags.resources[name]
        if name in DENSE_RESOURCES:
            return int(s.resources.free[tag, slot]), int(s.resources.allocatable[tag, slot])
        rows = span_rows(s.tables.nodes["scalars"][s.nodes.row[slot]])
        own = s.tables.amounts["resource"][rows] == tag
        allocatable = int(s.tables.amounts["amount"][rows][own].sum())
        return allocatable - int(s.resources.scalar_used[rows][own].sum()), allocatable

    def find(slot: int, bits: int) -> list[_Found]:
        found = []
        for name in noderesourcesfit.short_resources(catalog, scalars, bits):
            free, allocatable = held(slot, name)
            wants, has, total = (
                format_amount(name, max(each, 0)) for each in (wanted[name], free, allocatable)
            )
            detail = (
                f"holds its limit of {total} pods"
                if name == "pods"
                else f"wants {wants} {name}, {has} free of {total}"
            )
            if free >= wanted[name]:
                detail = f"wants {wants} {name}, {has} free of {total} before {_NOMINEES}"
            found.append(_Found(detail, (name, free), noderesourcesfit.reason(name)))
        return found

    return find


def _spread(turn: Turn) -> _Finder:
    probes, constraints = turn.probes(turn.state.hard_spread), turn.state.tables.constraint

    def find(slot: int, bits: int) -> list[_Found]:
        index = bits >> podtopologyspread.CONSTRAINT_SHIFT
        row, least, itself = (
            int(probes["rule"][index]),
            max(int(probes["number"][index]), 0),
            int(probes["weight"][index]),
        )
        domain, allowed = turn.domain(constraints["topology"][row], slot), constraints["max_skew"][row]
        if bits & podtopologyspread.MISSING_LABEL:
            return [_Found(f"has no label {domain}", (row, NONE))]
        count = int(turn.spread_counts[index, slot])
        skew = count + itself - least
        floor = (
            "too few domains for minDomains"
            if probes["number"][index] == NONE
            else f"the emptiest has {least}"
        )
        detail = f"{domain} has {count} matching, {floor}: skew {skew} against maxSkew {allowed}"
        return [_Found(detail, (row, skew))] if skew > allowed else []

    return find


def _pod_affinity(turn: Turn) -> _Finder:
    s, terms = turn.state, turn.state.tables.terms

    def by_domain(probes: Probes, own: bool) -> list[tuple[int, dict[int, list[int]]]]:
        listed = []
        for term, counter in turn.probes(probes)[["rule", "counter"]].tolist():
            topology, pods = int(terms["topology"][term]), defaultdict(list)
            counted = turn.selected_by(counter) if own else turn.carrying(term)
            for pod, host in zip(turn.placed[counted].tolist(), turn.hosts[counted].tolist(), strict=True):
                pods[s.topologies.domain[topology, host]].append(pod)
            pods.pop(NONE, None)
            listed.append((topology, dict(pods)))
        return listed

    wanted, avoided, repelling = (
        by_domain(s.affinity, True),
        by_domain(s.anti_affinity, True),
        by_domain(s.repelling, False),
    )

    def find(slot: int, bits: int) -> list[_Found]:
        def near(listed: list[tuple[int, dict[int, list[int]]]]) -> list[tuple[str, list[int]]]:
            return [
                (turn.domain(key, slot), pods.get(s.topologies.domain[key, slot], [])) for key, pods in listed
            ]

        if bits & interpodaffinity.AFFINITY:
            return [
                _Found(f"no pod that it needs is in {domain}" if "=" in domain else f"has no label {domain}")
                for domain, pods in near(wanted)
                if not pods
            ]
        listed, verb = (
            (avoided, "it repels")
            if bits & interpodaffinity.ANTI_AFFINITY
            else (repelling, "it is repelled by")
        )
        return [
            _Found(f"{verb} {_pod_names(turn, pods)} in {domain}", pods)
            for domain, pods in near(listed)
            if pods
        ]

    return find


def _pod_names(turn: Turn, pods: list[int]) -> str:
    return turn.catalog.pod_name(pods[0]) + (f" and {len(pods) - 1:,} more" if len(pods) > 1 else "")


def _claim_names(turn: Turn, claims: Ints) -> str:
    return ", ".join(turn.catalog.claim_names[claim][1] for claim in claims.tolist())


def _unreachable(turn: Turn, probes: Probes) -> Callable[[int], list[_Found]]:
    reached = [
        (claim, turn.nodes_of(plane)) for claim, plane in turn.probes(probes)[["rule", "plane"]].tolist()
    ]
    return lambda slot: [
        _Found(f"the volume of claim {turn.catalog.claim_names[claim][1]} is out of this node's reach")
        for claim, nodes in reached
        if not nodes[slot]
    ]


def _volume_binding(turn: Turn) -> _Finder:
    s, unreachable = turn.state, _unreachable(turn, turn.state.bound_claims)
    bound, delayed = turn.probes(s.bound_claims)["rule"], turn.probes(s.volumes.delayed)["rule"]
    missing = bound[s.volumes.claims["volume_missing"][bound]]
    fallback = (
        f"the volume of claim {_claim_names(turn, missing)} is not in the input"
        if len(missing)
        else f"no volume can be matched or provisioned here for {_claim_names(turn, delayed)}"
    )
    return lambda slot, bits: unreachable(slot) or [_Found(fallback)]


def _volume_zone(turn: Turn) -> _Finder:
    unreachable = _unreachable(turn, turn.state.volume_zone)
    return lambda slot, bits: unreachable(slot)


def _volume_restrictions(turn: Turn) -> _Finder:
    claims = _claim_names(turn, turn.probes(turn.state.exclusive_claims)["rule"])
    in_use = _Found(f"another pod uses the ReadWriteOncePod claim {claims}")
    shared = _Found("a pod on this node uses one of its disks")
    return lambda slot, bits: [in_use if bits & volumerestrictions.CLAIM_IN_USE else shared]


def _volume_limits(turn: Turn) -> _Finder:
    s = turn.state
    drivers = turn.probes(s.volume_limits)["number"].tolist()
    return lambda slot, bits: [
        _Found(
            f"wants {drivers.count(driver)} of {turn.catalog.drivers.values[driver]}, "
            f"{max(s.volumes.headroom[driver, slot], 0)} attachments free"
        )
        for driver in sorted(set(drivers))
        if s.volumes.headroom[driver, slot] < drivers.count(driver)
    ]


def _external(turn: Turn) -> _Finder:
    texts = turn.catalog.texts.values
    return lambda slot, bits: [_Found(texts[bits - 1], None, texts[bits - 1])]


_FINDERS: dict[str, Callable[[Turn], _Finder]] = {
    "NodeUnschedulable": _cordon,
    "TaintToleration": _taints,
    "NodeAffinity": _node_affinity,
    "NodePorts": _ports,
    "NodeResourcesFit": _resources,
    "VolumeRestrictions": _volume_restrictions,
    "NodeVolumeLimits": _volume_limits,
    "VolumeBinding": _volume_binding,
    "VolumeZone": _volume_zone,
    "PodTopologySpread": _spread,
    "InterPodAffinity": _pod_affinity,
}
