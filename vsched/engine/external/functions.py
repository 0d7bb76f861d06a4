"""Gives the loop the addresses of plugins' compiled functions, and of their arguments."""

import contextlib
import ctypes
from typing import NamedTuple

import numpy as np

from vsched.columns.arrays import Ints, column
from vsched.config.profile import Config
from vsched.engine.external.columns import NodeColumns
from vsched.engine.external.errors import CycleError, call, failure
from vsched.errors import ConfigError
from vsched.framework.compiled import Compiled, arguments
from vsched.framework.plugin import Plugin
from vsched.framework.views import Nodes
from vsched_kernels.columns.tables import NONE
from vsched_kernels.state import State
from vsched_kernels.state.external import CompiledFunction

# The signature of all that the loop calls by address: it takes two integers, and returns one.
CFunction = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


class _Function(NamedTuple):
    """A plugin's compiled function, with the arguments that the loop calls it with."""

    plugin: Plugin
    point: str  # "Filter" or "Score"
    address: int  # of its machine code
    arguments: Ints  # the addresses and sizes of the arrays that it reads and fills
    node_values: Ints  # one of those arrays, which is kept here so that it is not freed


def compile_all(config: Config) -> None:
    """Compile the functions of every plugin ahead of a batch. An error is left for the batch to report."""
    for profile in config.profiles:
        for plugin in profile.external.values():
            for kernel in filter(None, (plugin.filter_kernel, plugin.score_kernel)):
                with contextlib.suppress(Exception):
                    _ = kernel.address


class FunctionTable:
    """Fills `External.functions`, and owns the memory that its rows point to.

    Keep it alive while the loop may call the functions. It has the addresses of the state's arrays, so it is
    valid only until those are reallocated.
    """

    def __init__(self, state: State, columns: NodeColumns) -> None:
        self._state = state
        self._columns = columns
        self._functions: list[_Function] = []  # by row of `External.functions`

    def add(self, plugin: Plugin, point: str, kernel: Compiled | None) -> int:
        """Compile a function and return its row, or NONE for None. Raises ConfigError if the plugin fails."""
        if kernel is None:
            return NONE
        try:
            address = call(plugin, point, getattr, kernel, "address")  # reading it compiles the function
            values = self._node_values(plugin, point)
        except CycleError as error:
            raise ConfigError(" ".join(str(error).split())) from error.__cause__
        external = self._state.external
        resources = self._state.resources
        words = arguments(external.requests, resources.allocatable, resources.free, values, external.out)
        self._functions.append(_Function(plugin, point, address, np.array(words, np.int64), values))
        rows = [(each.address, each.arguments.ctypes.data) for each in self._functions]
        external.functions = column(np.array(rows, CompiledFunction.dtype))
        return len(self._functions) - 1

    def rerun(self, row: int) -> Ints:
        """Call a function again for the pod that the loop last gave it, and return its answers by slot."""
        function = self._functions[row]
        self._state.external.out[:] = 0
        CFunction(function.address)(function.arguments.ctypes.data, 0)
        return self._state.external.out.astype(np.int64)

    def failure(self, row: int) -> CycleError:
        """Return the error for a function that the loop has found to fail."""
        function = self._functions[row]
        problem = "its kernel raised"
        if function.point == "Score":
            problem += ", or gave a score that is not from 0 to 100"
        return failure(function.plugin, function.point, problem)

    def _node_values(self, plugin: Plugin, point: str) -> Ints:
        """Return a plugin's `node_values` as rows of floats with an item for each slot."""
        slots = self._columns.slots
        answer = call(plugin, point, plugin.node_values, Nodes(self._columns, changing=False))
        rows = np.atleast_2d(call(plugin, point, np.asarray, answer, float))
        if rows.shape[1:] != slots.shape:
            raise failure(plugin, point, f"node_values must give rows of {len(slots)} numbers")
        values = np.zeros((len(rows), len(self._state.nodes.row)))
        values[:, slots] = rows
        return values
