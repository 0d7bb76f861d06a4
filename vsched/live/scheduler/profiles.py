"""Applies `--scheduler-name` and `--node-selector` to a configuration's profiles."""

from dataclasses import replace

import msgspec

from vsched.config.loader import default_config
from vsched.config.profile import Config, Profile
from vsched.errors import InputError
from vsched.objects.affinity import NodeAffinity
from vsched.objects.selector_syntax import SelectorSyntaxError, parse_selector
from vsched.objects.selectors import NodeRequirement, NodeSelector, NodeSelectorTerm
from vsched.plugins import nodeaffinity

DEFAULT_NAME = "vsched"


def with_scheduler_name(config: Config | None, name: str | None) -> Config:
    """Return a configuration with its lone profile renamed, or with only the named one of several.

    kube-scheduler's pods are taken only on request, so a lone default-scheduler is renamed to vsched if no
    name is given.
    """
    config = config or default_config()
    profiles = config.profiles
    if len(profiles) == 1:
        own_name = profiles[0].scheduler_name
        if not name:
            name = DEFAULT_NAME if own_name == "default-scheduler" else own_name
        return replace(config, profiles=(replace(profiles[0], scheduler_name=name),))
    if chosen := tuple(each for each in profiles if name in (None, each.scheduler_name)):
        return replace(config, profiles=chosen)
    known = ", ".join(each.scheduler_name for each in profiles)
    raise InputError(f"--scheduler-name: the configuration has no profile {name}, only {known}")


def with_node_selector(config: Config, selector: str) -> Config:
    """Return a configuration whose profiles use only the nodes that match a selector in kubectl's syntax.

    The selector joins each profile's addedAffinity. The other nodes are still watched, so that their pods
    count for spread and affinity.
    """
    try:
        requirements = parse_selector(selector)
    except SelectorSyntaxError as error:
        raise InputError(
            f"--node-selector: cannot read {error.requirement!r}; write it as for kubectl, as in pool=batch"
        ) from None
    return replace(config, profiles=tuple(_require(profile, requirements) for profile in config.profiles))


def _require(profile: Profile, requirements: tuple[NodeRequirement, ...]) -> Profile:
    """Return a profile with these requirements added to each required term of its addedAffinity."""
    if nodeaffinity.NAME not in profile.plugins["filter"]:
        raise InputError(
            f"--node-selector needs NodeAffinity, which profile {profile.scheduler_name} turns off"
        )
    affinity = profile.added_affinity or NodeAffinity()
    if affinity.required:
        # An empty term matches no node. It is dropped, since with the requirements it would match some.
        terms = [
            NodeSelectorTerm((term.match_expressions or ()) + requirements, term.match_fields)
            for term in affinity.required.node_selector_terms or ()
            if term.match_expressions or term.match_fields
        ]
    else:
        terms = [NodeSelectorTerm(requirements)]
    narrowed = msgspec.structs.replace(affinity, required=NodeSelector(tuple(terms)))
    return replace(profile, added_affinity=narrowed)
