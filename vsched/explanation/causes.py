"""Collects, from each filter that refuses a node, the particulars of why."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from vsched.engine.inspection import status_reasons
from vsched.plugins import PLUGINS
from vsched.plugins.helper.cycle_view import NOMINEES, CycleView, Detail
from vsched_kernels.state.filter_status import REASON_BITS

_BUILT_IN = {plugin.NAME: plugin for plugin in PLUGINS}


class Cause(NamedTuple):
    """One thing that keeps the pod off one node."""

    plugin: str
    reason: str  # in kube-scheduler's words
    detail: Detail


def find_causes(cycle: CycleView) -> dict[int, list[Cause]]:
    """Return the causes by slot, in the order of the profile's filters. A feasible node has no entry."""
    causes = defaultdict(list)
    for name, statuses in cycle.statuses.items():
        if not statuses.any():
            continue
        explainer = _BUILT_IN[name].explain(cycle) if name in _BUILT_IN else None
        for slot in np.flatnonzero(statuses).tolist():
            status = int(statuses[slot])
            reason = ", ".join(status_reasons(cycle, status))
            details = explainer(slot, status & REASON_BITS) if explainer else [Detail(reason)]
            for detail in details or [Detail(NOMINEES)]:
                causes[slot].append(Cause(name, detail.reason or reason, detail))
    return dict(causes)
