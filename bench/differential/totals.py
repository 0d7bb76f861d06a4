"""The totals of a run."""

from collections import Counter

from bench.differential.features import ALL, Features
from bench.differential.recording import Recording


class Totals:
    def __init__(self) -> None:
        self.clusters: Counter[str] = Counter()  # by verdict
        self.outcomes: Counter[str] = Counter()
        self.features = Counter(dict.fromkeys(ALL, 0))  # so that a gap shows

    @property
    def decisions(self) -> int:
        return self.outcomes.total()

    def add(self, recording: Recording, verdict: str) -> None:
        self.clusters[verdict] += 1
        features = Features(recording)
        for decision in recording.decisions:
            self.outcomes[decision.outcome] += 1
            self.features.update(features.of(decision))

    def report(self) -> str:
        sections = {
            "Decisions by feature": self.features,
            f"{self.decisions:,} decisions, one for each pending pod": self.outcomes,
            f"{self.clusters.total():,} clusters": self.clusters,
        }
        return "\n".join(
            f"\n{title}" + "".join(f"\n{count:9,}  {name}" for name, count in sorted(counts.items()))
            for title, counts in sections.items()
        )
