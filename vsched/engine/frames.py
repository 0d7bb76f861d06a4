"""A batch's decisions as Polars frames."""

from functools import cached_property

import numpy as np
import polars as pl

from vsched.columns.arrays import Ints
from vsched.engine.batch import Status
from vsched.engine.broken_gangs import broken_gangs
from vsched.engine.device_usage import class_usage
from vsched.engine.jobs import Members, find_members, job_rows
from vsched.engine.messages import describe_gang
from vsched.engine.pod_messages import pod_messages
from vsched.engine.queue_totals import by_queue
from vsched.engine.result_parts import ResultParts
from vsched.engine.workloads import by_workload, pod_origins
from vsched.objects.devices import IMPLICIT_PREFIX
from vsched.objects.jobs import BatchJob
from vsched_kernels.columns.tables import NONE


class Frames:
    """Builds the frames of a `Result`."""

    def __init__(self, parts: ResultParts) -> None:
        self._catalog = parts.catalog
        self._cluster = parts.cluster
        self._node_names = parts.node_names
        self._decisions = parts.decisions
        self._usages = parts.usages

    def placements(self) -> pl.DataFrame:
        """Return a row for each pending pod, in queue order."""
        decisions = self._decisions
        # A scheduled pod's step is its place in the order in which the pods got their nodes.
        scheduled = np.flatnonzero(decisions.status == Status.Scheduled)
        in_order = scheduled[np.argsort(decisions.attempt[scheduled], kind="stable")]
        step = np.full(len(decisions.pods), NONE)
        step[in_order] = np.arange(len(scheduled))
        store = self._cluster.packer.store if self._cluster else None
        with self._catalog.lock:
            origins = pod_origins(self._catalog, store, decisions.pods)
            frame = self._pods[decisions.pods].with_columns(
                status=_take([status.name for status in Status], decisions.status),
                node=self._nodes.gather(_nullable(decisions.node)),
                step=_nullable(step),
                message=_take(*pod_messages(self._catalog, decisions)),
                workload=origins["workload"],
                exists=pl.col("uid").is_not_null() | origins["admitted"],
            )
            frame = self._with_devices(self._with_volumes(self._with_victims(frame)))
        decided = "status", "node", "step", "victims", "message", "victim_uids", "volumes"
        return frame.select(*self._pods.columns, *decided, "workload", "exists", "devices", "broken_gangs")

    def workloads(self, placements: pl.DataFrame) -> pl.DataFrame:
        """Return a row for each workload that has pods in `placements`."""
        return by_workload(placements, self._cluster)

    def jobs(self, placements: pl.DataFrame) -> pl.DataFrame:
        """Return a row for each job that has not ended."""
        with self._catalog.lock:
            return job_rows(self._catalog, self._jobs, self._members, self._decisions, placements["message"])

    def queues(self, jobs: pl.DataFrame) -> pl.DataFrame:
        """Return a row for each status among the `jobs` of each queue."""
        assert self._cluster is not None
        with self._catalog.lock:
            return by_queue(self._cluster, self._members, jobs)

    def utilisation(self) -> pl.DataFrame:
        """Return a row for each resource of each node, and then for its devices of each class."""
        before, after = (saved.usage() for saved in self._usages)
        requested = np.zeros_like(before.requested)  # stays 0 on a node that has been removed
        requested[np.isin(before.slot, after.slot)] = after.requested
        resources, resource = np.unique(before.resource, return_inverse=True)
        amounts = pl.DataFrame(
            {
                "node": self._nodes.gather(before.slot),
                "resource": _take([self._catalog.tags.texts[tag] for tag in resources.tolist()], resource),
                "allocatable": before.allocatable,
                "before": before.requested,
                "after": requested,
            }
        )
        devices = [
            pl.DataFrame(
                {
                    "node": self._nodes.gather(_nullable(each.slot)),
                    "resource": IMPLICIT_PREFIX + each.name,
                    "allocatable": each.devices,
                    "before": each.before,
                    "after": each.after,
                }
            ).sort("node", nulls_last=True)
            for each in class_usage(self._catalog, *(saved.devices for saved in self._usages))
        ]
        return pl.concat([amounts, *devices])

    @property
    def _jobs(self) -> list[BatchJob]:
        return self._cluster.packer.store.jobs if self._cluster else []

    @cached_property
    def _members(self) -> Members:
        return find_members(self._catalog, self._jobs, self._decisions.pods)

    @cached_property
    def _pods(self) -> pl.DataFrame:
        """The namespace, name and UID of every pod in the catalog, by its row."""
        catalog = self._catalog
        columns = {"namespace": catalog.pod_namespaces, "name": catalog.pod_names, "uid": catalog.pod_uids}
        return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))

    @cached_property
    def _nodes(self) -> pl.Series:
        """The name of each node, by slot."""
        return pl.Series(
            list(map(self._catalog.tags.texts.__getitem__, self._node_names.tolist())), dtype=pl.String
        )

    def _with_victims(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Add the columns that list the names and the UIDs of each pod's victims, and the gangs broken."""
        decisions = self._decisions
        positions = np.zeros(len(self._pods), np.int64)  # by pod: its row of the frame
        positions[decisions.pods] = np.arange(len(decisions.pods))
        victims = self._pods[np.ascontiguousarray(decisions.evictions["victim"])].select(
            victims=pl.concat_str("namespace", "name", separator="/"), victim_uids="uid"
        )
        preemptors = positions[decisions.evictions["preemptor"]]
        gangs = broken_gangs(self._catalog, decisions)
        preemptor, gang = np.unique(np.stack([preemptors, gangs])[:, gangs != NONE], axis=1)
        distinct, gang = np.unique(gang, return_inverse=True)
        names = _take([describe_gang(self._catalog, each) for each in distinct.tolist()], gang)
        frame = _with_lists(frame, preemptor, names.to_frame("broken_gangs"))
        return _with_lists(frame, preemptors, victims)

    def _with_volumes(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Add the column that lists each pod's delayed claims, with the volume that each was given."""
        positions, claims, volumes = self._decisions.claims
        names = [name for _, name in self._catalog.claim_names] if len(claims) else []
        given = pl.DataFrame(
            {"claim": _take(names, claims), "volume": _take(self._catalog.volume_names, volumes)}
        )
        return _with_lists(frame, positions, given.select(volumes=pl.struct(pl.all())))

    def _with_devices(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Add the column that lists the devices of each placed pod's claims."""
        given = self._decisions.devices
        texts = self._catalog.texts.values if len(given.device) else []
        rows, device = np.unique(given.device, return_inverse=True)
        names = pl.DataFrame(
            list(map(self._catalog.devices.names.__getitem__, rows.tolist())),
            dict.fromkeys(("driver", "pool", "device"), pl.String),
            orient="row",
        )
        listed = pl.DataFrame({"claim": _take(texts, given.claim), "request": _take(texts, given.request)})
        return _with_lists(
            frame, given.position, listed.hstack(names[device]).select(devices=pl.struct(pl.all()))
        )


def _nullable(values: Ints) -> pl.Series:
    """Return integers as a series, with null in place of NONE."""
    return pl.Series(values, dtype=pl.Int64).set(pl.Series(values == NONE), None)


def _take(texts: list[str], positions: Ints) -> pl.Series:
    """Return the text at each position, or null where the position is NONE."""
    return pl.Series(texts, dtype=pl.String).gather(_nullable(positions.astype(np.int64)))


def _with_lists(frame: pl.DataFrame, rows: Ints, items: pl.DataFrame) -> pl.DataFrame:
    """Add a list column for each column of `items`. `rows` says which row of the frame lists each item."""
    grouped = items.with_columns(row=pl.Series(rows, dtype=pl.Int64)).group_by("row").agg(pl.all())
    lists = grouped.drop("row")
    # Every row without an item takes the empty lists that are put after the others.
    empty = pl.DataFrame({name: [[]] for name in items.columns}, schema=lists.schema)
    list_of_row = np.full(len(frame), len(lists))
    list_of_row[grouped["row"].to_numpy()] = np.arange(len(lists))
    return frame.hstack(pl.concat([lists, empty])[list_of_row])
