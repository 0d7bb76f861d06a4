"""Gives the kernels the records and the machine code of an engine's compiled plugins.

`vsched_kernels/state/compiled.py` describes the records. Python runs when an engine gains pods or its nodes
change, for all of them at once, and never while pods are scheduled.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from vsched.columns.arrays import Ints, column, grow, renew
from vsched.engine import caches, memory
from vsched.engine.external.batch_columns import PodBatchColumns
from vsched.engine.external.columns import NodeColumns
from vsched.engine.external.records import (
    Fields,
    Loaded,
    Numbering,
    Words,
    as_fields,
    as_records,
    as_words,
    blaming,
    dtype_of,
)
from vsched.engine.external.saved import SavedRecords
from vsched.errors import ConfigError
from vsched.framework.compiled import KERNELS, link
from vsched.framework.plugin import CompiledPlugin, reason_of
from vsched.framework.views import Nodes, Pods
from vsched_kernels import entries
from vsched_kernels.columns.tables import NONE
from vsched_kernels.state import compiled as layout
from vsched_kernels.state.compiled import CLASS, LAST_NODE, NODE_HEADER, POD_HEADER, SIGNATURE, START

if TYPE_CHECKING:
    from vsched.engine.engine import Engine


class CompiledPlugins:
    """Keeps the records of one engine in step with its pods and nodes.

    The methods take the engine, since holding it would make a cycle that delays freeing its arrays.
    """

    def __init__(self) -> None:
        self.loaded: list[Loaded] = []  # by row of `Compiled.plugins`; empty until the first `catch_up`
        self._known_pods = 0
        self._classes, self._signatures, self._starts = Numbering(), Numbering(), Numbering()

    def catch_up(self, engine: "Engine", nodes_changed: bool) -> None:
        """Make records for the pods that are new, and for the nodes if they have changed."""
        s = engine.state
        if self.loaded and self._known_pods == s.known_pods and not nodes_changed:
            return
        new_pods = np.arange(self._known_pods, s.known_pods, dtype=np.int32)
        plugins = engine.config.compiled_plugins
        pods, nodes = Pods(PodBatchColumns(engine, new_pods)), Nodes(NodeColumns(engine), changing=False)
        nodes_changed |= not self.loaded
        of_pods = [_pod_fields(each, pods) for each in plugins] if len(pods) or not self.loaded else []
        of_nodes = [_node_fields(each, nodes) for each in plugins] if nodes_changed else []
        if not self.loaded:
            self._load(engine, pods, nodes, of_pods, of_nodes)
        if len(pods):
            grow(s.compiled, "pods", s.known_pods, 0)
            s.compiled.pods[self._known_pods : s.known_pods] = self._pod_words(engine, new_pods, of_pods)
            self._known_pods = s.known_pods
        if nodes_changed:
            self._reset_nodes(engine, of_nodes)
        caches.resize_compiled_answers(s, len(self._classes), empty=nodes_changed)

    def reset_pods(self, engine: "Engine", rows: Ints) -> None:
        """Make new records for pods that are on no node, and whose rows were rewritten."""
        pods = Pods(PodBatchColumns(engine, rows))
        fields = [_pod_fields(each.plugin, pods) for each in self.loaded]
        _reset(engine, False, rows, self._pod_words(engine, rows, fields))
        caches.resize_compiled_answers(engine.state, len(self._classes), empty=False)

    def check(self, engine: "Engine") -> None:
        """Raise ConfigError if a kernel has failed. Its records can no longer be trusted."""
        own = engine.state.compiled
        if own.has_failed:
            problem = "raised an exception, or indexed out of bounds"
            if own.failed_kernel == layout.SCORE_NODE:
                problem = "gave a score that is not from 0 to 100, " + problem
            name, kernel = self.loaded[own.failed_plugin].plugin.name, KERNELS[own.failed_kernel]
            pod, node = engine.catalog.pod_name(own.failed_pod), engine.node_name(own.failed_node)
            raise ConfigError(f"plugin {name}: {kernel} {problem}, for pod {pod} on node {node}")

    def save(self, engine: "Engine") -> SavedRecords:
        """Copy the nodes' records."""
        s = engine.state
        slots = s.nodes.by_name[: s.nodes.count].copy()
        return SavedRecords(engine.catalog, self.loaded, slots, s.compiled.nodes)

    def requested_shares(self, engine: "Engine") -> dict[str, NDArray[np.float64]]:
        """Return, by resource and by pod, how many devices the plugins say that the pod takes."""
        words, found = engine.state.compiled.pods[: self._known_pods], {}
        for each in self.loaded:
            with blaming(each.plugin, "requested_shares"):
                given = each.plugin.requested_shares(as_records(words, each.pod_start, each.pod_dtype))
                for resource, shares in given.items():
                    found[resource] = np.asarray(shares, float)
                    if found[resource].shape != (len(words),):
                        raise ValueError(f"it must give a number for each pod, of {resource}")
        return found

    def last_scores(self, engine: "Engine") -> dict[str, Ints]:
        """Return the weighted scores of the pod that was scored last, by plugin and by slot."""
        s = engine.state
        own = s.compiled
        return {
            self.loaded[row].plugin.name: weight * own.scores[own.plugins["slot"][row]].astype(np.int64)
            for row, _, weight in own.enabled[s.cycle.profile].tolist()
            if weight and s.external.has_compiled_scores
        }

    def _load(
        self, engine: "Engine", pods: Pods, nodes: Nodes, of_pods: list[Fields], of_nodes: list[Fields]
    ) -> None:
        """Lay out the records after the first fields that the plugins gave, and compile their kernels."""
        loaded = []
        pod_start, node_start = POD_HEADER, NODE_HEADER
        for plugin, *fields in zip(engine.config.compiled_plugins, of_pods, of_nodes, strict=True):
            with blaming(plugin, "shared_fields"):
                shared = as_fields(plugin.shared_fields(pods, nodes), None)
            pod_dtype, node_dtype, shared_dtype = map(dtype_of, (*fields, shared))
            code = link(plugin, pod_dtype, node_dtype, shared_dtype)
            words = as_words(shared, shared_dtype, 1)
            loaded.append(Loaded(plugin, pod_dtype, node_dtype, pod_start, node_start, words, code))
            pod_start += pod_dtype.itemsize // 8
            node_start += node_dtype.itemsize // 8
        self.loaded = loaded

        s = engine.state
        own = s.compiled
        renew(own, "classes", 1, pod_start)
        renew(own, "pods", 0, pod_start)
        renew(own, "nodes", 0, node_start)
        renew(own, "spare", 2, max(pod_start, node_start))
        renew(own, "arguments", 3)
        own.spare_address, own.arguments_address = own.spare.ctypes.data, own.arguments.ctypes.data
        own.newcomer = NONE
        own.plugins = column(np.array(list(map(_pack, loaded)), layout.CompiledPlugin.dtype))
        s.entries_per_pod += pod_start + node_start
        _pack_profiles(engine)

    def _pod_words(self, engine: "Engine", pods: Ints, of_pods: list[Fields]) -> Words:
        """Return the words that some pods start from, and add their classes."""
        own = engine.state.compiled
        parts = [np.zeros((len(pods), POD_HEADER), np.int64)]
        for each, fields in zip(self.loaded, of_pods, strict=True):
            with blaming(each.plugin, "pod_fields"):
                parts.append(as_words(fields, each.pod_dtype, len(pods)))
        words = np.concatenate(parts, axis=1)
        words[:, CLASS] = classes = self._classes(words[:, POD_HEADER:])
        containers = engine.state.tables.pods["containers"][pods]
        words[:, SIGNATURE] = self._signatures(np.column_stack([classes, containers]))
        words[:, LAST_NODE] = NONE
        grow(own, "classes", len(self._classes), 0)
        own.classes[classes] = words
        own.classes_address = own.classes.ctypes.data
        return words

    def _reset_nodes(self, engine: "Engine", of_nodes: list[Fields]) -> None:
        """Have each node start anew whose fields are not those that it started from."""
        s = engine.state
        own = s.compiled
        slots = s.nodes.by_name[: s.nodes.count]
        parts = []
        for each, fields in zip(self.loaded, of_nodes, strict=True):
            with blaming(each.plugin, "node_fields"):
                parts.append(as_words(fields, each.node_dtype, len(slots)))
        records = np.concatenate(parts, axis=1)
        grow(own, "nodes", len(s.nodes.row), 0)
        own.nodes_address = own.nodes.ctypes.data
        words = np.zeros(own.nodes.shape, np.int64)
        words[slots, START] = self._starts(records) + 1
        words[slots, NODE_HEADER:] = records
        changed = np.flatnonzero(words[:, START] != own.nodes[:, START])
        _reset(engine, True, changed, words[changed])


def _pod_fields(plugin: CompiledPlugin, pods: Pods) -> Fields:
    """Return the fields of a plugin's records of some pods. The requests are first."""
    with blaming(plugin, "pod_fields"):
        amounts = {"requests": list(map(pods.requests, plugin.resources))}
        return _after_amounts(amounts, as_fields(plugin.pod_fields(pods), len(pods)))


def _node_fields(plugin: CompiledPlugin, nodes: Nodes) -> Fields:
    """Return the fields of a plugin's records of the nodes, as if empty. The free amounts are first."""
    with blaming(plugin, "node_fields"):
        allocatable = list(map(nodes.allocatable, plugin.resources))
        amounts = {"free": allocatable, "allocatable": allocatable}
        return _after_amounts(amounts, as_fields(plugin.node_fields(nodes), len(nodes)))


def _after_amounts(amounts: dict[str, list[NDArray[np.int64]]], fields: Fields) -> Fields:
    """Return a plugin's fields after those that have an amount for each of its `resources`, if it has any."""
    first = {name: np.stack(arrays, axis=1) for name, arrays in amounts.items() if arrays}
    if taken := first.keys() & fields.keys():
        raise ValueError(f"the field {min(taken)} is taken by `resources`")
    return first | fields


def _pack(loaded: Loaded) -> tuple[int, ...]:
    """Return the fields of a row of `Compiled.plugins`."""
    plugin = loaded.plugin
    return (
        loaded.code.address,
        loaded.shared.ctypes.data,
        loaded.pod_start,
        loaded.node_start,
        len(plugin.resources),
        plugin.add_pod is not None,
        plugin.remove_pod is not None,
        plugin.placements_help,
        0,
    )


def _pack_profiles(engine: "Engine") -> None:
    """Fill in which compiled plugins each profile enables."""
    s, config, catalog = engine.state, engine.config, engine.catalog
    row_by_identity = {id(plugin): row for row, plugin in enumerate(config.compiled_plugins)}
    renew(s.compiled, "enabled", len(config.profiles), s.profiles.most_external)
    s.compiled.enabled["plugin"] = NONE
    with catalog.lock:
        for number, profile in enumerate(config.profiles):
            for index, (name, plugin) in enumerate(profile.external.items()):
                if id(plugin) in row_by_identity:
                    weight = profile.weights[name] if name in profile.plugins["score"] else 0
                    enabled = row_by_identity[id(plugin)], catalog.texts(reason_of(plugin)), weight
                    s.compiled.enabled[number][index : index + 1] = enabled


def _reset(engine: "Engine", of_nodes: bool, subjects: Ints, words: Words) -> None:
    """Run `entries.reset_records` until it has got to every pod or node."""
    left = column(subjects, np.int32)
    while (done := entries.reset_records(engine.state, of_nodes, left, column(words))) < len(left):
        left, words = left[done:], words[done:]
        memory.grow_buffers(engine.state)
