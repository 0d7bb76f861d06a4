"""Packs scheduler profiles for the kernels."""

import numpy as np

from vsched import plugins
from vsched.columns.catalog import Catalog
from vsched.columns.table import Table
from vsched.config.profile import Config, Profile
from vsched.engine.spans import column
from vsched.errors import ConfigError
from vsched.plugins import (
    defaultpreemption,
    nodeaffinity,
    noderesourcesbalancedallocation,
    noderesourcesfit,
    podtopologyspread,
)
from vsched_kernels import profiles
from vsched_kernels.compiler import grown
from vsched_kernels.profiles import Profiles
from vsched_kernels.tables import NONE

# The kernels keep these two scores in rows of their own.
_RESOURCE_SCORERS = (noderesourcesfit.NAME, noderesourcesbalancedallocation.NAME)


def pack_profiles(packed: Profiles, catalog: Catalog, config: Config) -> None:
    rows, items = Table(profiles.Profile.dtype), Table(profiles.Item.dtype)
    for profile in config.profiles:
        rows.add(*rows.values(**_fields(catalog, items, profile)))
    packed.profiles, packed.items = column(rows.array), column(items.array)


def index_profiles(packed: Profiles, catalog: Catalog, config: Config) -> None:
    """Cover the scheduler names and resources that the catalog has by now."""
    known = {profile.scheduler_name: index for index, profile in enumerate(config.profiles)}
    packed.by_scheduler = column(
        np.array([known.get(name, NONE) for name in catalog.schedulers.values]), np.int32
    )
    packed.ignored = grown(packed.ignored, len(config.profiles), catalog.tag_rows.count)
    for index, profile in enumerate(config.profiles):
        packed.ignored[index, noderesourcesfit.ignored(catalog, profile.fit)] = True


def _fields(catalog: Catalog, items: Table, profile: Profile) -> dict[str, int]:
    def enabled(point: str, but: tuple[str, ...] = ()) -> int:
        names = [name for name in profile.plugins[point] if name in plugins.NAMES and name not in but]
        return items.span((plugins.NAMES.index(name), profile.weights.get(name, 0)) for name in names)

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
        "prefilters": enabled("preFilter"),
        "filters": enabled("filter"),
        "scorers": enabled("score", but=_RESOURCE_SCORERS),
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
        "system_defaulted": profile.spread.system_defaulted,
        "hard_pod_affinity_weight": profile.inter_pod_affinity.hard_pod_affinity_weight,
        "ignore_existing_preferences": profile.inter_pod_affinity.ignore_preferred_terms_of_existing_pods,
        "preempts": defaultpreemption.NAME in profile.plugins["postFilter"],
        "candidate_percentage": profile.preemption.min_candidate_nodes_percentage,
        "candidate_count": profile.preemption.min_candidate_nodes_absolute,
    }
