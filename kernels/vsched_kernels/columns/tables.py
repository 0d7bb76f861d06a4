"""The tables that a cluster's objects are packed into. Kernels only read them.

A row refers to another by its index, with NONE for no row, and to several by a span. Equal parts are stored
once, so two pods have the same tolerations, say, exactly if they have the same span of tolerations.
"""

from vsched_kernels.compiler import Column, Id, Record, Struct, inline

NONE = -1
# Stands for infinity. It leaves room to add or subtract any real amount.
LARGEST = 2**62

# A run of consecutive rows in one integer: `start << 32 | end`. The empty span is 0.
Span = int
# A label selector or a node selector, compiled to a span of `Tables.ops`. The empty span matches everything.
Selector = int

# The first four tags are the dense resources, for which every node has an amount. Any other resource is a
# scalar resource, in upstream's word, which a node lists only if it has it.
CPU, MEMORY, EPHEMERAL_STORAGE, PODS = range(4)
DENSE_RESOURCES = 4
# A pod may request this many scalar resources. Each takes one of the reason bits of a filter's status.
MOST_SCALARS = 48

# The codes of `Op`. A selector is a postfix program over a stack of bitsets, with a bit for each subject.
# TAG, GREATER and LESS add subjects to the top bitset. So `tier in (web, db), !canary` is
#     PUSH_EMPTY, TAG tier=web, TAG tier=db, PUSH_EMPTY, TAG canary, NOT, AND
PUSH_EMPTY, TAG, GREATER, LESS, NOT, AND, OR = range(7)

# The effects of a taint.
NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE = range(3)

# The kinds of inter-pod affinity terms. A preferred anti-affinity term is PREFERRED with a negative weight.
REQUIRED_AFFINITY, REQUIRED_ANTI_AFFINITY, PREFERRED = range(3)

# Rows that every catalog starts with.
NO_PODS = 0  # the pod selector that matches no pod
EACH_NODE = 0  # the topology in which each node is a domain of its own
CORDON = 0  # the taint node.kubernetes.io/unschedulable:NoSchedule


@inline
def rows(span: Span) -> range:
    """Return the indices of a span's rows."""
    return range(span >> 32, span & 0xFFFFFFFF)


@inline
def first_row(span: Span) -> int:
    """Return the index at which a span starts."""
    return span >> 32


@inline
def size(span: Span) -> int:
    """Return how many rows a span has."""
    return (span & 0xFFFFFFFF) - (span >> 32)


@inline
def span_between(start: int, end: int) -> Span:
    """Return the span of the rows from `start` up to, but not including, `end`."""
    return start << 32 | end


class Tag(Record):
    """An interned string that a node, pod or volume has or lacks: a label, a label's key, a taint, an image.

    A resource's name and a node's name are tags too.
    """

    key: Id  # for a label, the tag of its key; otherwise NONE
    numeric: bool  # whether the label's value is an integer
    number: int  # that integer, for Gt and Lt


class Op(Record):
    """One instruction of a selector."""

    code: Id  # PUSH_EMPTY, TAG and so on
    tag: Id  # for TAG, the tag to look for; for GREATER and LESS, a label's key
    number: int  # for GREATER and LESS, the value to compare with


class Amount(Record):
    """How much a node has of something, or a gang needs."""

    resource: Id  # the tag of a resource or an image, or the number of a CSI driver
    amount: int  # millicores for CPU, and whole units for the rest


class Taint(Record):
    """A distinct taint of the cluster."""

    tag: Id  # that the nodes with this taint have
    key: Id  # a tag, to compare with a toleration's
    value: Id  # likewise
    effect: Id  # NO_SCHEDULE, PREFER_NO_SCHEDULE or NO_EXECUTE
    numeric: bool  # whether the value is an integer
    number: int  # that integer, for Gt and Lt


class Toleration(Record):
    """A toleration. Its key, value and effect are compared with a `Taint`'s, and NONE matches any."""

    key: Id
    value: Id
    effect: Id
    comparison: Id  # GREATER or LESS if the taint's number must be so, compared with this one; or NONE
    number: int


class Node(Record):
    """One version of a Node object. A node that changes gets a new row."""

    # Its allocatable amounts of the dense resources.
    cpu: int
    memory: int
    ephemeral_storage: int
    pods: int
    scalars: Span  # of amounts: its other resources, sorted by tag. No two nodes share these rows.
    images: Span  # of amounts: the size of each image that it holds, sorted by tag
    tags: Span  # of ids: its name, taints, labels and marks
    volume_limits: Span  # of amounts: how many volumes it can attach, sorted by CSI driver
    attachments: Span  # of ids: the rows of `attachments` that its VolumeAttachments name
    device_slices: Span  # of ids: the rows of `DeviceTables.slices` that it reaches, in the search's order
    name: Id  # a tag
    zone: Id  # a number for its region and zone, by which sampling orders the nodes
    unschedulable: bool  # whether it is cordoned
    has_csi_node: bool


class ScalarRequest(Record):
    """What a pod requests of one scalar resource."""

    resource: Id  # a tag
    amount: int  # what it takes from the node
    scored: int  # what NodeResourcesFit's score counts, which leaves out pod-level resources


class Requests(Record):
    """What a pod requests in all, with its init containers and overhead."""

    cpu: int
    memory: int
    ephemeral_storage: int
    # What the pod counts for in NodeResourcesFit's score once it is placed. A container without a request
    # counts for a default amount there, which upstream calls non-zero requests.
    nonzero_cpu: int
    nonzero_memory: int
    # The same while the pod is being scheduled. It differs only if the pod has pod-level resources.
    scored_cpu: int
    scored_memory: int
    scalars: Span  # of scalar_requests, sorted by name


class Port(Record):
    """A host port: an IP address, a protocol and a number."""

    group: Id  # equal for the ports of one protocol and number, which are those that can conflict
    wildcard: bool  # whether the address is 0.0.0.0


class Containers(Record):
    """What scheduling reads of a pod's containers, other than their requests."""

    ports: Span  # of ids: rows of `ports`
    images: Span  # of ids: the tag of each container's image, and then those of its image volumes
    image_count: Id  # how many of those raise the sum for which ImageLocality gives its full score
    required_features: Id  # a row of `required_features`, or NONE


class PreferredNodes(Record):
    """A term of preferred node affinity."""

    selector: Selector  # over nodes
    weight: int  # added to the score of each node that it matches


class PodSelector(Record):
    """A set of pods that some rule counts, such as those that a spread constraint selects."""

    # The selector over label sets. It is NONE where a plugin names the members itself, as for the users of
    # a claim.
    labels: Selector
    # What its pods must also meet, of the labels that binding copies: see `podcounts/topology_labels.py`.
    topology: Selector


class Topology(Record):
    """A topology key. The nodes with one value of that label form a domain."""

    key: Id  # the tag of the label's key
    default_label: Id  # the label that a node without the key counts as having, or NONE


class SpreadConstraint(Record):
    """A topology spread constraint."""

    pod_selector: Id  # NONE in a profile's default constraint, which takes `Pod.default_spread`
    counts_no_pods: bool  # its labelSelector is empty, for which upstream counts no placed pod
    topology: Id  # a row of `topologies`
    by_hostname: bool  # its key is kubernetes.io/hostname, which upstream's score counts node by node
    honor_affinity: bool  # nodeAffinityPolicy is Honor
    honor_taints: bool  # nodeTaintsPolicy is Honor
    max_skew: Id
    min_domains: Id


class Spread(Record):
    """All the spread constraints of a pod, or a profile's defaults."""

    hard: Span  # of spread_constraints: those with DoNotSchedule
    soft: Span  # of spread_constraints: those with ScheduleAnyway
    hard_keys: Selector  # the nodes that have every topology key of the hard constraints
    soft_keys: Selector  # the same for the soft ones; empty under the system's defaults, which need no key


class AffinityTerm(Record):
    """A term of inter-pod affinity or anti-affinity.

    One that selects "all jobs but mine" would match nearly every pod, and each job would have its own. So it
    takes two rows: one for "all jobs", which the jobs share, and one for "mine", whose counts are subtracted.
    """

    kind: Id  # REQUIRED_AFFINITY, REQUIRED_ANTI_AFFINITY or PREFERRED
    weight: Id  # of a PREFERRED term; negative for anti-affinity
    topology: Id  # a row of `topologies`
    selected: Id  # the pod selector of the pods that the term selects
    sign: Id  # 1, or -1 if those pods are the exceptions to another row
    owners: Id  # the pod selector of the pods that have the term in their spec


class Shape(Record):
    """All that scheduling reads of a pod's spec but its containers and volumes. Replicas share one shape."""

    scheduler: Id  # the number of its schedulerName
    priority: Id
    may_preempt: bool  # its preemptionPolicy is not Never
    gated: bool  # it has scheduling gates
    awaits_labels: bool  # no API server has stored it, so even with a nodeName it lacks the node's zone label
    unsupported: Id  # a text that names what vsched does not model of it, or NONE
    rejected: Id  # a text that says why admission refuses it, or NONE
    tolerations: Span  # of tolerations
    node_selector: Selector  # its nodeSelector and its required node affinity together
    node_names: Selector  # the nodes that its node affinity names by matchFields; empty if it names none
    names_conflict: Id  # the text to reject it with if those names contradict each other, or NONE
    preferred_nodes: Span  # of preferred_nodes
    spread: Id  # a row of `spreads`, or NONE
    affinity_terms: Span  # of ids: rows of `affinity_terms`
    affinity_peers: Id  # the pod selector of the pods that match all its required affinity terms, or NONE


class Disk(Record):
    """A pod's use of an inline disk, such as an EBS volume or an iSCSI target."""

    users: Id  # the pod selector of all pods that use the disk
    writers: Id  # the pod selector of those that may write to it
    read_only: bool  # whether this pod only reads


class Mount(Record):
    """A volume in a pod's spec that scheduling has to do with."""

    claim: Id  # a row of `claims`, or NONE for an inline volume
    attachment: Id  # for an inline volume, its row of `attachments`
    ephemeral: bool  # whether the claim comes from a generic ephemeral volume


class PodVolumes(Record):
    """The volumes of a pod."""

    mounts: Span  # of mounts
    disks: Span  # of disks
    # The text with which each of three plugins rejects the pod at PreFilter, or NONE.
    restrictions_rejection: Id
    binding_rejection: Id
    zone_rejection: Id


class Attachment(Record):
    """A volume as a CSI driver counts it against a node's limit."""

    driver: Id  # the number of the driver
    shared: bool  # whether pods can reach it other than through one claim
    in_tree: bool  # whether it is migrated to the driver, which holds only on a node that has a CSINode
    hosts: Selector  # the nodes that have the driver, if it must be installed, or else all


class Claim(Record):
    """A PersistentVolumeClaim. Scheduling changes its own copy of the row, in `Storage.claims`."""

    users: Id  # the pod selector of the pods that mount it
    exclusive: bool  # its access mode is ReadWriteOncePod
    delayed: bool  # it is unbound, and its class has WaitForFirstConsumer
    volume_missing: bool  # it is bound to a volume that does not exist
    volume: Id  # the row of `volumes` that scheduling gave it, or NONE
    reserved: Id  # the row of `volumes` whose claimRef names this claim, or NONE
    attachment: Id  # a row of `attachments`, or NONE
    storage_class: Id  # of a delayed claim: the name of its class, as a text
    capacity_class: Id  # the number of its storage class, or NONE if the driver reports no capacity
    size: int  # in bytes
    affinity: Selector  # the nodes that match its bound volume's node affinity
    zone: Selector  # the nodes that match its bound volume's zone and region labels
    selected_node: Id  # the name tag of the node that it is being provisioned for, or NONE
    provisionable: Selector  # the nodes for which a volume can be provisioned
    wanted: Selector  # the volumes with the right class, modes and labels


class Volume(Record):
    """A PersistentVolume that a delayed claim could be given. The table is sorted by size, then by name."""

    size: int  # in bytes
    tags: Span  # of ids: its pool, and if it is available its labels, class and modes
    pool: Id  # a row of `pools`
    attachment: Id  # a row of `attachments`, or NONE
    zone: Selector  # the nodes that match its zone and region labels


class Pool(Record):
    """All the volumes that have one node affinity."""

    affinity: Selector  # the nodes that can reach them
    tag: Id  # a tag that these volumes have, and no others


class StorageCapacity(Record):
    """A CSIStorageCapacity."""

    capacity_class: Id  # the number of its storage class
    topology: Selector  # the nodes that it serves
    limit: int  # the size of the largest volume that it can provide, or NONE
    total: int  # its field `capacity`, or 0


class ClaimEntry(Record):
    """One of a pod's claims for devices."""

    name: Id  # a text: the pod's own name for it
    claim: Id  # a row of `DeviceTables.claims`, or NONE for one that is yet to be made for the pod
    spec: Id  # a row of `DeviceTables.specs`
    when_full: Id  # the text that rejects the pod if the claim has all the consumers that it can, or NONE
    reserved: bool  # whether the input has the pod in the claim's reservedFor


class PodClaims(Record):
    """The claims of a pod for devices. They count only under a profile that runs DynamicResources."""

    entries: Span  # of claim_entries
    specs: Span  # of ids: each entry's spec. Pods that ask for the same have the same span.
    gated: Id  # a text that names the claim or template which is missing, or NONE
    unsupported: Id  # a text that names what vsched does not model of them, or NONE
    has_extended_resources: bool  # whether the last entry stands for resources that a DeviceClass provides


class Budget(Record):
    """A PodDisruptionBudget, as preemption reads it."""

    pod_selector: Id  # the pods whose eviction it counts
    allowed: Id  # status.disruptionsAllowed


class Gang(Record):
    """A job whose pods are tried together."""

    min_members: Id  # NONE if pods name a PodGroup that does not exist
    min_resources: Span  # of amounts
    pod_sets: Span


class PodSet(Record):
    """The like pods of a job. Kernels read only those of gangs."""

    job: Id  # its place in `Catalog.jobs`
    min_members: Id  # how many of them the gang needs
    topologies: Span  # of ids: the topology of which they share a domain, and any wider ones to fall back on
    required: bool  # whether they must, or only prefer to
    leader: Id  # the first of the job's pod sets that share their domain with this one, or else itself


class Pod(Record):
    """A pod. A new field must join `scheduler/signature.py` if any filter or score reads it."""

    shape: Id  # a row of `shapes`
    requests: Id  # a row of `requests`
    containers: Id  # a row of `containers`
    labels: Id  # a row of `label_sets`
    volumes: Id  # a row of `pod_volumes`, or NONE
    claims: Id  # a row of `pod_claims`, or NONE
    default_spread: Id  # the pod selector of its Services and its controller, or NONE
    gang: Id  # a row of `gangs`, or NONE
    pod_set: Id  # a row of `pod_sets`, or NONE
    node: Id  # the tag of spec.nodeName, or NONE if it is pending
    nominated: Id  # the tag of status.nominatedNodeName, or NONE
    terminating: bool  # it has a deletionTimestamp
    preempted: bool  # it is terminating because a scheduler preempted it
    created: int  # creationTimestamp in seconds, or LARGEST if absent
    started: int  # status.startTime, likewise


class Tables(Struct):
    """A view of each of the catalog's tables. The record that a table holds says what its rows are."""

    tags: Column[Tag]
    ids: Column[Id]  # lists of tags or rows, which spans "of ids" point into
    ops: Column[Op]
    amounts: Column[Amount]
    taints: Column[Taint]
    tolerations: Column[Toleration]
    nodes: Column[Node]
    scalar_requests: Column[ScalarRequest]
    requests: Column[Requests]
    ports: Column[Port]
    containers: Column[Containers]
    required_features: Column[Selector]  # the nodes that declare every feature that a pod needs
    preferred_nodes: Column[PreferredNodes]
    pod_selectors: Column[PodSelector]
    topologies: Column[Topology]
    spread_constraints: Column[SpreadConstraint]
    spreads: Column[Spread]
    affinity_terms: Column[AffinityTerm]
    shapes: Column[Shape]
    label_sets: Column[Span]  # of ids: the tags of a pod's labels, its namespace and that namespace's labels
    disks: Column[Disk]
    mounts: Column[Mount]
    pod_volumes: Column[PodVolumes]
    attachments: Column[Attachment]
    claims: Column[Claim]
    volumes: Column[Volume]
    pools: Column[Pool]
    capacities: Column[StorageCapacity]
    claim_entries: Column[ClaimEntry]
    pod_claims: Column[PodClaims]
    budgets: Column[Budget]
    gangs: Column[Gang]
    pod_sets: Column[PodSet]
    pods: Column[Pod]


@inline
def find_amount(tables: Tables, amounts: Span, resource: int) -> int:
    """Return a resource's row within a sorted span of amounts, or NONE."""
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
