"""Packs what the framework reads of each profile. A plugin packs its own arguments, in its `configure`."""

import numpy as np

from vsched.columns.arrays import column
from vsched.columns.catalog import Catalog
from vsched.columns.table import Table
from vsched.config.profile import Config, Profile
from vsched.config.registry import DEFAULT_PREEMPTION
from vsched.engine.external.callbacks import callbacks_of, compiled_weight, scores_externally
from vsched.framework.plugin import CompiledPlugin
from vsched.plugins import PLUGINS
from vsched_kernels import plugins as kernels
from vsched_kernels.bounds.resource_scores import BALANCED, FIT
from vsched_kernels.columns import profiles
from vsched_kernels.columns.profiles import Profiles
from vsched_kernels.columns.tables import NONE
from vsched_kernels.plugins.registry import DEVICE_FILTER, FIRST_EXTERNAL, RESOURCE_FILTER


def idle_plugins(catalog: Catalog) -> set[str]:
    """Return the names of the plugins that have nothing to do with this catalog, so far."""
    return {each.NAME for each in PLUGINS if each.IDLE_WITHOUT and not catalog.table(each.IDLE_WITHOUT).count}


def backed_resources(catalog: Catalog) -> set[str]:
    """Return the extended resources that published devices may stand behind."""
    return set(catalog.devices.class_by_resource) if catalog.devices.slices.count else set()


def pack_profiles(packed: Profiles, config: Config, idle: set[str], backed: set[str]) -> None:
    """Fill the kernels' profiles from a configuration, without the plugins that are idle."""
    rows = Table(profiles.Profile.dtype)
    enabled = Table(profiles.EnabledPlugin.dtype)
    for profile in config.profiles:
        rows.add(*rows.values(**_fields(enabled, profile, config, idle, backed)))
    packed.profiles = column(rows.array)
    packed.enabled = column(enabled.array)
    packed.most_external = max(len(profile.external) for profile in config.profiles)


def index_schedulers(packed: Profiles, catalog: Catalog, config: Config) -> None:
    """Find the profile of each schedulerName that the catalog's pods have."""
    known = {profile.scheduler_name: row for row, profile in enumerate(config.profiles)}
    by_scheduler = [known.get(name, NONE) for name in catalog.schedulers.values]
    packed.by_scheduler = column(np.array(by_scheduler, np.int32))


def _fields(
    enabled: Table, profile: Profile, config: Config, idle: set[str], backed: set[str]
) -> dict[str, int]:
    """Return one profile's fields by name. Its lists of plugins are added to `enabled`."""
    built_in = {plugin.NAME: number for number, plugin in enumerate(PLUGINS) if plugin.NAME not in idle}
    external = {name: number for number, name in enumerate(profile.external, FIRST_EXTERNAL)}

    def weights_at(point: str, hook: str) -> dict[int, int]:
        """Return the weight by number, in order, of each plugin that has work at an extension point."""
        numbers = {name: each for name, each in built_in.items() if hasattr(kernels.PLUGINS[each], hook)}
        # External scores are asked for all together, and so are external PostFilter plugins.
        if point not in ("score", "postFilter"):
            numbers |= external
        return {
            numbers[name]: profile.weights.get(name, 0) for name in profile.plugins[point] if name in numbers
        }

    filters = weights_at("filter", "filter_node")
    scorers = weights_at("score", "score_node")
    fit_weight, balanced_weight = scorers.pop(FIT, 0), scorers.pop(BALANCED, 0)
    scored = [
        *(dict(profile.fit.resources) if fit_weight else ()),
        *(profile.balanced_resources if balanced_weight else ()),
    ]
    percentage = profile.percentage_of_nodes_to_score
    return {
        "pre_filters": enabled.span(weights_at("preFilter", "pre_filter").items()),
        "filters": enabled.span(filters.items()),
        "post_filters": enabled.span(weights_at("postFilter", "post_filter").items()),
        "scorers": enabled.span(scorers.items()),
        "fit_weight": fit_weight,
        "balanced_weight": balanced_weight,
        "filters_resources": RESOURCE_FILTER in filters,
        "allocates_devices": DEVICE_FILTER in filters,
        "scores_backed_resources": not backed.isdisjoint(scored),
        "percentage_to_score": NONE if percentage is None else percentage,
        "scores_nothing": not profile.plugins["score"],
        "preempts": DEFAULT_PREEMPTION in profile.plugins["postFilter"],
        "candidate_percentage": profile.preemption.min_candidate_nodes_percentage,
        "candidate_count": profile.preemption.min_candidate_nodes_absolute,
        "callbacks": callbacks_of(profile, config),
        "scores_externally": scores_externally(profile, config),
        "compiled_weight": compiled_weight(profile),
        "has_compiled_plugin": any(isinstance(each, CompiledPlugin) for each in profile.external.values()),
    }
