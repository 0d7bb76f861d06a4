"""The kernels of a replay that Python calls. They are loaded only for one."""

from typing import Any

from vsched_kernels.compiler import Column, Entry, Grid, Id, entry
from vsched_kernels.replay import classes, clock, jobs, room
from vsched_kernels.replay.state import Clock
from vsched_kernels.scheduler.loop import BUFFER_FULL, DONE, PAUSED
from vsched_kernels.state import State


@entry
def write_signatures(s: State, pods: Column[Id], shapes: Column[Id], signatures: Grid[int]) -> None:
    """Fill a column of `signatures` for each pod, as if it had the shape beside it."""
    for at in range(len(pods)):
        row = s.tables.pods[pods[at]]
        own_shape = row.shape
        row.shape = shapes[at]
        signature = classes.signature_of(s, pods[at])
        row.shape = own_shape
        for word in range(len(signature)):
            signatures[word, at] = signature[word]


@entry
def advance(s: State, c: Clock, last_step: int) -> int:
    """Describe the classes, or once that is done run the clock. Return as the loop of a batch does.

    One entry serves both, since each that reaches the scheduler has its own copy of that to compile.
    """
    if c.described == len(c.classes):
        return clock.run(s, c, last_step)
    c.buffer_full = False
    while c.described < len(c.classes):
        if c.steps >= last_step:
            return PAUSED
        classes.describe(s, c, c.described)
        if c.buffer_full:
            return BUFFER_FULL
        c.described += 1
        c.steps += 1
    return DONE


@entry
def note_nodes(s: State, c: Clock) -> None:
    """Take in what every node has free."""
    for node in range(s.nodes.end):
        room.note_node(s, c, node)


@entry
def resume_jobs(s: State, c: Clock, running: Column[Id]) -> None:
    """Take in the jobs that run at the outset, whose `end` must be set."""
    for number in running:
        jobs.run_until(s, c, number, c.jobs[number].end)


ALL: tuple[Entry[Any, Any], ...] = (write_signatures, advance, note_nodes, resume_jobs)
