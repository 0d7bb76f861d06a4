"""The state of `podcounts`: topology domains, the pods that selectors match, and their counts."""

from vsched_kernels.columns.label_index import LabelIndex
from vsched_kernels.columns.lists import Lists
from vsched_kernels.columns.lru import Lru
from vsched_kernels.compiler import Column, Grid, Id, Record, Struct

# A topology with at most this many domains keeps a node set for each of them.
FEW_DOMAINS = 8
# One more holds the nodes that have the topology's key.
SETS_PER_TOPOLOGY = 1 + FEW_DOMAINS
# Counts over many domains take a node set for each binary digit.
SETS_PER_COUNTS = 32


class TopologySummary(Record):
    """How one topology divides the nodes."""

    domain_count: Id
    on_all_nodes: bool  # whether every node has the key
    single_nodes: bool  # whether each domain has only one node


class DomainBlock(Record):
    """The nodes that one domain has in one block."""

    block: int
    nodes: int  # one word of a node set


class Topologies(Struct):
    """The domains of each row of `Tables.topologies`. Domains are numbered from 0 within a topology."""

    summaries: Column[TopologySummary]  # by topology
    domain: Grid[Id]  # by topology and node: the node's domain, or NONE if it is in none
    blocks: Grid[DomainBlock]  # by topology: those of one domain after those of another
    block_starts: Grid[int]  # by topology and domain: where its blocks start; one more item ends the last
    first_set: int  # where their node sets start, SETS_PER_TOPOLOGY for each
    domain_by_label: Column[Id]  # by tag: one more than the label's domain; all 0 except during a refresh
    label_by_node: Column[Id]  # during a refresh: the label that put each node in its domain, or NONE
    cursors: Column[Id]  # during a refresh, by domain: how far the listing of its blocks has got


class LogSummary(Record):
    """What is known of one pod selector's log without reading it."""

    rewrites: Id  # how often it has been compacted, which makes earlier positions in it meaningless
    removals: Id  # how many of its entries are for pods that left
    lowest_priority: int  # of any pod that it has held, less LARGEST, so that zeroed memory means no pod


class PodSelectors(Struct):
    """Which pods each row of `Tables.pod_selectors` matches, and where they are."""

    index: LabelIndex  # which label sets have each tag
    by_label_set: Lists  # by label set: the pod selectors that match it
    alike: Column[Id]  # a hash table with a label set for each distinct list of those selectors
    logs: Lists  # by pod selector: an entry for each time that one of its pods came to a node or left
    summaries: Column[LogSummary]  # by pod selector
    net_pods: Column[Id]  # by node, and by terminating or not; all 0 except while a log is added up
    # How far matching has got, so that only new rows are matched.
    indexed_label_sets: int  # those that are in `index`
    matched_label_sets: int  # those that the last complete pass covered
    matched_selectors: int  # likewise
    next_selector: int  # where a pass resumes that found `by_label_set` full


class TopologyLabels(Struct):
    """The labels that binding has copied to pods: see `podcounts/topology_labels.py`."""

    first_selector: int  # the first pod selector that reads them; while this is 0, the rest is empty
    keys: Column[Id]  # the tags of their keys
    unlabelled: int  # the mark of a pod that has no labels of its own
    copied: Grid[Id]  # by pod and key: the tag of the label that it has from its node, or NONE


class CountsSummary(Record):
    """What one set of counts by domain covers."""

    topology: Id
    digits: Id  # with many domains: how many of its node sets are in use
    entries_seen: Id  # how many entries of the selector's log have been added up
    log_rewrites: Id  # that log's `rewrites` at the time
    total: int  # the sum over all domains


class DomainCounts(Struct):
    """Counts of matching pods by topology domain: see `podcounts/by_domain.py`."""

    lru: Lru  # the keys of the cached counts
    any_by_taints: int  # whether some of them may leave out nodes for their taints
    summaries: Column[CountsSummary]  # one for each slot of the cache, then the temporary ones
    few: Grid[int]  # by counts and domain: the count, where the topology has few domains
    first_set: int  # where their node sets start, SETS_PER_COUNTS for each
    next_temporary: int  # the first temporary counts that this cycle has not taken
    pending_change: Column[Id]  # by domain: what is yet to be written to the node sets; 0 between calls
    pending_nodes: Column[Id]  # one node of each domain that has such a change
