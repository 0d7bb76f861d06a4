"""Scheduler profiles as the framework reads them. Each plugin keeps its own arguments in its own state."""

from vsched_kernels.columns.tables import Span
from vsched_kernels.compiler import Column, Id, Record, Struct


class Profile(Record):
    """One profile of a KubeSchedulerConfiguration."""

    # The plugins at each extension point, in order, as spans of `Profiles.enabled`.
    pre_filters: Span
    filters: Span
    post_filters: Span  # the built-in ones, without DefaultPreemption
    scorers: Span  # without the two resource scores, which `bounds` computes
    fit_weight: int  # of NodeResourcesFit's score, or 0 if that is disabled
    balanced_weight: int  # of NodeResourcesBalancedAllocation's score, likewise
    filters_resources: bool  # whether it has the filter that `plugins/registry.py` calls RESOURCE_FILTER
    allocates_devices: bool  # whether it has the filter DynamicResources
    scores_backed_resources: bool  # whether it scores an extended resource that devices stand behind
    percentage_to_score: Id  # percentageOfNodesToScore, or NONE to score every node
    scores_nothing: bool  # whether it has no score plugin at all
    preempts: bool  # whether DefaultPreemption is enabled
    candidate_percentage: Id  # minCandidateNodesPercentage
    candidate_count: Id  # minCandidateNodesAbsolute
    callbacks: Id  # the bits of `state/callbacks.py` that say when the loop calls Python
    scores_externally: bool  # whether an extender, or a plugin that is not built in, scores
    compiled_weight: int  # the summed weight of the scores that users wrote as Numba functions
    has_compiled_plugin: bool  # whether it has a plugin that `plugins/compiled.py` runs


class EnabledPlugin(Record):
    """A plugin at one extension point of a profile."""

    plugin: Id  # its number: see `plugins/registry.py`
    weight: int  # of its score


class Profiles(Struct):
    """All profiles of a configuration."""

    profiles: Column[Profile]
    enabled: Column[EnabledPlugin]  # the lists that profiles' spans point into
    by_scheduler: Column[Id]  # by the number of a schedulerName: its profile, or NONE
    most_external: int  # the most plugins that any profile has beyond the built-in ones
