"""The filters that look at one node and the pods on it."""

import numpy as np

from vsched.columns import selectors
from vsched.columns.arrays import Ints, column
from vsched.columns.table import span_rows
from vsched.columns.tags import DENSE_RESOURCES, Space
from vsched.engine.inspection import Turn
from vsched.explanation.causes.found import NOMINEES, Finder, Found
from vsched.objects.affinity import NodeAffinity
from vsched.objects.quantity import format_amount
from vsched.objects.selectors import NodeRequirement, NodeSelectorTerm
from vsched.plugins import noderesourcesfit
from vsched_kernels import entries
from vsched_kernels.plugins import nodeaffinity


def cordon(turn: Turn) -> Finder:
    return lambda slot, bits: [Found("the node is cordoned")]


def taints(turn: Turn) -> Finder:
    s = turn.state
    untolerated = column(np.zeros(len(s.tables.taints), np.uint8))
    entries.untolerated_taints(s, int(s.tables.shapes["tolerations"][turn.shape]), untolerated)
    taints = {
        int(s.tables.taints["tag"][row]): turn.catalog.taint_names.values[row]
        for row in np.flatnonzero(untolerated)
    }
    return lambda slot, bits: [
        Found(f"does not tolerate {taints[tag]}", taints[tag])
        for tag in turn.tags(slot)
        if tag in taints and taints[tag].effect != "PreferNoSchedule"
    ]


def node_affinity(turn: Turn) -> Finder:
    tags, profile = turn.catalog.tags, turn.profile
    matches: dict[NodeRequirement, Ints] = {}

    def unmet(slot: int, requirements: tuple[NodeRequirement, ...], field: bool = False) -> list[str]:
        for each in requirements:
            if each not in matches:
                term = NodeSelectorTerm(match_fields=(each,)) if field else NodeSelectorTerm((each,))
                matches[each] = turn.matching(selectors.node_term(tags, term))
        return [
            _describe(each) + ("" if field else _has(turn.label(slot, tags.of(Space.LABEL, each.key))))
            for each in requirements
            if not matches[each][slot]
        ]

    def find(slot: int, bits: int) -> list[Found]:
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
            Found(f"needs {text}") for text in texts + ([", or ".join(terms)] if terms and all(terms) else [])
        ]

    return find


def _describe(wanted: NodeRequirement) -> str:
    values = wanted.values or ()
    if wanted.operator == "In" and len(values) == 1:
        return f"{wanted.key}={values[0]}"
    return f"{wanted.key} {wanted.operator}" + (f" ({', '.join(values)})" if values else "")


def _has(value: str | None) -> str:
    return " (has no such label)" if value is None else f" (has {value})"


def ports(turn: Turn) -> Finder:
    s, catalog = turn.state, turn.catalog
    wanted = set(s.ports.conflicts["port"][: s.ports.conflict_count].tolist())

    def find(slot: int, bits: int) -> list[Found]:
        found = []
        for pod in turn.pods_on(slot).tolist():
            held = s.tables.ids[span_rows(s.tables.containers["ports"][s.tables.pods["containers"][pod]])]
            for port in sorted(wanted.intersection(held.tolist())):
                protocol, number, address = catalog.port_names.values[port]
                found.append(Found(f"{catalog.pod_name(pod)} holds {address}:{number}/{protocol}", [pod]))
        return found

    return find


def resources(turn: Turn) -> Finder:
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

    def find(slot: int, bits: int) -> list[Found]:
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
                detail = f"wants {wants} {name}, {has} free of {total} before {NOMINEES}"
            found.append(Found(detail, (name, free), noderesourcesfit.reason(name)))
        return found

    return find
