"""Says of each job what Kueue does, and vsched does not model, that could change the job's answer."""

from collections import defaultdict
from collections.abc import Sequence

from vsched.controlplane.queues.backlog import COULD_CHANGE, Backlog, Notes
from vsched.controlplane.queues.flavors import flavor_spec
from vsched.controlplane.queues.hierarchy import Queue, Quota
from vsched.controlplane.queues.outcomes import Outcome, job_name
from vsched.controlplane.queues.preemption import preemption_notes
from vsched.objects.findings import and_more, warn
from vsched.objects.jobs import Admission, BatchJob
from vsched.objects.queues import ClusterQueue, Cohort
from vsched.objects.store import Store


def note_unmodelled(store: Store, backlog: Backlog, with_reservation: set[BatchJob]) -> None:
    """Add to the jobs' messages, and warn. Some running jobs have only a reservation of quota so far."""
    by_cause = {
        "preemption": preemption_notes(backlog),
        "fair sharing": _fair_sharing(store, backlog) | _admission_fair_sharing(backlog),
        "admission checks": _admission_checks(backlog, with_reservation),
        "partial admission": _partial_admission(backlog),
        "quota for device claims": _device_claims(backlog),
        "own check of topologies": _topology(store, backlog),
    }
    for cause, notes in by_cause.items():
        _add(backlog, notes, f"vsched does not model Kueue's {cause}, which could change the answer for")


def note_order(backlog: Backlog, all_at_once: dict[int, bool]) -> None:
    """Do the same for the jobs that fare otherwise all at once, given whether each is admitted then."""
    condition = "if it found all jobs waiting at once, since it then takes a cohort's queues in turn"
    refused, admitted, moved = (
        f"Kueue would {what} {condition}" for what in ("not admit it", "admit it", "give it other flavors")
    )
    notes = {
        position: admitted
        if backlog.outcomes[position].flavors is None
        else moved
        if is_admitted
        else refused
        for position, is_admitted in all_at_once.items()
    }
    _add(
        backlog,
        notes,
        "jobs get quota in their order; if all waited at once, Kueue would answer otherwise for",
    )


def note_uncounted(backlog: Backlog, jobs: Sequence[BatchJob], uncounted: dict[BatchJob, Queue]) -> None:
    """Do the same for the admitted jobs whose quota may be taken by one of all `jobs` that was left out."""
    if not uncounted:
        return
    # One that runs is ahead of all that wait.
    places = {job: place for place, job in enumerate(jobs)}
    places |= {job: -1 for job in uncounted if job.admission is Admission.ADMITTED}
    first = {uncounted[job].tree: job for job in sorted(uncounted, key=places.__getitem__, reverse=True)}
    notes: Notes = {}
    for outcome, positions in backlog.decided.items():
        if outcome.flavors is not None and (ahead := first.get(outcome.queue.tree)):
            note = f"{job_name(ahead)} is ahead of it, and may take quota that vsched has not counted"
            notes |= {each: note for each in positions if places[backlog.jobs[each]] > places[ahead]}
    _add(
        backlog,
        notes,
        "the quota of jobs that were not decided is not counted, which could change the answer for",
    )


def _add(backlog: Backlog, notes: Notes, warning: str) -> None:
    for position, note in notes.items():
        job = backlog.jobs[position]
        job.message = f"{job.message}; {note}" if job.message else note
    if notes:
        warn(f"{warning} {backlog.name(min(notes))}{and_more(len(notes))}")


def _with_later_jobs(backlog: Backlog, notes: Notes, cause: str) -> Notes:
    """Add to the notes of jobs that Kueue may not admit after all one for each that waits for their quota."""
    later: Notes = {}
    for outcome, positions, first in backlog.competitors(notes):
        if outcome.flavors is None and not outcome.is_stuck:
            later |= dict.fromkeys(positions, f"{cause} {backlog.name(first)}, {COULD_CHANGE}")
    return notes | later


def _fair_sharing(store: Store, backlog: Backlog) -> Notes:
    """Note the jobs that wait for or borrow a quota that several queues need, and that has run short."""
    trees = {number for number, tree in enumerate(backlog.hierarchy.trees) if shares_fairly(store, tree)}
    users: dict[Quota, set[Queue]] = defaultdict(set)  # by root
    short = set()
    for outcome in (*backlog.running, *backlog.decided):
        for quota in outcome.quotas if outcome.queue.tree in trees and not outcome.is_stuck else ():
            users[quota.root].add(outcome.queue)
            if outcome.flavors is None:
                short.add(quota.root)
    contested = {root for root in short if len(users[root]) > 1}

    def note_of(outcome: Outcome) -> str | None:
        quotas = [each for each in outcome.quotas if outcome.flavors is None or each in backlog.borrowing]
        is_contested = not outcome.is_stuck and any(quota.root in contested for quota in quotas)
        return f"Kueue's fair sharing, {COULD_CHANGE}" if is_contested else None

    return backlog.notes(note_of) if contested else {}


def shares_fairly(store: Store, tree: list[Queue]) -> bool:
    """Return whether the objects of a tree show that Kueue is configured for fair sharing."""
    members: list[ClusterQueue | Cohort] = [queue.source for queue in tree]
    members += filter(None, (store.get(Cohort, name) for queue in tree for name in queue.cohorts))
    return any(each.spec.fair_sharing or (each.status and each.status.fair_sharing) for each in members)


def _admission_fair_sharing(backlog: Backlog) -> Notes:
    """Note the jobs of a ClusterQueue that is short of quota, and orders them by their LocalQueues' usage."""
    by_queue: dict[Queue, list[int]] = defaultdict(list)
    for outcome, positions in backlog.decided.items():
        if outcome.queue.orders_by_usage and not outcome.never_fits:
            by_queue[outcome.queue] += positions
    notes: Notes = {}
    for queue, positions in by_queue.items():
        local_queues = {(backlog.jobs[each].namespace, backlog.jobs[each].queue) for each in positions}
        waiting = sum(backlog.outcomes[each].flavors is None for each in positions)
        if len(local_queues) > 1 and waiting and (waiting < len(positions) or queue.is_strict):
            notes |= dict.fromkeys(positions, f"Kueue's fair sharing between LocalQueues, {COULD_CHANGE}")
    return notes


def _admission_checks(backlog: Backlog, with_reservation: set[BatchJob]) -> Notes:
    """Note the jobs that have quota, and checks still to pass."""

    def note_of(outcome: Outcome) -> str | None:
        if outcome.flavors is None:
            return None
        names = outcome.queue.admission_checks(quota.flavor for quota in outcome.quotas)
        return f"Kueue's admission check {' or '.join(names)}, {COULD_CHANGE}" if names else None

    notes = backlog.notes(note_of)
    for position, job in enumerate(backlog.jobs if with_reservation else ()):
        if job in with_reservation:
            notes[position] = f"it has quota already; Kueue's admission checks, {COULD_CHANGE}"
    return _with_later_jobs(backlog, notes, "Kueue's admission checks of")


def _partial_admission(backlog: Backlog) -> Notes:
    """Note the jobs that Kueue may admit with fewer pods, and later ones that need the same quota."""

    def note_of(outcome: Outcome) -> str | None:
        if outcome.flavors is not None or not outcome.quotas:
            return None
        return f"Kueue's partial admission, {COULD_CHANGE}" if outcome.shape.may_shrink else None

    notes = backlog.notes(note_of)
    others: Notes = {}
    for _, positions, first in backlog.competitors(notes):
        others |= dict.fromkeys(
            positions, f"Kueue's partial admission of {backlog.name(first)}, {COULD_CHANGE}"
        )
    return notes | others


def _device_claims(backlog: Backlog) -> Notes:
    """Note the admitted jobs whose pods have resource claims."""

    def note_of(outcome: Outcome) -> str | None:
        has_claims = outcome.flavors is not None and any(pod.has_claims for pod in outcome.shape.pods)
        return f"Kueue's quota for device claims, {COULD_CHANGE}" if has_claims else None

    return _with_later_jobs(backlog, backlog.notes(note_of), "Kueue's quota for the device claims of")


def _topology(store: Store, backlog: Backlog) -> Notes:
    """Note the jobs that are admitted on a flavor with a Topology, which Kueue does only if it has room."""
    aware = {name for name in backlog.hierarchy.flavors if flavor_spec(store, name).topology_name}
    check = "Kueue's own check that the topology has room for"

    def note_of(outcome: Outcome) -> str | None:
        is_checked = outcome.flavors is not None and any(quota.flavor in aware for quota in outcome.quotas)
        return f"{check} it, {COULD_CHANGE}" if is_checked else None

    return _with_later_jobs(backlog, backlog.notes(note_of), check) if aware else {}
