"""The particulars behind each filter's verdict on a node: the numbers, the taint, the pod."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vsched import plugins
from vsched.engine.inspection import Turn
from vsched.explanation.causes import nodes, topology, volumes
from vsched.explanation.causes.found import NOMINEES, Finder, Found, Subject
from vsched_kernels.state.filter_status import REASONS

_REASONS = dict(zip(plugins.NAMES, plugins.REASONS, strict=True))
_FINDERS: dict[str, Callable[[Turn], Finder]] = {
    "NodeUnschedulable": nodes.cordon,
    "TaintToleration": nodes.taints,
    "NodeAffinity": nodes.node_affinity,
    "NodePorts": nodes.ports,
    "NodeResourcesFit": nodes.resources,
    "VolumeRestrictions": volumes.restrictions,
    "NodeVolumeLimits": volumes.limits,
    "VolumeBinding": volumes.binding,
    "VolumeZone": volumes.zone,
    "PodTopologySpread": topology.spread,
    "InterPodAffinity": topology.pod_affinity,
}


class Cause(NamedTuple):
    plugin: str
    reason: str  # in kube-scheduler's words
    detail: str
    subject: Subject = None


def find_causes(turn: Turn) -> dict[int, list[Cause]]:
    """By slot, in the order of the profile's filters."""
    causes, order = defaultdict(list), [name for name, verdicts in turn.verdicts.items() if verdicts.any()]
    # Matching node selectors ends the cycle that the others read, so NodeAffinity comes last.
    for name in sorted(order, key=lambda each: each == "NodeAffinity"):
        finder = _FINDERS.get(name, _external)(turn)
        for slot in np.flatnonzero(turn.verdicts[name]).tolist():
            bits = int(turn.verdicts[name][slot]) & REASONS
            reason = ", ".join(text for bit, text in _REASONS.get(name, {}).items() if bits & bit)
            for found in finder(slot, bits) or [Found(NOMINEES)]:
                causes[slot].append(Cause(name, found.reason or reason, found.detail, found.subject))
    for each in causes.values():
        each.sort(key=lambda cause: order.index(cause.plugin))
    return dict(causes)


def _external(turn: Turn) -> Finder:
    texts = turn.catalog.texts.values
    return lambda slot, bits: [Found(texts[bits - 1], None, texts[bits - 1])]
