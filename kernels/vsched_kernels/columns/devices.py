"""The tables of Dynamic Resource Allocation: published devices, and what claims ask for and hold.

Python evaluates every selector, so kernels see only which devices suit which request. A pod's own claims are
in `Tables.pod_claims`.
"""

from vsched_kernels.columns.tables import Amount, Selector, Span
from vsched_kernels.compiler import Column, Grid, Id, Record, Struct

# The API's limits: the devices and the consumers of one claim, and the alternatives of one request.
MOST_RESULTS = 32
MOST_CONSUMERS = 256
MOST_ALTERNATIVES = 8
# The claims of one pod. Each takes a bit of an integer.
MOST_CLAIMS = 62

# What can be wrong with a pool, as one node sees it.
SOUND, INCOMPLETE, INVALID = range(3)
# The count of a request with allocationMode All.
ALL = -1


class Device(Record):
    """An entry of a slice's devices, or a device that an allocation names and that no slice has."""

    first: Id  # the first row with its driver, pool and name, by which its use is counted
    slice: Id  # a row of `slices`, or NONE
    pool: Id  # the number of its driver and pool
    ties_to_node: bool  # whether an allocation with it holds only for the node that it was made for
    shared: bool  # it has allowMultipleAllocations
    capacity_kind: Id  # of a shared device: equal for those with the same capacities and policies
    first_capacity: Id  # of a shared device: the counter of its first capacity, in the order of their names
    counters: Span  # of amounts: what it consumes of its pool's counters while it is in use


class Slice(Record):
    """Consecutive devices of a ResourceSlice that the same nodes reach, or else the fault of a pool."""

    devices: Span
    nodes: Selector  # those that reach it, unless its devices are tied to their node
    fault: Id  # SOUND, INCOMPLETE or INVALID
    pool: Id  # the number of its driver and pool
    duplicate: Id  # of an INVALID pool: a text with the name that occurs twice, or NONE
    independent: bool  # whether taking one of its devices bears on that device alone
    # Its own devices, or its whole pool's: if they are not independent, or the same nodes reach them all.
    affected_devices: Span
    affected_node: Id  # the name tag of the only node that reaches those, or NONE
    affected_nodes: Selector  # if that is NONE, all the nodes that do


class Alternative(Record):
    """One way to meet a request: its `exactly`, or an entry of its `firstAvailable`."""

    name: Id  # a text: the request, as its results name it
    matcher: Id  # the number of its class, selectors, tolerations and capacity requests
    count: int  # or ALL
    admin_access: bool
    constraints: int  # a bit for each of the claim's constraints that covers it


class Request(Record):
    """A request of a claim."""

    alternatives: Span
    prioritized: bool  # it has firstAvailable
    resource: Id  # the extended resource that it stands for on the nodes that lack that, or NONE


class Constraint(Record):
    """A matchAttribute or a distinctAttribute."""

    attribute: Id  # a row of `DeviceTables.attributes`
    distinct: bool


class ClaimSpec(Record):
    """What a claim asks for."""

    requests: Span
    constraints: Span
    missing_class: Id  # the text with which PreFilter rejects a pod that needs it allocated, or NONE


class Result(Record):
    """One device of an allocation."""

    device: Id
    request: Id  # a text
    admin_access: bool
    shared: bool  # whether other claims may use the device too
    consumed: Span  # of amounts: what it takes of a shared device's capacities, counted from the first


class ResourceClaim(Record):
    """One version of a ResourceClaim. The fields after `allocated` are for one that is."""

    reservations: Id  # the length of its reservedFor
    allocated: bool
    results: Span
    nodes: Selector  # those that its nodeSelector matches
    score: Id  # what its chosen alternatives add to the plugin's raw score
    releasable: bool  # whether the controller frees its devices once its last consumer has gone


class DeviceTables(Struct):
    """A view of each of the tables of `vsched/columns/devices.py`."""

    devices: Column[Device]
    slices: Column[Slice]
    counters: Column[int]  # the limit of each shared counter and of each capacity, in thousandths
    amounts: Column[Amount]  # whose `resource` is a counter
    alternatives: Column[Alternative]
    requests: Column[Request]
    constraints: Column[Constraint]
    specs: Column[ClaimSpec]
    results: Column[Result]
    claims: Column[ResourceClaim]

    # By matcher, a bitset of devices.
    selected: Grid[int]  # every selector is true, and the device is large enough
    failing: Grid[int]  # a selector ends in an error
    tainted: Grid[int]  # the device has a taint that the request does not tolerate
    consumption: Grid[Span]  # by matcher and capacity kind: what `Result.consumed` would be
    attributes: Grid[Id]  # by attribute and device: a number that is equal for equal values, or NONE
