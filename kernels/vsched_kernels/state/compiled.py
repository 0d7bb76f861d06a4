"""The records that compiled plugins keep of each pod and node, and the cache of what they have answered.

A compiled plugin is a subclass of `vsched.framework.CompiledPlugin`. Every field of its records takes one
word of 64 bits for each number. A pod's or a node's row of words has a header, and then the record of each
plugin. Pods whose records start out equal are of one class.
"""

from vsched_kernels.columns.lru import Lru
from vsched_kernels.compiler import I16, Column, Grid, Id, Record, Struct

# The header of a pod's words.
CLASS = 0  # its row of `Compiled.classes`
SIGNATURE = 1  # a number for its class together with its containers
LAST_NODE = 2  # the node that its records speak of, or NONE
POD_HEADER = 3
# The header of a node's words.
START = 0  # a number for the records that it started from; 0 while the slot has no node
NODE_HEADER = 1

# The kernels of a plugin, and what one returns if it raised or scored out of range.
FILTER_NODE, SCORE_NODE, ADD_POD, REMOVE_POD = range(4)
FAILED = -1


class CompiledPlugin(Record):
    """One instance of a compiled plugin, which several profiles may share."""

    address: int  # of the machine code that calls its kernels
    shared: int  # the address of its shared record
    pod_start: Id  # where its record starts in a pod's words: with the requests, if it has `resources`
    node_start: Id  # likewise in a node's: with the free amounts
    resources: Id  # how many of those it has
    has_add_pod: bool
    has_remove_pod: bool
    placements_help: bool  # whether a node that it refuses could pass once another pod is placed there
    slot: Id  # of the cache: the one that it used last


class EnabledCompiled(Record):
    """An external plugin, as one profile enables it."""

    plugin: Id  # a row of `Compiled.plugins`, or NONE if it is not a compiled plugin
    reason: Id  # the text for the nodes that it refuses
    weight: int  # of its score, or 0 if it does not score


class Compiled(Struct):
    """All compiled plugins of an engine. The columns are empty if it has none."""

    plugins: Column[CompiledPlugin]
    enabled: Grid[EnabledCompiled]  # by profile, and by index among its external plugins
    managed: Column[Id]  # the tags of the resources that they account for in NodeResourcesFit's place

    classes: Grid[int]  # by class: the words that its pods start from
    pods: Grid[int]  # by pod: its words
    nodes: Grid[int]  # by node: its words
    spare: Grid[int]  # two rows to work in: SPARE_POD and SPARE_NODE of `plugins/compiled.py`
    arguments: Column[int]  # of a call: the kernel, and the addresses of the pod's and the shared record
    # The addresses of four of those arrays, which kernels cannot find out.
    classes_address: int
    nodes_address: int
    spare_address: int
    arguments_address: int
    newcomer: int  # the pod whose cycle is the latest, if no pod has come or gone since; or NONE

    # The cache has a slot for a class and a plugin. All but `lru` are by slot.
    lru: Lru
    generations: Column[int]  # of `changed_nodes`, up to which the next two have caught up
    filtered: Grid[int]  # a bitset of the nodes for which `failing` holds
    scored: Grid[int]  # likewise for `scores`
    failing: Grid[int]  # a bitset of the nodes that the plugin refuses
    scores: Grid[I16]  # by node

    # The first call that failed. Python raises an error for it.
    has_failed: int
    failed_plugin: int
    failed_kernel: int
    failed_pod: int
    failed_node: int
