"""The tables of queues, quotas and jobs. Amounts are millicores for CPU, and whole units for the rest."""

from vsched_kernels.columns.tables import Span
from vsched_kernels.compiler import Byte, Column, Grid, Id, Record, Struct

MOST = 2**61  # a larger quota or usage counts as this much, so that no sum of three overflows

# How a job fits, from worst to best. These are Kueue's modes. PREEMPT means that the job does not fit, and
# would be entitled to quota that others use.
NO_FIT, PREEMPT, FIT = range(3)

# Whether a pod set can use a flavor, or else why not.
SUITS, NOT_TOPOLOGY_AWARE, LACKS_LEVEL, ONLY_TOPOLOGY_AWARE, UNTOLERATED_TAINT, NODE_AFFINITY = range(6)


class Quota(Record):
    """One resource in one flavor, of a ClusterQueue or a cohort."""

    parent: Id  # the same of its cohort, or NONE
    height: Id  # 0 for a ClusterQueue, and for a cohort one more than its highest child
    total: int  # its nominal quota, and all that its children lend
    guaranteed: int  # the part of `total` that it does not lend
    borrowing_limit: int  # MOST if it has none
    capacity: int  # what one job could get if no other were admitted
    usage: int  # of a cohort: what its children use beyond their guaranteed quota
    assumed: int  # what the earlier pod sets of the job at hand take
    reserved: int  # the part of `usage` that a waiting job holds until the cycle ends


class GroupFlavor(Record):
    """One of the flavors of a resource group."""

    flavor: Id
    first_quota: Id  # its quotas follow each other, in the order of the group's resources


class ResourceGroup(Record):
    """Resources that a pod set takes from one flavor."""

    resources: Span  # of `group_resources`
    flavors: Span  # of `group_flavors`


class Queue(Record):
    """A ClusterQueue."""

    groups: Span
    quotas: Span
    tree: Id
    first_job: Id  # of those that wait in it, or NONE
    head: Id  # the job whose turn it is, or NONE
    is_strict: bool  # a head that does not fit stays the head
    avoids_borrowing: bool  # a job tries the later flavors before it borrows
    preempts_while_borrowing: bool
    always_reclaims: bool  # it may preempt any job that borrows, and so need not reserve quota


class Tree(Record):
    """The queues below one root cohort, or one queue without a cohort. Trees do not bear on each other."""

    queues: Span  # of `queue_order`
    generation: int  # counts the jobs that were admitted or released


class Job(Record):
    """A job in a ClusterQueue. The waiting ones are in the order in which they get their turn."""

    pod_sets: Span  # of `requests` and `mismatches`; like jobs share them
    first_choice: int  # in `choices`, which has a row for each pod set and resource group
    generation: int  # of its tree, when `mode`, `borrowing` and its choices were worked out
    queue: Id
    next: Id  # the next job that waits in its queue, or NONE
    borrowing: Id  # the height of the highest cohort that it needs, or 0 if it does not borrow
    mode: Byte
    is_endless: bool  # it does not fit, and its attempts repeat without ever starting afresh
    is_covered: bool  # its queue has a resource group for all that it requests
    is_admitted: bool


class Obstacle(Record):
    """One reason for a pod set not to get a flavor."""

    pod_set: Id
    flavor: Id
    mismatch: Id
    # The rest are for a flavor that SUITS.
    quota: Id
    mode: Id
    assumed: int
    request: int
    available: int


class Diagnosis(Record):
    """Why a job is not admitted."""

    job: int
    obstacles: Span  # empty if it fits
    never_fits: bool  # not even if no other job were admitted; the obstacles are those that it meets then


class Quotas(Struct):
    """All queues and their jobs. The pod sets of a job that must share a flavor count as one pod set."""

    quotas: Column[Quota]
    group_resources: Column[Id]
    group_flavors: Column[GroupFlavor]
    groups: Column[ResourceGroup]
    queues: Column[Queue]
    trees: Column[Tree]
    queue_order: Column[Id]  # each tree's queues, as the last cycle took them
    pods_resource: int  # the number of the resource `pods`
    requests: Grid[int]  # by pod set and resource: what all its pods request, or NONE
    mismatches: Grid[Byte]  # by pod set and flavor
    jobs: Column[Job]
    choices: Column[Id]  # rows of `group_flavors`, or NONE
    starts: Column[Id]  # for each choice of the job at hand: how many flavors the next attempt passes over
    obstacles: Column[Obstacle]  # room for one for each pod set and quota of any one job
    obstacle_count: int
