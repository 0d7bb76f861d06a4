"""What the loop knows of the plugins that are not built in, and what they have answered."""

from vsched_kernels.compiler import I16, Column, Grid, Id, Record, Struct


class Function(Record):
    """A user's Numba function."""

    address: int
    arguments: int  # the address of what it is to read and fill


class Plugin(Record):
    static: bool  # its answers hold for all pods of one kind
    reason: Id  # a text
    filter: Id  # a function, or NONE
    score: Id
    weight: int


class Answer(Record):
    """Of one plugin."""

    prefiltered: bool  # the next two need not be asked for again
    rejection: Id  # a text, or NONE
    skipped: bool
    filtered: bool  # the next two and `External.failing` need not be asked for again
    objects: bool  # to any node
    changing: bool  # it has looked at what the nodes hold


class Slot(Record):
    kind: Id
    scored: bool  # its scores hold for all pods of the kind
    top: int  # the highest of them
    narrow: bool  # they are small enough to be added to bounds


class External(Struct):
    callback: int  # an address, or 0 without any such plugin
    reserves: int  # whether any wants to hear of a pod that loses its node
    failed: int  # an error has ended the cycle
    supposing: int  # whether any pod has been supposed to come or go in this cycle
    changing: int  # whether any filter of this cycle has looked at what the nodes hold
    only: int  # the node that a filter is asked about again, or NONE if it is asked about all
    plugins: Grid[Plugin]  # by profile and index
    functions: Column[Function]
    kinds: Column[Id]  # by position in the queue
    slots: Column[Slot]
    slot: int  # of the cycle's pod
    answers: Grid[Answer]  # by slot and index
    failing: Grid[int]  # a bitset of nodes for each answer
    scores: Grid[int]  # by slot and node: the weighted sum of all but compiled functions
    narrow: Grid[I16]  # the same, in its place for a narrow slot
    compiled: int  # whether compiled functions have scored in this cycle
    wide: Column[int]  # their weighted sum, by node
    brief: Column[I16]  # the same, in its place where there are bounds
    requests: Column[int]
    out: Column[I16]  # by node: what a filter or a compiled function has just answered
