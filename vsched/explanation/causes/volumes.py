"""The filters of volumes."""

from collections.abc import Callable

from vsched.columns.arrays import Ints
from vsched.engine.inspection import Turn
from vsched.explanation.causes.found import Finder, Found
from vsched_kernels.plugins import volumerestrictions
from vsched_kernels.state.plugins import Probes


def _claim_names(turn: Turn, claims: Ints) -> str:
    return ", ".join(turn.catalog.claim_names[claim][1] for claim in claims.tolist())


def _unreachable(turn: Turn, probes: Probes) -> Callable[[int], list[Found]]:
    reached = [
        (claim, turn.nodes_of(plane)) for claim, plane in turn.probes(probes)[["rule", "plane"]].tolist()
    ]
    return lambda slot: [
        Found(f"the volume of claim {turn.catalog.claim_names[claim][1]} is out of this node's reach")
        for claim, nodes in reached
        if not nodes[slot]
    ]


def binding(turn: Turn) -> Finder:
    s, unreachable = turn.state, _unreachable(turn, turn.state.bound_claims)
    bound, delayed = turn.probes(s.bound_claims)["rule"], turn.probes(s.volumes.delayed)["rule"]
    missing = bound[s.volumes.claims["volume_missing"][bound]]
    fallback = (
        f"the volume of claim {_claim_names(turn, missing)} is not in the input"
        if len(missing)
        else f"no volume can be matched or provisioned here for {_claim_names(turn, delayed)}"
    )
    return lambda slot, bits: unreachable(slot) or [Found(fallback)]


def zone(turn: Turn) -> Finder:
    unreachable = _unreachable(turn, turn.state.volume_zone)
    return lambda slot, bits: unreachable(slot)


def restrictions(turn: Turn) -> Finder:
    claims = _claim_names(turn, turn.probes(turn.state.exclusive_claims)["rule"])
    in_use = Found(f"another pod uses the ReadWriteOncePod claim {claims}")
    shared = Found("a pod on this node uses one of its disks")
    return lambda slot, bits: [in_use if bits & volumerestrictions.CLAIM_IN_USE else shared]


def limits(turn: Turn) -> Finder:
    s = turn.state
    drivers = turn.probes(s.volume_limits)["number"].tolist()
    return lambda slot, bits: [
        Found(
            f"wants {drivers.count(driver)} of {turn.catalog.drivers.values[driver]}, "
            f"{max(s.volumes.headroom[driver, slot], 0)} attachments free"
        )
        for driver in sorted(set(drivers))
        if s.volumes.headroom[driver, slot] < drivers.count(driver)
    ]
