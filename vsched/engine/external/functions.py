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

# The type of all that the loop calls by address.
CFunction = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


class _Bound(NamedTuple):
    plugin: Plugin
    point: str
    address: int
    words: Ints
    values: Ints  # the words point into it


def compile_all(config: Config) -> None:
    """What is wrong with a function is left for a batch to report."""
    for profile in config.profiles:
        for plugin in profile.external.values():
            for kernel in filter(None, (plugin.filter_kernel, plugin.score_kernel)):
                with contextlib.suppress(Exception):
                    _ = kernel.address


class Functions:
    """Must be kept alive while the loop may call them, and holds only as long as the state's arrays."""

    def __init__(self, state: State, columns: NodeColumns) -> None:
        self._state, self._columns = state, columns
        self._bound: list[_Bound] = []

    def add(self, plugin: Plugin, point: str, kernel: Compiled | None) -> int:
        """Its row of `External.functions`, or NONE. Raises ConfigError."""
        if kernel is None:
            return NONE
        try:
            address, values = call(plugin, point, getattr, kernel, "address"), self._values(plugin, point)
        except CycleError as error:
            raise ConfigError(" ".join(str(error).split())) from error.__cause__
        external, resources = self._state.external, self._state.resources
        words = arguments(external.requests, resources.allocatable, resources.free, values, external.out)
        self._bound.append(_Bound(plugin, point, address, np.array(words, np.int64), values))
        rows = [(each.address, each.words.ctypes.data) for each in self._bound]
        external.functions = column(np.array(rows, CompiledFunction.dtype))
        return len(self._bound) - 1

    def rerun(self, row: int) -> Ints:
        """What a function answers, by slot, about the pod that the loop last gave it."""
        self._state.external.out[:] = 0
        CFunction(self._bound[row].address)(self._bound[row].words.ctypes.data, 0)
        return self._state.external.out.astype(np.int64)

    def failure(self, row: int) -> CycleError:
        plugin, point = self._bound[row][:2]
        scoring = ", or gave a score that is not from 0 to 100" if point == "Score" else ""
        return failure(plugin, point, f"its kernel raised{scoring}")

    def _values(self, plugin: Plugin, point: str) -> Ints:
        slots = self._columns.slots
        given = call(plugin, point, plugin.node_values, Nodes(self._columns, False))
        rows = np.atleast_2d(call(plugin, point, np.asarray, given, float))
        if rows.shape[1:] != slots.shape:
            raise failure(plugin, point, f"node_values must give rows of {len(slots)} numbers")
        values = np.zeros((len(rows), len(self._state.nodes.row)))
        values[:, slots] = rows
        return values
