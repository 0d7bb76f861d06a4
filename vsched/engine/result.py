"""A batch's decisions as Polars frames."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from vsched.columns.arrays import Ints
from vsched.columns.catalog import Catalog
from vsched.columns.table import span_rows
from vsched.engine import messages
from vsched.engine.batch import Decisions, Status
from vsched.engine.utilisation import Reading
from vsched_kernels.columns.tables import NONE


@dataclass(frozen=True)
class Seconds:
    load: float
    schedule: float


@dataclass(frozen=True)
class Summary:
    """The counts by status sum to `pending`. `preempted` counts victims."""

    nodes: int
    pending: int
    scheduled: int
    unschedulable: int
    gated: int
    other_scheduler: int
    unsupported: int
    rejected: int
    preempted: int
    seconds: Seconds


class Result:
    """What `vsched.schedule` decided. Its frames are built when first asked for."""

    summary: Summary

    def __init__(
        self,
        catalog: Catalog,
        node_names: Ints,
        decisions: Decisions,
        readings: tuple[Reading, Reading],
        seconds: Seconds,
    ) -> None:
        self._catalog, self._node_names, self._decisions, self._readings = (
            catalog,
            node_names,
            decisions,
            readings,
        )
        # Comparing bytes is several times as fast as bincount, which widens them first.
        statuses = decisions.status.astype(np.uint8)
        counts = [int(np.count_nonzero(statuses == status.value)) for status in sorted(Status)]
        self.summary = Summary(
            nodes=decisions.node_count,
            pending=len(decisions.pods),
            scheduled=counts[Status.Scheduled],
            unschedulable=counts[Status.Unschedulable],
            gated=counts[Status.Gated],
            other_scheduler=counts[Status.OtherScheduler],
            unsupported=counts[Status.Unsupported],
            rejected=counts[Status.Rejected],
            preempted=len(decisions.evictions),
            seconds=seconds,
        )

    def __repr__(self) -> str:
        return f"<Result: {self.summary.scheduled} of {self.summary.pending} pods scheduled>"

    @cached_property
    def placements(self) -> pl.DataFrame:
        """A row for each pending pod, in queue order."""
        made = self._decisions
        scheduled = np.flatnonzero(made.status == Status.Scheduled)
        step = np.full(len(made.pods), NONE)
        step[scheduled[np.argsort(made.attempt[scheduled], kind="stable")]] = np.arange(len(scheduled))
        with self._catalog.lock:
            frame = self._pods[made.pods].with_columns(
                status=_take([status.name for status in Status], made.status),
                node=self._nodes.gather(_optional(made.node)),
                step=_optional(step),
                message=_take(*pod_messages(self._catalog, made)),
            )
            frame = self._with_volumes(self._with_victims(frame))
        return frame.select(
            *self._pods.columns, "status", "node", "step", "victims", "message", "victim_uids", "volumes"
        )

    @cached_property
    def utilisation(self) -> pl.DataFrame:
        """A row for each resource of each node: its allocatable, and what is requested before and after."""
        before, after = (reading.usage() for reading in self._readings)
        resources, resource = np.unique(after.resource, return_inverse=True)
        return pl.DataFrame(
            {
                "node": self._nodes.gather(after.slot),
                "resource": _take([self._catalog.tags.texts[tag] for tag in resources.tolist()], resource),
                "allocatable": after.allocatable,
                "before": before.requested,
                "after": after.requested,
            }
        )

    @cached_property
    def _pods(self) -> pl.DataFrame:
        catalog = self._catalog
        columns = {"namespace": catalog.pod_namespaces, "name": catalog.pod_names, "uid": catalog.pod_uids}
        return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))

    @cached_property
    def _nodes(self) -> pl.Series:
        return pl.Series(
            list(map(self._catalog.tags.texts.__getitem__, self._node_names.tolist())), dtype=pl.String
        )

    def _with_victims(self, frame: pl.DataFrame) -> pl.DataFrame:
        made = self._decisions
        positions = np.zeros(len(self._pods), np.int64)
        positions[made.pods] = np.arange(len(made.pods))
        victims = self._pods[np.ascontiguousarray(made.evictions["victim"])].select(
            victims=pl.concat_str("namespace", "name", separator="/"), victim_uids="uid"
        )
        return _with_lists(frame, positions[made.evictions["preemptor"]], victims)

    def _with_volumes(self, frame: pl.DataFrame) -> pl.DataFrame:
        positions, claims, volumes = self._decisions.claims
        names = [name for _, name in self._catalog.claim_names] if len(claims) else []
        given = pl.DataFrame(
            {"claim": _take(names, claims), "volume": _take(self._catalog.volume_names, volumes)}
        )
        return _with_lists(frame, positions, given.select(volumes=pl.struct(pl.all())))


def pod_messages(catalog: Catalog, made: Decisions) -> tuple[list[str], Ints]:
    """The distinct messages, and for each pod the position of its own or NONE."""
    unplaced = np.flatnonzero((made.status != Status.Scheduled) & (made.status != Status.Nominated))
    pods, status = catalog.pods.array[made.pods[unplaced]], made.status[unplaced]
    scalars = catalog.requests.array["scalars"]
    texts: dict[object, str] = {}

    def fit_error(pod: int, reasons: int) -> str:
        note, wanted = made.notes.get(pod), int(scalars[catalog.pods.array["requests"][pod]])
        if isinstance(note, str):
            return note
        histogram = made.reason_counts[span_rows(reasons)]
        if note or (known := (histogram.tobytes(), wanted)) not in texts:
            text = messages.fit_error(catalog, histogram.tolist(), wanted, made.node_count, note)
            return text if note else texts.setdefault(known, text)
        return texts[known]

    def message(position: int, gang: int) -> str:
        pod, own = int(made.pods[position]), Status(made.status[position])
        if own is not Status.Unschedulable:
            return _held_back(catalog, own, catalog.pods.array["shape"][pod])
        if gang == NONE:
            return fit_error(pod, made.reasons[position])
        fit, lacking, example, reasons = made.gangs[
            ["fitting", "lacking_resource", "first_failed", "reasons"]
        ][gang].tolist()
        text = messages.gang_shortfall(catalog, gang, fit, lacking)
        return (
            text
            if example == NONE
            else f"{text}. For {catalog.pod_names[example]}: {fit_error(example, reasons)}"
        )

    # One message serves a shape that is held back, a gang that fell short, or a span of reasons.
    gangs = np.where(np.append(made.gangs["fell_short"], False)[pods["gang"]], pods["gang"], NONE)
    noted = np.isin(made.pods[unplaced], list(made.notes))
    gangs[
        np.isin(made.pods[unplaced], [pod for pod, note in made.notes.items() if isinstance(note, str)])
    ] = NONE
    keys = np.select(
        [status != Status.Unschedulable, gangs != NONE, noted],
        [4 * pods["shape"].astype(np.int64), 4 * gangs.astype(np.int64) + 1, 4 * unplaced + 2],
        4 * made.reasons[unplaced] + 3,
    )
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    positions = np.full(len(made.pods), NONE)
    positions[unplaced] = which
    return list(map(message, unplaced[firsts].tolist(), gangs[firsts].tolist())), positions


def _held_back(catalog: Catalog, status: Status, shape: int) -> str:
    row = catalog.shapes.array[shape]
    if status is Status.OtherScheduler:
        return f'no profile has the schedulerName "{catalog.schedulers.values[row["scheduler"]]}"'
    return messages.GATED if status is Status.Gated else str(catalog.texts.values[row[status.name.lower()]])


def _optional(values: Ints) -> pl.Series:
    """With null for NONE."""
    return pl.Series(values, dtype=pl.Int64).set(pl.Series(values == NONE), None)


def _take(texts: list[str], positions: Ints) -> pl.Series:
    return pl.Series(texts, dtype=pl.String).gather(_optional(positions.astype(np.int64)))


def _with_lists(frame: pl.DataFrame, rows: Ints, items: pl.DataFrame) -> pl.DataFrame:
    """Add a list column for each column of `items`, with each item listed in its row of the frame."""
    listed = items.with_columns(row=pl.Series(rows, dtype=pl.Int64)).group_by("row").agg(pl.all())
    empty = pl.DataFrame({name: [[]] for name in items.columns}, schema=listed.drop("row").schema)
    which = np.full(len(frame), len(listed))
    which[listed["row"].to_numpy()] = np.arange(len(listed))
    return frame.hstack(pl.concat([listed.drop("row"), empty])[which])
