"""The columns of a cluster, as packed from its objects. Kernels only read them.

Rows refer to each other by index, with NONE for no row, or by a span: a run of rows, packed in one integer.
Equal parts are stored once, so an index or a span also identifies its content.
"""

from vsched_kernels.compiler import Column, Id, Record, Struct, inline

NONE = -1
LARGEST = 2**62

Span = int
# A span of `ops`. The empty span matches everything.
Selector = int

# The first four tags. Every node has a column for each of them; other resources are sparse.
CPU, MEMORY, EPHEMERAL_STORAGE, PODS = range(4)
DENSE_RESOURCES = 4

# A selector is a postfix program over a stack of bitsets. TAG, GREATER and LESS add to the top one.
PUSH_EMPTY, TAG, GREATER, LESS, NOT, AND, OR = range(7)

NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE = range(3)

# The kinds of inter-pod affinity terms. A preferred anti-affinity term has a negative weight.
REQUIRED_AFFINITY, REQUIRED_ANTI_AFFINITY, PREFERRED = range(3)

# The first counter counts no pod, and the first topology makes each node a domain of its own.
NOBODY = 0
EACH_NODE = 0
# The first taint is the one that stands for a cordon.
CORDON = 0


@inline
def rows(span: Span) -> range:
    return range(span >> 32, span & 0xFFFFFFFF)


@inline
def size(span: Span) -> int:
    return (span & 0xFFFFFFFF) - (span >> 32)


class Tag(Record):
    """Anything that a node, pod or volume has or lacks: a label, a label's key, a taint, an image."""

    key: Id  # of a label, else NONE
    numeric: bool
    number: int  # a label's value, for Gt and Lt


class Op(Record):
    code: Id
    tag: Id
    number: int


class Amount(Record):
    resource: Id  # a tag: of a resource, an image or a CSI driver
    amount: int


class Taint(Record):
    tag: Id
    key: Id
    value: Id
    effect: Id


class Toleration(Record):
    """NONE in a field matches any taint."""

    key: Id
    value: Id
    effect: Id


class Node(Record):
    cpu: int  # allocatable
    memory: int
    ephemeral_storage: int
    pods: int
    scalars: Span  # amounts, sorted by resource; never shared between nodes
    images: Span  # amounts, sorted by image
    tags: Span  # ids
    volume_limits: Span  # amounts, by driver
    attachments: Span  # ids: the volumes of its VolumeAttachments
    name: Id  # a tag
    zone: Id  # for the order of sampling
    soft_taints: Id
    unschedulable: bool


class ScalarRequest(Record):
    resource: Id
    amount: int
    scored: int


class Requests(Record):
    cpu: int
    memory: int
    ephemeral_storage: int
    nonzero_cpu: int  # what the pod adds to a node in NodeResourcesFit's score, once placed
    nonzero_memory: int
    scored_cpu: int  # the same, while it is being scheduled
    scored_memory: int
    scalars: Span


class Port(Record):
    """An (IP, protocol, port). Those of one protocol and port form a group."""

    group: Id
    wildcard: bool


class Containers(Record):
    ports: Span  # ids
    images: Span  # ids of tags, one for each container


class PreferredNodes(Record):
    selector: Selector
    weight: int


class Counter(Record):
    """A set of pods whose placements are logged."""

    selector: Selector  # over label sets; NONE if pods name the counter themselves


class Topology(Record):
    key: Id
    stand_in: Id  # the label that a node without the key counts as having, or NONE


class Constraint(Record):
    matching: Id  # a counter; NONE in a default constraint, which takes the pod's default_spread
    counts_nobody: bool  # an empty selector
    topology: Id
    hostname: bool
    honor_affinity: bool
    honor_taints: bool
    max_skew: Id
    min_domains: Id


class Constraints(Record):
    hard: Span
    soft: Span
    hard_keys: Selector  # the nodes with every topology key of the hard constraints
    soft_keys: Selector


class Term(Record):
    kind: Id
    weight: Id
    topology: Id
    matching: Id  # counts the pods that the term selects
    owners: Id  # counts the pods that carry the term


class Shape(Record):
    """A pod's rules: all that scheduling reads of its spec, but for containers and volumes."""

    scheduler: Id
    priority: Id
    may_preempt: bool
    gated: bool
    unsupported: Id  # texts, or NONE
    rejected: Id
    tolerations: Span
    node_selector: Selector
    node_names: Selector  # empty unless the pod names its nodes
    names_conflict: Id  # a text, or NONE
    preferred_nodes: Span
    spread: Id  # constraints, or NONE
    terms: Span  # ids
    affinity_peers: Id  # counts the pods that match all required affinity terms, or NONE


class Disk(Record):
    """An inline disk."""

    users: Id  # counters
    writers: Id
    read_only: bool


class Mount(Record):
    claim: Id  # or NONE for an inline volume
    attachment: Id  # of an inline volume
    ephemeral: bool


class PodVolumes(Record):
    mounts: Span
    disks: Span
    # Why each of these plugins rejects the pod before looking at any node: texts, or NONE.
    restrictions_rejection: Id
    binding_rejection: Id
    zone_rejection: Id


class Attachment(Record):
    """A volume as a CSI driver counts it."""

    driver: Id
    shared: bool  # by several claims, or inline


class Claim(Record):
    users: Id  # a counter
    exclusive: bool  # ReadWriteOncePod
    delayed: bool  # unbound, and waiting for its first consumer
    volume_missing: bool
    volume: Id  # given by the scheduler, or NONE
    reserved: Id  # a volume whose claimRef names this claim, or NONE
    attachment: Id
    capacity_class: Id  # NONE if its driver reports no capacity
    size: int
    affinity: Selector  # over nodes, of the bound volume
    zone: Selector
    selected_node: Id  # the name tag of the node that it is being provisioned for, or NONE
    provision: Selector  # the nodes for which a volume can be provisioned
    wanted: Selector  # over volumes


class Volume(Record):
    """A PersistentVolume that a claim could be given. The table is sorted by size, then name."""

    size: int
    tags: Span
    pool: Id
    attachment: Id
    zone: Selector


class Pool(Record):
    """The volumes with one node affinity."""

    affinity: Selector
    tag: Id  # that they all have


class Capacity(Record):
    capacity_class: Id
    topology: Selector
    limit: int


class Budget(Record):
    matching: Id  # a counter
    allowed: Id


class Gang(Record):
    min_members: Id  # NONE if the PodGroup does not exist
    min_resources: Span  # amounts


class Pod(Record):
    shape: Id
    requests: Id
    containers: Id
    labels: Id
    volumes: Id  # or NONE
    default_spread: Id  # a counter, or NONE
    gang: Id  # or NONE
    node: Id  # the tag of its name, or NONE if pending
    nominated: Id
    terminating: bool
    preempted: bool  # terminating because a scheduler preempted it
    created: int  # seconds, or LARGEST if absent
    started: int


class Tables(Struct):
    tags: Column[Tag]
    ids: Column[Id]
    ops: Column[Op]
    amounts: Column[Amount]
    taints: Column[Taint]
    tolerations: Column[Toleration]
    nodes: Column[Node]
    scalar_requests: Column[ScalarRequest]
    requests: Column[Requests]
    ports: Column[Port]
    containers: Column[Containers]
    preferred_nodes: Column[PreferredNodes]
    counters: Column[Counter]
    topologies: Column[Topology]
    constraint: Column[Constraint]
    constraints: Column[Constraints]
    terms: Column[Term]
    shapes: Column[Shape]
    label_sets: Column[Span]  # ids of tags; a pod's namespace and that namespace's labels are among them
    disks: Column[Disk]
    mounts: Column[Mount]
    pod_volumes: Column[PodVolumes]
    attachments: Column[Attachment]
    claims: Column[Claim]
    volumes: Column[Volume]
    pools: Column[Pool]
    capacities: Column[Capacity]
    budgets: Column[Budget]
    gangs: Column[Gang]
    pods: Column[Pod]


@inline
def find_amount(tables: Tables, amounts: Span, resource: int) -> int:
    """The row for a resource among sorted amounts, or NONE."""
    low, high = amounts >> 32, amounts & 0xFFFFFFFF
    while low < high:
        middle = (low + high) >> 1
        found = tables.amounts[middle].resource
        if found == resource:
            return middle
        if found < resource:
            low = middle + 1
        else:
            high = middle
    return NONE
