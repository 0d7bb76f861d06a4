"""The profiles that a scheduler in a cluster runs: under which names, and on which nodes."""

import re
from dataclasses import replace

import msgspec

from vsched.config.loader import default_config
from vsched.config.profile import Config, Profile
from vsched.errors import InputError
from vsched.objects.affinity import NodeAffinity
from vsched.objects.selectors import NodeRequirement, NodeSelector, NodeSelectorTerm
from vsched.plugins import nodeaffinity

DEFAULT_NAME = "vsched"

_KEY, _VALUE = r"[A-Za-z0-9][\w./-]*", r"[\w.-]*"
_REQUIREMENT = re.compile(
    rf"!\s*(?P<absent>{_KEY})"
    rf"|(?P<key>{_KEY})(?:\s*(?P<sign>==?|!=|<|>)\s*(?P<value>{_VALUE})"
    rf"|\s+(?P<word>in|notin)\s*\((?P<values>\s*{_VALUE}\s*(?:,\s*{_VALUE}\s*)*)\))?",
    re.ASCII,
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt"}


def named(config: Config | None, name: str | None) -> Config:
    """A lone profile takes the name, and of several the name picks one.

    kube-scheduler's pods are taken only on request, so without a name a lone default-scheduler is vsched.
    """
    config = config or default_config()
    profiles = config.profiles
    if len(profiles) == 1:
        own = profiles[0].scheduler_name
        name = name or (DEFAULT_NAME if own == "default-scheduler" else own)
        return replace(config, profiles=(replace(profiles[0], scheduler_name=name),))
    if chosen := tuple(each for each in profiles if name in (None, each.scheduler_name)):
        return replace(config, profiles=chosen)
    known = ", ".join(each.scheduler_name for each in profiles)
    raise InputError(f"--scheduler-name: the configuration has no profile {name}, only {known}")


def confined(config: Config, selector: str) -> Config:
    """As each profile's addedAffinity, so that pods on other nodes still count for spread and affinity."""
    requirements = tuple(map(_requirement, re.split(r",(?![^(]*\))", selector)))
    return replace(config, profiles=tuple(_confine(profile, requirements) for profile in config.profiles))


def _confine(profile: Profile, requirements: tuple[NodeRequirement, ...]) -> Profile:
    if nodeaffinity.NAME not in profile.plugins["filter"]:
        raise InputError(
            f"--node-selector needs NodeAffinity, which profile {profile.scheduler_name} turns off"
        )
    added = profile.added_affinity or NodeAffinity()
    terms = [NodeSelectorTerm(requirements)]
    if added.required:
        # An empty term matches no node, and must go on doing so.
        terms = [
            NodeSelectorTerm((term.match_expressions or ()) + requirements, term.match_fields)
            for term in added.required.node_selector_terms or ()
            if term.match_expressions or term.match_fields
        ]
    return replace(
        profile, added_affinity=msgspec.structs.replace(added, required=NodeSelector(tuple(terms)))
    )


def _requirement(text: str) -> NodeRequirement:
    found = _REQUIREMENT.fullmatch(text.strip())
    if found is None:
        raise InputError(
            f"--node-selector: cannot read {text.strip()!r}; write it as for kubectl, as in pool=batch"
        )
    if found["absent"]:
        return NodeRequirement(found["absent"], "DoesNotExist")
    if not (operator := found["sign"] or found["word"]):
        return NodeRequirement(found["key"], "Exists")
    values = [each.strip() for each in (found["value"] or found["values"] or "").split(",")]
    return msgspec.convert(
        {"key": found["key"], "operator": _OPERATORS[operator], "values": values}, NodeRequirement
    )
