"""What the loop knows of the plugins that are not built in, and what they have answered.

A pod class is the pods that are equal in every field that these plugins declare in `reads`. A plugin's index
is its place among the external plugins of its profile.
"""

from vsched_kernels.compiler import I16, Column, Grid, Id, Record, Struct


class CompiledFunction(Record):
    """A filter or a score that a user wrote as a Numba function."""

    address: int  # of its machine code
    arguments: int  # the address of the list of the arrays that it reads and fills


class ExternalPlugin(Record):
    """A plugin that is not built in, as one profile enables it."""

    shares_answers: bool  # it declares `reads`, so that its answers hold for all pods of a class
    reason: Id  # the text for the nodes that it refuses
    filter_function: Id  # a row of `External.functions`, or NONE if it filters in Python or not at all
    score_function: Id  # likewise
    weight: int  # of its score


class Answer(Record):
    """What one plugin has answered about one pod class."""

    pre_filter_known: bool  # whether the next two fields are up to date
    rejection: Id  # the text with which PreFilter rejected the pod, or NONE
    skipped: bool  # whether PreFilter asked to skip Filter
    filter_known: bool  # whether the next two fields, and its row of `External.failing`, are up to date
    refuses_any: bool  # whether Filter refused some node
    reads_node_pods: bool  # whether Filter looked at what is on the nodes, which changes


class AnswerSlot(Record):
    """A slot of the cache of answers."""

    pod_class: Id  # whose answers it holds, or NONE
    scores_known: bool  # whether its scores hold for every pod of the class
    top_score: int  # the highest of those scores
    scores_are_small: bool  # whether they can be added to 16-bit bounds


class External(Struct):
    """The connection to Python, and the cache of what external plugins have answered."""

    callback: int  # the address of the function that calls Python; 0 while there is none to call
    wants_unreserve: int  # whether Python must hear of a pod of the batch that loses its node
    failed: int  # whether an error in a plugin or an extender has ended this cycle
    had_dry_run: int  # whether a dry run has moved any pod in this cycle
    reads_node_pods: int  # whether any filter of this cycle has looked at what is on the nodes
    only_node: int  # the one node that a filter is being asked about, or NONE if it is asked about all
    plugins: Grid[ExternalPlugin]  # by profile and index
    functions: Column[CompiledFunction]
    pod_classes: Column[Id]  # by position in the queue

    slots: Column[AnswerSlot]  # the last has scores of 0, for the profiles that never call Python
    slot: int  # that of the cycle's pod
    answers: Grid[Answer]  # by slot and index
    failing: Grid[int]  # for each item of `answers`, in order: a bitset of the nodes that it refuses
    scores: Grid[int]  # by slot and node: the weighted sum of the scores that come from Python
    small_scores: Grid[I16]  # takes the place of `scores` in a slot whose scores are small

    has_compiled_scores: int  # whether a compiled function has scored in this cycle
    compiled_scores: Column[int]  # by node: the weighted sum of those functions' scores
    small_compiled_scores: Column[I16]  # takes the place of `compiled_scores` while there are bounds
    requests: Column[int]  # by dense resource: the pod's, for a compiled function to read
    out: Column[I16]  # by node: the score just given by a compiled function, or 1 or more if a filter passes
