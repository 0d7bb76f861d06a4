"""The totals of a run."""

from collections import Counter

from bench.differential.features import ALL, Features
from bench.differential.recording import Recording


class Totals:
    """Counts clusters, decisions and features."""

    def __init__(self) -> None:
        self.clusters: Counter[str] = Counter()  # by result
        self.versions: Counter[str] = Counter()  # decisions, by the version of Kubernetes
        self.outcomes: Counter[str] = Counter()  # decisions, by the pod's status
        self.features = Counter(dict.fromkeys(ALL, 0))  # decisions, from 0 so that a gap shows

    @property
    def decisions(self) -> int:
        """How many decisions have been counted."""
        return self.outcomes.total()

    def add(self, recording: Recording, result: str) -> None:
        """Count a recording, and the result of comparing it."""
        self.clusters[result] += 1
        self.versions[recording.version] += len(recording.decisions)
        features = Features(recording)
        for decision in recording.decisions:
            self.outcomes[decision.outcome] += 1
            self.features.update(features.of(decision))

    def report(self) -> str:
        """Return the counts as text."""
        sections = {
            "Decisions by feature": self.features,
            "Decisions by version of Kubernetes": self.versions,
            f"{self.decisions:,} decisions, one for each pending pod": self.outcomes,
            f"{self.clusters.total():,} clusters": self.clusters,
        }
        return "\n".join(
            f"\n{title}" + "".join(f"\n{count:9,}  {name}" for name, count in sorted(counts.items()))
            for title, counts in sections.items()
        )
