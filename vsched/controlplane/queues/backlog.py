"""The jobs that use or need quota, in order, and which of them compete for it."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from vsched.controlplane.queues.hierarchy import Hierarchy, Quota
from vsched.controlplane.queues.outcomes import Outcome, job_name
from vsched.objects.jobs import BatchJob

Notes = dict[int, str]  # what to add to the messages of some jobs, by position

COULD_CHANGE = "which vsched does not model, could change this"


class Backlog:
    """The running jobs and then the decided ones, with their outcomes. A job is known by its position."""

    def __init__(
        self, hierarchy: Hierarchy, jobs: list[BatchJob], outcomes: list[Outcome], running: int
    ) -> None:
        self.hierarchy = hierarchy
        self.jobs = jobs
        self.outcomes = outcomes
        self.running: dict[Outcome, list[int]] = defaultdict(list)
        self.decided: dict[Outcome, list[int]] = defaultdict(list)
        for position, outcome in enumerate(outcomes):
            (self.running if position < running else self.decided)[outcome].append(position)
        rows = hierarchy.tables.quotas
        borrows = (rows["usage"] > rows["total"]).tolist()
        self.borrowing = {quota for quota in hierarchy.quotas if borrows[quota.row]}

    def name(self, position: int) -> str:
        """Return what messages call a job."""
        return job_name(self.jobs[position])

    def notes(self, note_of: Callable[[Outcome], str | None]) -> Notes:
        """Return notes for the decided jobs, from a function that gives one for an outcome."""
        notes: Notes = {}
        for outcome, positions in self.decided.items():
            if note := note_of(outcome):
                notes |= dict.fromkeys(positions, note)
        return notes

    def competitors(self, notes: Notes) -> Iterator[tuple[Outcome, list[int], int]]:
        """Yield the jobs that need a quota after one with a note does: their outcome, they, and that job."""
        if not notes:
            return
        first: dict[Quota, int] = {}
        for outcome, position in {self.outcomes[each]: each for each in sorted(notes, reverse=True)}.items():
            for quota in outcome.quotas:
                first[quota.root] = min(first.get(quota.root, position), position)
        for outcome, positions in self.decided.items():
            cause = min((first[quota.root] for quota in outcome.quotas if quota.root in first), default=None)
            if cause is not None and not outcome.never_fits:
                yield outcome, [each for each in positions if each > cause and each not in notes], cause
