"""Compare a replay's quotas with Kueue, over random sequences in which one job arrives or ends at a time.

`record` needs the binaries, and `compare` only the recordings. `compare` exits with 1 if an answer differs
without a caveat that says so.
"""

import argparse
import gzip
import itertools
import random
import sys
import warnings
from collections import Counter
from contextlib import closing
from pathlib import Path

import msgspec

import vsched
from bench.differential.command import Command
from bench.differential.kueue.record import Kueue, add_kueue_flags, path_of
from bench.differential.kueue.recording import Verdict
from bench.differential.kueue.scenario import Scenario, random_scenario
from vsched.benchmark.client import Object
from vsched.benchmark.plane import ControlPlane
from vsched.synthetic import parts

_STEPS = 40
_ARRIVING_SHARE = 0.65  # of the steps, while there are jobs both to arrive and to end
_ROOM = dict.fromkeys(("cpu", "pods", "example.com/gpu"), "999") | {"memory": "999Gi"}


class Run(msgspec.Struct):
    """The steps at which things happened to a Workload."""

    arrival: int
    start: int | None = None
    end: int | None = None
    flavors: dict[str, dict[str, str]] = {}  # by pod set and resource


class Sequence(msgspec.Struct):
    """One scenario, as Kueue went through it."""

    seed: int
    objects: list[Object]  # with the nodes, and only those Workloads that arrived
    runs: dict[str, Run]  # by the Workload's name


def scenario_with_nodes(seed: int, prefix: str, copies: int) -> tuple[Scenario, list[Object]]:
    """Return a scenario with so many copies of each waiting job, and nodes with ample room for all.

    There is a node for each pair of flavors, and only a pod's flavors choose among them.
    """
    scenario = random_scenario(seed, prefix)
    flavors: dict[str, list[str]] = {"cpu": [], "gpu": []}
    for each in (*scenario.setup, scenario.gate):
        if each["kind"] == "ResourceFlavor":
            name = each["metadata"]["name"]
            key = "gpu" if "gpu" in name else "cpu"
            flavors[key].append(name)
            each["spec"].pop("topologyName", None)
            each["spec"]["nodeLabels"] = {key: name}
    for pod_set in (each for job in scenario.waiting for each in job["spec"]["podSets"]):
        pod_set.pop("topologyRequest", None)
        for field in ("nodeSelector", "affinity"):
            pod_set["template"]["spec"].pop(field, None)
    waiting = [
        job | {"metadata": job["metadata"] | {"name": f"{job['metadata']['name']}x{copy}"}}
        for copy in range(copies)
        for job in scenario.waiting
    ]
    metadata = [
        {"name": f"{cpu}.{gpu}", "labels": {"cpu": cpu, "gpu": gpu}}
        for cpu, gpu in itertools.product(*flavors.values())
    ]
    nodes = [parts.manifest("v1", "Node", each, status={"allocatable": _ROOM}) for each in metadata]
    return scenario._replace(waiting=waiting), nodes


def flavors_of_node(name: str) -> set[str]:
    """Return the flavors that one of those nodes has."""
    return set(name.split("."))


class _Player:
    """Takes one scenario through its steps."""

    def __init__(self, seed: int) -> None:
        self.scenario, nodes = scenario_with_nodes(seed, f"s{seed}", copies=4)
        setup, gate, running, waiting = self.scenario
        self.sequence = Sequence(seed, [*setup, gate, *nodes, *running], {})
        self._jobs = {job["metadata"]["name"]: job for job in running}
        self.sequence.runs = {name: Run(0, 0) for name in self._jobs}
        self._random = random.Random(seed)
        # Under StrictFIFO, Kueue waits for ever behind a job that is too large, and a replay does not.
        with warnings.catch_warnings(action="ignore", category=vsched.InputWarning):
            decided = vsched.load([*setup, gate, *waiting], queued=True).packer.store.jobs
        impossible = {job.name for job in decided if "can never admit it:" in (job.message or "")}
        self._to_arrive = [job for job in waiting if job["metadata"]["name"] not in impossible]

    def step(self, kueue: Kueue, now: int) -> None:
        """Let one job arrive, or one that has quota end."""
        runs = self.sequence.runs
        running = [name for name, run in runs.items() if run.start is not None and run.end is None]
        if self._to_arrive and (not running or self._random.random() < _ARRIVING_SHARE):
            job = self._to_arrive.pop(0)
            kueue.create(job)
            self.sequence.objects.append(job)
            self._jobs[job["metadata"]["name"]], runs[job["metadata"]["name"]] = job, Run(now)
        elif running:
            name = self._random.choice(running)
            kueue.finish(self._jobs[name])
            runs[name].end = now

    def observe(self, verdicts: dict[str, Verdict], now: int) -> None:
        """Note the jobs that have been admitted since the last step."""
        for name, run in self.sequence.runs.items():
            flavors = verdicts[path_of(self._jobs[name])].flavors
            if run.start is None and flavors is not None:
                run.start, run.flavors = now, flavors


def record(binaries: Path, manager: Path, crds: Path, seeds: range) -> list[Sequence]:
    """Return a sequence for each seed. They share one cluster, and advance in step."""
    players = list(map(_Player, seeds))
    with ControlPlane(binaries) as plane, closing(Kueue(plane, manager, crds)) as kueue:
        kueue.start()
        for player in players:
            for obj in player.scenario.setup + player.scenario.running:
                kueue.create(obj)
        kueue.open_gates(player.scenario for player in players)
        for now in range(1, _STEPS + 1):
            for player in players:
                player.step(kueue, now)
            kueue.settle()
            verdicts = kueue.verdicts()
            for player in players:
                player.observe(verdicts, now)
    return [player.sequence for player in players]


def read(path: Path) -> list[Sequence]:
    """Read a recording."""
    return msgspec.json.Decoder(Sequence).decode_lines(gzip.decompress(path.read_bytes()))


def compare(sequence: Sequence) -> tuple[list[str], tuple[str, ...]]:
    """Replay a sequence, with a step for a second. Return the differences in order, and the caveats."""
    objects = msgspec.json.decode(msgspec.json.encode(sequence.objects))
    for job in (each for each in objects if each["kind"] == "Workload"):
        run = sequence.runs[job["metadata"]["name"]]
        duration = "never" if run.start is None or run.end is None else str(run.end - run.start)
        for pod_set in job["spec"]["podSets"]:
            times = {"vsched/arrival": str(run.arrival), "vsched/duration": duration}
            pod_set["template"]["metadata"] = {"annotations": times}
    with warnings.catch_warnings(action="ignore", category=vsched.InputWarning):
        found = vsched.replay(vsched.load(objects, for_replay=True), begin=0)
    differences = {}
    for job, pod, start, node in found.pods.select("job", "name", "start", "node").rows():
        run = sequence.runs[job]
        flavors = set(run.flavors.get(pod.split("-")[1], {}).values())
        if start != run.start or (node and not flavors <= flavors_of_node(node)):
            first = min(each for each in (start, run.start) if each is not None)
            differences[job] = (
                first,
                f"{job}: Kueue: {run.start} on {sorted(flavors)}; vsched: {start} on {node}",
            )
    return [text for _, text in sorted(differences.values())], found.caveats


def _record(options: argparse.Namespace) -> int:
    seeds = range(options.seed, options.seed + options.scenarios)
    sequences = record(options.binaries, options.manager, options.crds, seeds)
    options.folder.mkdir(parents=True, exist_ok=True)
    path = options.folder / f"seeds-{seeds[0]}-{seeds[-1]}.jsonl.gz"
    path.write_bytes(gzip.compress(msgspec.json.Encoder().encode_lines(sequences), mtime=0))
    print(f"{path}: recorded")
    return 0


def _compare(paths: list[Path]) -> int:
    """Print the first difference of each sequence and then the totals."""
    totals: dict[str, Counter[str]] = {"without a caveat": Counter(), "with a caveat": Counter()}
    for sequence in itertools.chain.from_iterable(map(read, paths)):
        differences, caveats = compare(sequence)
        group = "with a caveat" if caveats else "without a caveat"
        runs = sequence.runs.values()
        totals[group].update({"sequences": 1, "sequences agree": not differences, "jobs": len(runs)})
        totals[group]["jobs agree"] += len(runs) - len(differences)
        totals[group]["admitted after a wait"] += sum((run.start or 0) > run.arrival for run in runs)
        if differences:
            print(f"seed {sequence.seed}, {group}: {differences[0]}")
    for group, counts in totals.items():
        print(f"{group}:", ", ".join(f"{count:,} {what}" for what, count in counts.items()))
    return int(totals["without a caveat"]["sequences agree"] < totals["without a caveat"]["sequences"])


def main() -> int:
    """Record or compare, and return the exit status."""
    command = Command(f"{__package__}.over_time", __doc__)
    add_kueue_flags(command.recorder, 50)
    return command.run(_record, _compare)


if __name__ == "__main__":
    sys.exit(main())
