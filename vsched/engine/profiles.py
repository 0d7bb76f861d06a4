"""Packs scheduler profiles for the kernels."""

import numpy as np

from vsched import plugins
from vsched.columns.arrays import column
from vsched.columns.catalog import Catalog
from vsched.columns.table import Table
from vsched.config.profile import Config, Profile
from vsched.config.registry import DEFAULT_PREEMPTION
from vsched.engine.external.hooks import compiled_weight, hooks_of, scores_externally
from vsched.errors import ConfigError
from vsched.plugins import (
    nodeaffinity,
    noderesourcesbalancedallocation,
    noderesourcesfit,
    podtopologyspread,
)
from vsched_kernels.columns import profiles
from vsched_kernels.columns.profiles import Profiles
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import grown
from vsched_kernels.plugins import EXTERNAL, PLUGINS

# The kernels keep these two scores in rows of their own.
_RESOURCE_SCORERS = (noderesourcesfit.NAME, noderesourcesbalancedallocation.NAME)

# While a table is empty, the plugins that read it have nothing to do, and the loop need not call them.
_READERS = {
    "ports": ("NodePorts",),
    "terms": ("InterPodAffinity",),
    "pod_volumes": ("VolumeRestrictions", "NodeVolumeLimits", "VolumeBinding", "VolumeZone"),
}


def pack_profiles(packed: Profiles, catalog: Catalog, config: Config) -> None:
    rows, items = Table(profiles.Profile.dtype), Table(profiles.Item.dtype)
    idle = {name for table, names in _READERS.items() if not catalog.table(table).count for name in names}
    for profile in config.profiles:
        rows.add(*rows.values(**_fields(catalog, items, profile, config, idle)))
    packed.externals = max(len(profile.external) for profile in config.profiles)
    packed.scored = max(len(each.fit.resources) + len(each.balanced_resources) for each in config.profiles)
    packed.profiles, packed.items, packed.idle = (
        column(rows.array),
        column(items.array),
        _idle_tables(catalog),
    )


def _idle_tables(catalog: Catalog) -> int:
    return sum(not catalog.table(table).count for table in _READERS)


def index_profiles(packed: Profiles, catalog: Catalog, config: Config) -> None:
    """Cover the plugins, scheduler names and resources that the catalog has come to need."""
    if packed.idle != _idle_tables(catalog):
        pack_profiles(packed, catalog, config)
    known = {profile.scheduler_name: index for index, profile in enumerate(config.profiles)}
    packed.by_scheduler = column(
        np.array([known.get(name, NONE) for name in catalog.schedulers.values]), np.int32
    )
    packed.ignored = grown(packed.ignored, len(config.profiles), catalog.tag_rows.count)
    for index, profile in enumerate(config.profiles):
        packed.ignored[index, noderesourcesfit.ignored(catalog, profile.fit)] = True


def _fields(
    catalog: Catalog, items: Table, profile: Profile, config: Config, idle: set[str]
) -> dict[str, int]:
    def enabled(point: str, hook: str, but: tuple[str, ...] = ()) -> int:
        numbers = {
            name: number for number, name in enumerate(plugins.NAMES) if hasattr(PLUGINS[number], hook)
        }
        # External scores are not asked for one by one.
        if point != "score":
            numbers |= {name: number for number, name in enumerate(profile.external, EXTERNAL)}
        names = [name for name in profile.plugins[point] if name in numbers and name not in {*but, *idle}]
        return items.span((numbers[name], profile.weights.get(name, 0)) for name in names)

    def resources(weighted: tuple[tuple[str, int], ...]) -> int:
        # Upstream finds no allocatable for `pods`, so it drops out of both scores.
        return items.span(
            (catalog.tags.resource(name), weight) for name, weight in weighted if name != "pods"
        )

    added = nodeaffinity.pack(catalog, {}, profile.added_affinity)
    if added.unsupported:
        raise ConfigError(f"profile {profile.scheduler_name}: addedAffinity: {added.unsupported}")
    fit_weight, balanced_weight = (
        profile.weights[name] if name in profile.plugins["score"] else 0 for name in _RESOURCE_SCORERS
    )
    percentage = profile.percentage_of_nodes_to_score
    return {
        "prefilters": enabled("preFilter", "prefilter"),
        "filters": enabled("filter", "filter_node"),
        "scorers": enabled("score", "score_node", but=_RESOURCE_SCORERS),
        "fit_weight": fit_weight,
        "balanced_weight": balanced_weight,
        "fit_resources": resources(profile.fit.resources),
        "fit_shape": items.span((score, 0) for score in noderesourcesfit.shape_scores(profile.fit.shape)),
        "balanced_resources": resources(tuple((name, 1) for name in profile.balanced_resources)),
        "fit_strategy": noderesourcesfit.STRATEGIES[profile.fit.strategy],
        "percentage_to_score": NONE if percentage is None else percentage,
        "scores_nothing": not profile.plugins["score"],
        "added_selector": added.selector,
        "added_preferred": added.preferred,
        "default_spread": podtopologyspread.pack_defaults(catalog, profile.spread),
        "hard_pod_affinity_weight": profile.inter_pod_affinity.hard_pod_affinity_weight,
        "ignore_existing_preferences": profile.inter_pod_affinity.ignore_preferred_terms_of_existing_pods,
        "preempts": DEFAULT_PREEMPTION in profile.plugins["postFilter"],
        "candidate_percentage": profile.preemption.min_candidate_nodes_percentage,
        "candidate_count": profile.preemption.min_candidate_nodes_absolute,
        "hooks": hooks_of(profile, config),
        "scores_externally": scores_externally(profile, config),
        "compiled_weight": compiled_weight(profile),
    }
