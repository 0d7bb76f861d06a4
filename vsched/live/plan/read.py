"""Reads a plan: the output of `vsched schedule`."""

from typing import Literal

import msgspec

from vsched.errors import InputError
from vsched.io.sources import read_sources
from vsched.objects.fields import field_error
from vsched.objects.store import Key


class PlannedVolume(msgspec.Struct):
    claim: str
    volume: str | None = None


class Placement(msgspec.Struct):
    namespace: str
    name: str
    status: str
    uid: str | None = None
    node: str | None = None
    step: int | None = None
    victims: list[str] = []
    victim_uids: list[str | None] = msgspec.field(default_factory=list, name="victimUIDs")
    volumes: list[PlannedVolume] = []

    @property
    def key(self) -> Key:
        return self.namespace, self.name


class _Plan(msgspec.Struct, rename="camel"):
    format_version: Literal[1]
    pods: list[Placement]


def read_plan(path: str) -> list[Placement]:
    """The placements, in the order in which they were made."""
    sources = list(read_sources(path))
    expected = f"{path}: not a plan from `vsched schedule -o json` or `-o yaml`"
    if len(sources) != 1:
        raise InputError(expected)
    try:
        plan = msgspec.json.decode(sources[0].data, type=_Plan)
    except msgspec.ValidationError as error:
        raise InputError(f"{expected}: {field_error(error)}") from None
    except (msgspec.DecodeError, RecursionError):
        raise InputError(expected) from None
    placements = [each for each in plan.pods if each.status == "Scheduled"]
    seen = set()
    for each in placements:
        if not each.node or len(each.victims) != len(each.victim_uids) or each.key in seen:
            raise InputError(
                f"{path}: {each.namespace}/{each.name} needs one row, a node and each victim's UID"
            )
        seen.add(each.key)
    return sorted(placements, key=lambda each: each.step or 0)
