"""Asks vsched's commands a recording's questions, and compares their answers with what really happened."""

import contextlib
import io
import re
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

import msgspec
from msgspec.structs import replace

from bench.differential.controllers.pods import is_active, node_of, owner_kind, workload_of
from bench.differential.controllers.recording import Counts, Recording, Trial
from bench.differential.manifests import key_of
from vsched.benchmark.client import Object
from vsched.cli.main import main

_NEVER_CREATED = re.compile(r"\d+ of StatefulSet \S+ after (\w+)-(\d+)")
_SUBJECT = re.compile(r'^(pods is forbidden|Pod "[^"]*" is invalid): ')
_FLAGS = {"drain": [], "lose": ["--lose"], "delete-nodes": ["--lose", "--delete-nodes"]}


class Verdict(StrEnum):
    """How an answer compares. Whether a question depends on timing is told from the real trials alone."""

    SAME = "same"
    AS_WARNED = "same, without the pods that a warning says would never be created"
    DIFFERENT = "different"
    ONE_OUTCOME = "depends on timing, and vsched gives one of the outcomes seen"
    OTHER_OUTCOME = "depends on timing, and vsched gives none of the outcomes seen"


@dataclass(frozen=True)
class Comparison:
    """How vsched's answer to one question compares with the trials."""

    verdict: Verdict
    differences: list[str]  # from the nearest trial
    false_all_clear: bool  # `drain --check` passes, though every trial refused an eviction or lost a pod


@dataclass
class _Answer:
    """What vsched says will become of each workload."""

    passes: bool  # under --check
    counts: dict[str, Counter[str]]  # by workload, with the fields of `Counts`
    refusals: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    empty_dir: list[str] = field(default_factory=list)
    has_caveat: bool = False  # some of its rows were left out, on the word of its own warning


def compare(recording: Recording, question: str) -> Comparison:
    """Compare vsched's answer to a question with each of its trials."""
    trials = recording.trials[question]
    answer = _schedule(recording) if question == "schedule" else _drain(recording, question)
    outcomes = [_comparable(trial.counts, question) for trial in trials]
    predicted = _comparable({name: Counts(**count) for name, count in answer.counts.items()}, question)
    differences = min((_count_differences(outcome, predicted) for outcome in outcomes), key=len)
    if not any(each.refused for each in predicted.values()):
        differences += _message_differences(trials, answer, question)
    is_futile = question == "drain" and _has_pinned_pods(recording)
    harmful = {is_futile or _does_harm(recording, trial) for trial in trials}
    if question != "schedule" and harmful == {answer.passes}:
        differences.append("--check passes" if answer.passes else "--check fails, though no harm is done")
    if question == "drain" and recording.empty_dir not in (None, answer.empty_dir):
        differences.append(f"emptyDir: kubectl names {recording.empty_dir}, vsched {answer.empty_dir}")
    if all(outcome == outcomes[0] for outcome in outcomes) and not any(trial.raced for trial in trials):
        same = Verdict.AS_WARNED if answer.has_caveat else Verdict.SAME
        verdict = Verdict.DIFFERENT if differences else same
    else:
        verdict = Verdict.OTHER_OUTCOME if differences else Verdict.ONE_OUTCOME
    return Comparison(verdict, differences, question != "schedule" and answer.passes and harmful == {True})


def run_vsched(recording: Recording, question: str) -> tuple[bool, Object]:
    """Run the command for a question. Return whether it passes --check, and its JSON."""
    with tempfile.TemporaryDirectory() as scratch:
        dump, manifests, out = (Path(scratch, f"{name}.json") for name in ("dump", "manifests", "out"))
        for path, items in ((dump, recording.dump), (manifests, recording.manifests)):
            path.write_bytes(msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": items}))
        if question == "schedule":
            words = ["schedule", str(dump), str(manifests)]
        else:
            words = ["drain", str(dump), *(f"--node={node}" for node in recording.nodes), *_FLAGS[question]]
        if recording.admission_plugins:
            words.append(f"--enable-admission-plugins={','.join(recording.admission_plugins)}")
        with contextlib.redirect_stderr(io.StringIO()) as errors:
            try:
                main([*words, "--check", "-o", "json", "--out", str(out)])
            except SystemExit as end:
                status = end.code
        if status not in (0, 1):
            raise RuntimeError(errors.getvalue().strip())
        return status == 0, msgspec.json.decode(out.read_bytes())


def _schedule(recording: Recording) -> _Answer:
    """Return the answer of `vsched schedule`."""
    passes, document = run_vsched(recording, "schedule")
    pods = _active_pods(recording)
    answer = _Answer(passes, _count(pods, lost=[]))
    # By StatefulSet: the last ordinal that would be created, where a warning says that later ones would not.
    warning = next((each for each in document["warnings"] if "would never be created" in each), "")
    last = {name: int(ordinal) for name, ordinal in _NEVER_CREATED.findall(warning)}
    for row in document["pods"]:
        name, _, suffix = row["name"].partition("-")
        if name in last and int(suffix) > last[name]:
            answer.has_caveat = True
            continue
        if _key(row) in pods:
            answer.counts[workload_of(row["name"])]["pending"] -= 1
        _add_new_pod(answer, row)
        for victim in row["victims"]:
            answer.counts[workload_of(victim.partition("/")[2])].update(bound=-1, preempted=1)
    return answer


def _drain(recording: Recording, question: str) -> _Answer:
    """Return the answer of `vsched drain`."""
    passes, document = run_vsched(recording, question)
    lost_nodes = [] if question == "drain" else recording.nodes
    pods = _active_pods(recording)
    answer = _Answer(passes, _count(pods, lost_nodes))
    answer.empty_dir = sorted(map(_key, document["emptyDir"]))
    for key in set(map(_key, document["refused"])):
        answer.counts[workload_of(pods[key]["metadata"]["name"])]["refused"] += 1
    for row in document["pods"] + document["lost"]:
        count = answer.counts[workload_of(row["name"])]
        # A pod that vsched made itself, for a workload that lacked it, is not in the dump.
        if (old := pods.get(_key(row))) and node_of(old) not in lost_nodes:
            count["bound" if node_of(old) else "pending"] -= 1
        if "status" in row and row["node"] not in lost_nodes:
            _add_new_pod(answer, row)
    return answer


def _add_new_pod(answer: _Answer, row: Object) -> None:
    """Count the pod of a row, unless it is never made."""
    workload = workload_of(row["name"])
    if row["status"] == "Rejected":
        answer.refusals[workload].add(row["message"])
    elif row["status"] != "Gated":
        answer.counts[workload]["bound" if row["node"] else "pending"] += 1


def _comparable(counts: dict[str, Counts], question: str) -> dict[str, Counts]:
    """Return the counts that a command answers for.

    `schedule` names victims and does not replace them. `drain` replaces them, so its end state says it all.
    But it places pods as if every eviction were granted, so of a blocked drain only the refusals compare.
    """
    if question == "schedule":
        kept = {
            name: Counts(preempted=each.preempted) if each.preempted else each
            for name, each in counts.items()
        }
    elif any(each.refused for each in counts.values()):
        kept = {name: Counts(refused=each.refused) for name, each in counts.items()}
    else:
        kept = {name: replace(each, preempted=0) for name, each in counts.items()}
    return {name: each for name, each in kept.items() if each != Counts()}


def _count_differences(real: dict[str, Counts], predicted: dict[str, Counts]) -> list[str]:
    """Describe each workload whose counts differ."""
    return [
        f"{name}: really {_words(real.get(name))}, vsched {_words(predicted.get(name))}"
        for name in sorted(real | predicted)
        if real.get(name) != predicted.get(name)
    ]


def _message_differences(trials: list[Trial], answer: _Answer, question: str) -> list[str]:
    """Describe each message of vsched's that the server never gave, and each refusal that `schedule` lacks.

    In a drain, a quota's usage at the moment of a refusal depends on timing, so the amounts are left out.
    """

    def comparable(message: str) -> str:
        message = _SUBJECT.sub("", message)
        return message if question == "schedule" else message.partition(", requested: ")[0]

    differences = []
    for name, messages in sorted(answer.refusals.items()):
        real = {message for trial in trials for message in trial.refusals.get(name, [])}
        for message in sorted(messages):
            if comparable(message) not in map(comparable, real):
                differences.append(f"{name}: vsched rejects with {message!r}, the server with {sorted(real)}")
    if question == "schedule":
        for name, messages in trials[0].refusals.items():
            is_victim = any(trial.counts.get(name, Counts()).preempted for trial in trials)
            if name not in answer.refusals and not is_victim:
                differences.append(f"{name}: vsched rejects no pod, the server says {messages}")
    return differences


def _does_harm(recording: Recording, trial: Trial) -> bool:
    """Return whether an eviction was refused, or a workload that is no DaemonSet has fewer pods bound."""
    pods = {key: pod for key, pod in _active_pods(recording).items() if owner_kind(pod) != "DaemonSet"}
    before = _count(pods, lost=[])
    return any(each.refused for each in trial.counts.values()) or any(
        trial.counts.get(name, Counts()).bound < count["bound"] for name, count in before.items()
    )


def _has_pinned_pods(recording: Recording) -> bool:
    """Return whether a template names a drained node, so that its pods come back for ever."""
    owners = [obj for obj in recording.dump if "template" in obj.get("spec", {})]
    pinned = {obj["metadata"]["uid"] for obj in owners if node_of(obj["spec"]["template"]) in recording.nodes}
    references = (pod["metadata"].get("ownerReferences", []) for pod in _active_pods(recording).values())
    return any(owner["uid"] in pinned for each in references for owner in each)


def _active_pods(recording: Recording) -> dict[str, Object]:
    return {key_of(obj): obj for obj in recording.dump if obj["kind"] == "Pod" and is_active(obj)}


def _count(pods: dict[str, Object], lost: list[str]) -> dict[str, Counter[str]]:
    """Count each workload's pods, but for those on lost nodes."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for pod in pods.values():
        if node_of(pod) not in lost:
            counts[workload_of(pod["metadata"]["name"])]["bound" if node_of(pod) else "pending"] += 1
    return counts


def _key(row: Object) -> str:
    return f"{row['namespace']}/{row['name']}"


def _words(counts: Counts | None) -> str:
    fields = msgspec.to_builtins(counts) if counts else {}
    return " and ".join(f"{count} {name}" for name, count in fields.items()) or "no pod"
