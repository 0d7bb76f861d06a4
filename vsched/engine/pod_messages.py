"""Gives each pod that a batch did not place its message. Pods that failed alike share one, worded once."""

import numpy as np

from vsched.columns.arrays import Ints
from vsched.columns.catalog import Catalog
from vsched.columns.table import span_rows
from vsched.engine import messages
from vsched.engine.batch import Decisions, Status
from vsched.objects.findings import and_more, warn
from vsched_kernels.columns.tables import NONE
from vsched_kernels.state.filter_status import ERROR

# What pods that share a message have in common: a shape and claims that are never tried, a gang that fell
# short, or a span of reason counts. A pod with a note from a plugin or an extender, or with an error that may
# name its claim, shares with no other.
_SOURCES = 4
_SHAPE, _GANG, _OWN, _REASONS = range(_SOURCES)


def pod_messages(catalog: Catalog, decisions: Decisions) -> tuple[list[str], Ints]:
    """Return a list of messages, and for each pod of the batch the index of its own, or NONE."""
    unplaced = np.flatnonzero((decisions.status != Status.Scheduled) & (decisions.status != Status.Nominated))
    pods = decisions.pods[unplaced]
    rows = catalog.pods.array[pods]

    # The extra item is the one that NONE, for a pod without a gang, indexes.
    fell_short = np.append(decisions.gangs["fell_short"], False)
    gangs = np.where(fell_short[rows["gang"]], rows["gang"], NONE)
    # A note that is a whole message takes the place of the gang's.
    with_whole_message = [pod for pod, note in decisions.notes.items() if isinstance(note, str)]
    has_whole_message = np.isin(pods, with_whole_message)
    gangs[has_whole_message] = NONE

    never_tried = (decisions.status[unplaced] != Status.Unschedulable) & ~has_whole_message
    spans = decisions.reasons[unplaced]
    is_own = np.isin(pods, list(decisions.notes)) | decisions.filter_errors[unplaced]
    shapes = rows["shape"].astype(np.int64) * (catalog.pod_claims.count + 1) + rows["claims"] - NONE
    keys = np.select(
        [never_tried, gangs != NONE, is_own],
        [_keys(_SHAPE, shapes), _keys(_GANG, gangs), _keys(_OWN, unplaced)],
        default=_keys(_REASONS, spans),
    )
    _, firsts, message_of_unplaced = np.unique(keys, return_index=True, return_inverse=True)
    message_of_pod = np.full(len(decisions.pods), NONE)
    message_of_pod[unplaced] = message_of_unplaced
    writer = _MessageWriter(catalog, decisions)
    return list(map(writer.message, unplaced[firsts].tolist(), gangs[firsts].tolist())), message_of_pod


def preemptor_message(catalog: Catalog, decisions: Decisions, position: int, node: str, victims: int) -> str:
    """Return the message of a Nominated pod, which waits for its victims to leave a node."""
    if not catalog.features.reports_preemption_in_progress:
        return f"waiting for pods of lower priority to leave node {node}"
    writer = _MessageWriter(catalog, decisions)
    reasons, *_ = writer.fit_error(int(decisions.pods[position]), decisions.reasons[position]).split(
        " preemption: "
    )
    outcome = f"found a potential placement for pod on node {node}, preempting {victims} victims"
    return f"{reasons} preemption: {outcome}"


def note_gated_by_claims(catalog: Catalog, decisions: Decisions) -> None:
    """Warn of the pods that are Gated since a claim for devices is missing or refused."""
    if not catalog.pod_claims.count:
        return
    pods = decisions.pods[decisions.status == Status.Gated]
    with catalog.lock:
        rows = catalog.pods.array[pods]
        # The extra item is the one that NONE, for a pod without claims, indexes.
        texts = np.append(catalog.pod_claims.array["gated"], NONE)[rows["claims"]]
        found = np.flatnonzero((texts != NONE) & ~catalog.shapes.array["gated"][rows["shape"]])
    if len(found):
        names = catalog.pod_name(pods[found[0]]) + and_more(len(found))
        why = catalog.texts.values[texts[found[0]]]
        warn(f"a missing or refused claim for devices, which --check does not count, gates {names}: {why}")


def _keys(source: int, values: Ints) -> Ints:
    """Return a key for each value, which no value of another source has."""
    return _SOURCES * values.astype(np.int64, copy=False) + source


class _MessageWriter:
    """Words the messages of one batch."""

    def __init__(self, catalog: Catalog, decisions: Decisions) -> None:
        self._catalog = catalog
        self._decisions = decisions
        self._scalar_requests = catalog.requests.array["scalars"]  # by row of `requests`
        self._fit_errors: dict[tuple[bytes, int], str] = {}  # by reason counts and span of scalar requests

    def message(self, position: int, gang: int) -> str:
        """Return the message of the pod at a position in the queue. `gang` is NONE unless it fell short."""
        decisions = self._decisions
        pod = int(decisions.pods[position])
        status = Status(decisions.status[position])
        if status is not Status.Unschedulable and not isinstance(decisions.notes.get(pod), str):
            return self._never_tried(pod, status)
        if gang != NONE:
            return self._gang_shortfall(gang)
        return self.fit_error(pod, decisions.reasons[position])

    def _never_tried(self, pod: int, status: Status) -> str:
        """Return why a pod is Gated, OtherScheduler, Unsupported or Rejected."""
        catalog = self._catalog
        shape = catalog.shapes.array[catalog.pods.array["shape"][pod]]
        if status is Status.OtherScheduler:
            return f'no profile has the schedulerName "{catalog.schedulers.values[shape["scheduler"]]}"'
        if status is Status.Gated and shape["gated"]:
            return messages.GATED
        field = status.name.lower()
        text = NONE if status is Status.Gated else shape[field]
        if text == NONE:
            text = catalog.pod_claims.array[field][catalog.pods.array["claims"][pod]]
        return messages.SCORED_DEVICES if text == NONE else catalog.texts.values[int(text)]

    def _gang_shortfall(self, gang: int) -> str:
        """Return why a gang fell short, with the message of the first member that found no node, if any."""
        trial = self._decisions.gangs[gang]
        text = messages.gang_shortfall(self._catalog, gang, trial)
        member = int(trial["first_failed"])
        if member == NONE:
            return text
        return f"{text}. For {self._catalog.pod_names[member]}: {self.fit_error(member, trial['reasons'])}"

    def fit_error(self, pod: int, reasons: int) -> str:
        """Return why a pod fits on no node, given its span of reason counts."""
        catalog, decisions = self._catalog, self._decisions
        note = decisions.notes.get(pod)
        if isinstance(note, str):
            return note
        counts = decisions.reason_counts[span_rows(reasons)]
        if (counts["status"] & ERROR).any():
            return messages.error_message(catalog, counts.tolist(), pod, decisions.node_count)
        scalars = int(self._scalar_requests[catalog.pods.array["requests"][pod]])
        if note:
            return messages.fit_error(catalog, counts.tolist(), scalars, decisions.node_count, note)
        key = counts.tobytes(), scalars
        if key not in self._fit_errors:
            self._fit_errors[key] = messages.fit_error(
                catalog, counts.tolist(), scalars, decisions.node_count
            )
        return self._fit_errors[key]
