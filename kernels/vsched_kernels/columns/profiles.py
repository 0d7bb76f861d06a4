"""Scheduler profiles as columns."""

from vsched_kernels.columns.tables import Selector, Span
from vsched_kernels.compiler import Byte, Column, Grid, Id, Record, Struct

LEAST_ALLOCATED, MOST_ALLOCATED, REQUESTED_TO_CAPACITY_RATIO = range(3)


class Profile(Record):
    # Spans of `Profiles.items`. Plugins are numbered as in the package `plugins`.
    prefilters: Span
    filters: Span
    scorers: Span  # but for the two whose weights follow
    fit_weight: int
    balanced_weight: int
    fit_resources: Span
    fit_shape: Span  # the score at each utilization from 0 to 100
    balanced_resources: Span
    fit_strategy: Id
    percentage_to_score: Id  # NONE to score every node
    scores_nothing: bool
    added_selector: Selector
    added_preferred: Span  # of `Tables.preferred_nodes`
    default_spread: Id  # constraints
    hard_pod_affinity_weight: Id
    ignore_existing_preferences: bool
    preempts: bool
    candidate_percentage: Id
    candidate_count: Id
    hooks: Id  # the bits of `hooks`
    scores_externally: bool  # by an extender, or a plugin that is not built in
    compiled_weight: int  # of all such plugins' compiled functions


class Item(Record):
    value: Id
    weight: int


class Profiles(Struct):
    profiles: Column[Profile]
    items: Column[Item]
    ignored: Grid[Byte]  # by profile and tag: a resource that NodeResourcesFit does not filter on
    externals: int  # the most plugins that any profile has beyond the built-in ones
    scored: int  # the most resources that any profile lists for its two resource scores
    idle: int  # how many tables were empty when the lists of plugins were made
    by_scheduler: Column[Id]  # a scheduler name's profile, or NONE
