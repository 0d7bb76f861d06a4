"""Which claims hold which devices, and the search for more. `plugins/devices` has the kernels."""

from vsched_kernels.columns.devices import DeviceTables, Result
from vsched_kernels.columns.lru import Lru
from vsched_kernels.columns.tables import Selector, Span
from vsched_kernels.compiler import Byte, Column, Grid, Id, Record, Struct


class Allocation(Record):
    """The devices that one claim holds, or held. The record never changes."""

    results: Span  # of `Devices.results`
    claim: Id  # a row of `DeviceTables.claims`, or NONE for a claim that is made for the pod
    pod: Id  # the pod that it was made for, or NONE if it came with the input
    entry: Id  # the claim's place among that pod's
    node: Id  # the name tag of the only node that it holds for, or NONE
    nodes: Selector  # of one that came with the input: the nodes that it holds for
    score: Id  # what its chosen alternatives add to the plugin's raw score
    releasable: bool  # whether it ends when its last consumer has gone


class ClaimState(Record):
    """A ResourceClaim, as scheduling has left it."""

    allocation: Id  # or NONE
    reservations: Id  # how many consumers it is reserved for


class EntryState(Record):
    """One of a pod's claims, as scheduling has left it."""

    allocation: Id  # of a claim that is made for the pod, or NONE
    reserved: Id  # whether a ResourceClaim is reserved for the pod; NONE while that is as in the input


class Devices(Struct):
    """The claims and devices, with the allocations that scheduling has made: upstream's claim tracker."""

    tables: DeviceTables
    backed: Column[Byte]  # by tag: whether a DeviceClass stands behind that extended resource
    claims: Column[ClaimState]  # by row of `DeviceTables.claims`
    known_claims: int  # how many of those rows have been taken in
    entries: Grid[EntryState]  # by pod, and place among its claims
    allocations: Column[Allocation]
    allocation_count: int
    results: Column[Result]
    result_count: int
    results_per_pod: int  # the most that one pod can add, to the results or to the allocations

    # What the allocations hold. A device is counted by its `first` row.
    owners: Column[Id]  # by device: how many results have it to themselves
    owned: Column[int]  # a bitset of the devices that have any
    sharers: Column[Id]  # by device: how many have a share of it
    consumed: Column[int]  # by counter
    overdrawn: Column[Id]  # by pool: how many of its shared counters are past their limits

    # The slices whose devices were taken or freed most recently, as `changed_nodes.py` has it for nodes.
    generation: int
    ring: Column[Id]
    last_change: Column[int]  # by slice
    last_release: int  # the generation just after a device was last freed


class Step(Record):
    """A request that the search must meet, and how far it has got with it."""

    entry: Id  # its claim's place among the pod's
    request: Id
    offset: Id  # its place among the claim's requests
    constraints: Span  # those of its claim
    first_of_claim: Id  # the step of its claim's first request
    skipped: bool  # it stands for an extended resource, which this node has itself
    alternative: Id  # the one that is being tried
    need: int  # how many devices that takes on this node
    first_pick: Id  # where its picks start
    compared: int  # a bit for each distinctAttribute for which later picks are compared with its latest


class Pick(Record):
    """A device that the search has taken for now."""

    position: Id  # in `Search.candidates`
    step: Id
    consumes_counters: bool
    failed_classes: int  # a bit for each class of candidates that has been tried in its place


class Candidate(Record):
    """A device that the node reaches and that bears on the search, or the fault of a pool."""

    device: Id  # NONE for a fault
    slice: Id
    in_use: bool  # an allocation has it to itself
    device_class: Id  # equal for candidates that the search cannot tell apart, or NONE
    taken_by: int  # a bit for each of the pod's claims that has picked it


class Listed(Record):
    """How many candidates a node has for one alternative."""

    is_picky: bool  # it has All, adminAccess or a constraint, so that none of them can be left out
    count: int  # those so far that it can take without a thought for any other device


class Answer(Record):
    """The outcome of a long search."""

    status: int
    skipped_alternatives: int


class Search(Struct):
    """The search for the devices of one pod on one node: see `plugins/devices/search.py`."""

    specs: Span  # `PodClaims.specs` of the pod
    unallocated: int  # a bit for each of its claims that needs devices
    steps: Column[Step]
    step_count: int
    matchers: Column[Id]  # those of all the steps' alternatives
    matcher_count: int
    listed: Column[Listed]  # beside `matchers`
    most_devices: int  # at least as many as any answer has
    wants_used_devices: int  # whether any alternative has All or adminAccess
    needs_check: int  # whether any has All, or any claim could need more devices than it may have
    has_extended_resources: int

    # See `plugins/devices/counting.py`.
    counted_alternative: int  # the only one, or NONE if counting cannot answer
    counted_attribute: int  # of its matchAttribute, or NONE
    tallies: Column[int]  # by value of that attribute
    tally_round: int

    candidates: Column[Candidate]  # in the order in which they are tried
    candidate_count: int
    can_fail: int  # whether looking at one of them can be an error
    has_invalid_pool: int
    picks: Column[Pick]
    pick_count: int
    picked_capacity: Column[int]  # by counter: what the picks would take of shared devices
    looks_left: int  # how many more candidates the search may look at
    error: int  # the status that has ended it, or 0
    skipped_alternatives: int  # of the last search that succeeded: the sum of its alternatives' positions

    representatives: Column[Id]  # by class of candidates: the position of its first
    lru: Lru  # the keys of `answers`
    answers: Column[Answer]
    lookups: int  # how many there have been
    # Whether a search has ended in a way that can change for the better as devices are taken.
    can_improve: int
