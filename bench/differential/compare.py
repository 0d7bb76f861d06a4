"""Compares vsched's decisions with a recording's."""

import re
from collections.abc import Iterator
from pathlib import Path

import vsched
from bench.differential.recording import RecordedDecision, recorded_version
from vsched.benchmark.client import Object

# kube-scheduler has no message for these statuses, so vsched's is its own.
_OWN_MESSAGE = ("Rejected", "OtherScheduler")
# What the DynamicResources plugin adds to the message of a pod that has no devices.
_DEVICE_ARTEFACTS = re.compile(
    r"no new claims to deallocate, |(?<=\.) (not found|no new claims to deallocate)$"
)


def first_difference(folder: Path, expected: list[RecordedDecision]) -> str | None:
    """Schedule a recorded cluster with vsched, and describe the first difference, if any.

    Later differences may only be consequences of the first.
    """
    config = folder / "config.yaml"
    cluster = vsched.load(folder / "cluster.json.gz", kubernetes_version=recorded_version(folder))
    result = vsched.schedule(cluster, vsched.load_config(config) if config.exists() else None)
    return next(differences(result.placements.to_dicts(), expected), None)


def differences(rows: list[Object], expected: list[RecordedDecision]) -> Iterator[str]:
    """Yield each difference between vsched's placements and kube-scheduler's decisions, earliest first."""
    keys = [f"{row['namespace']}/{row['name']}" for row in rows]
    if sorted(keys) != sorted(decision.pod for decision in expected):
        odd = sorted(set(keys) ^ {decision.pod for decision in expected})
        yield f"{len(rows)} rows for {len(expected)} pending pods; on one side only: {odd}"
        return
    by_key = dict(zip(keys, rows, strict=True))
    in_turn = sorted(expected, key=lambda decision: (decision.step is None, decision.step))
    # Namespace, claim and volume, for each claim that kube-scheduler settled.
    settled = {
        (decision.pod.partition("/")[0], *given)
        for decision in expected
        for given in (decision.volumes or {}).items()
    }
    for decision in in_turn:
        for field, ours, theirs in _fields(by_key[decision.pod], decision, settled):
            if ours != theirs:
                yield f"{decision.pod} (step {decision.step}): {field} is {ours!r}, expected {theirs!r}"

    # Only the order of steps counts: a displaced pod leaves a gap in the numbers.
    placed = sorted((key for key in keys if by_key[key]["node"]), key=lambda key: by_key[key]["step"])
    yield from _order("placement", placed, [decision.pod for decision in in_turn if decision.node])
    # A rejected pod has no priority, and so no place in the queue.
    queued = [key for key in keys if by_key[key]["status"] != "Rejected"]
    yield from _order(
        "row", queued, [decision.pod for decision in expected if decision.outcome != "Rejected"]
    )


def _fields(
    row: Object, decision: RecordedDecision, settled: set[tuple[str, str, str | None]]
) -> Iterator[tuple[str, object, object]]:
    """Yield the name, vsched's value and kube-scheduler's value of each field that must agree."""
    yield "node", row["node"], decision.node
    yield "status", row["status"], decision.outcome
    yield "victims", sorted(row["victims"]), decision.victims
    yield "devices", row["devices"], decision.devices
    if decision.gated:
        # kube-scheduler never reads templates, so it cannot name a missing one as vsched does.
        if not decision.gated.endswith("ResourceClaim not created yet"):
            yield "message", row["message"], decision.gated
    elif decision.outcome not in _OWN_MESSAGE:
        yield "message", row["message"], decision.message and _DEVICE_ARTEFACTS.sub("", decision.message)
    if decision.volumes is not None:
        # kube-scheduler logs a shared claim for its first pod alone, while vsched lists it for each.
        volumes = {
            each["claim"]: each["volume"]
            for each in row["volumes"]
            if each["claim"] in decision.volumes
            or (row["namespace"], each["claim"], each["volume"]) not in settled
        }
        yield "volumes", volumes, decision.volumes


def _order(what: str, ours: list[str], theirs: list[str]) -> Iterator[str]:
    """Describe the first position at which two orders differ, if any."""
    for position, (our, their) in enumerate(zip(ours, theirs, strict=False)):
        if our != their:
            yield f"{what} {position} is {our}, expected {their}"
            return
