"""Record kube-scheduler v1.22: python -m bench.legacy BINARIES FOLDER.

BINARIES is a folder with conda-forge's etcd and kubernetes-server=1.22.4.
"""

import gzip
import json
import re
import sys
from functools import partial
from pathlib import Path

import yaml

from bench.legacy.cases import V1BETA1, cases
from bench.legacy.configs import CONFIGS
from bench.plane import ReusableControlPlane
from vsched.benchmark.client import Object, object_path

_SCORE = re.compile(r'"Calculated node\'s final score for pod" pod="default/(\S+)" node="(\S+)" score=(\d+)')


def record(plane: ReusableControlPlane, config: Object, objects: list[Object]) -> Object:
    """Offer the pending pods one at a time, and record each outcome.

    Ties fall at random, so each node's total score is kept too.
    """
    pending = [each for each in objects if each["kind"] == "Pod" and "nodeName" not in each["spec"]]
    plane.create_all(each for each in objects if each not in pending)
    scheduler = plane.spawn("kube-scheduler", *_flags(plane, config), "--v=10")
    steps = []
    for pod in pending:
        plane.create(pod)
        scheduler.wait_until(partial(_outcome, plane, pod))
        steps.append(_outcome(plane, pod))
        if not steps[-1]["node"]:
            plane.api.delete(pod, grace_seconds=0)
    scheduler.stop()
    scores = _SCORE.findall((plane.folder / "kube-scheduler.log").read_text())
    for step in steps:
        step["scores"] = {node: int(score) for name, node, score in scores if name == step["pod"]}
    return {"config": config, "objects": objects, "steps": steps}


def effective(plane: ReusableControlPlane, config: Object) -> Object:
    """Ask kube-scheduler for its filters in order, its weights, and its source of default spreading."""
    path = plane.folder / "effective.yaml"
    plane.run("kube-scheduler", *_flags(plane, config), f"--write-config-to={path}")
    (profile,) = yaml.safe_load(path.read_text())["profiles"]
    filters, scores = (profile["plugins"][point].get("enabled", ()) for point in ("filter", "score"))
    args = {each["name"]: each["args"] for each in profile["pluginConfig"]}
    return {
        "config": config,
        "filters": [each["name"] for each in filters],
        "weights": {each["name"]: each["weight"] or 1 for each in scores},
        "defaultingType": args.get("PodTopologySpread", {}).get("defaultingType"),
    }


def _flags(plane: ReusableControlPlane, config: Object) -> list[str]:
    """Write a configuration or a Policy to files, and return the flags that make kube-scheduler use it."""
    path = plane.folder / "legacy.json"
    flags = [f"--config={path}"]
    settings = config
    if config["kind"] == "Policy":
        # Without a v1beta1 file beside it, v1.22 cannot make the args of the plugins that v1beta2 lacks.
        settings = V1BETA1
        policy = plane.folder / "policy.json"
        policy.write_text(json.dumps(config))
        flags.append(f"--policy-config-file={policy}")
    path.write_text(json.dumps(settings | {"clientConnection": {"kubeconfig": str(plane.kubeconfig)}}))
    return [*flags, "--leader-elect=false", "--port=0", "--secure-port=0"]


def _outcome(plane: ReusableControlPlane, pod: Object) -> Object:
    """Return a pod's node and message, or nothing if it has not been tried yet."""
    stored = plane.api.request("GET", object_path(pod))
    for condition in stored["status"].get("conditions", ()):
        return {
            "pod": pod["metadata"]["name"],
            "node": stored["spec"].get("nodeName"),
            "message": condition.get("message"),
        }
    return {}


def _save(path: Path, recorded: Object) -> None:
    path.write_bytes(gzip.compress(json.dumps(recorded).encode(), mtime=0))


def main(binaries: str, folder: str) -> None:
    """Record every configuration and every case into a folder."""
    with ReusableControlPlane(Path(binaries)) as plane:
        _save(Path(folder, "profiles.json.gz"), {name: effective(plane, CONFIGS[name]) for name in CONFIGS})
    for name, (config, objects) in cases().items():
        with ReusableControlPlane(Path(binaries)) as plane:
            _save(Path(folder, f"{name}.json.gz"), record(plane, config, objects))


if __name__ == "__main__":
    main(*sys.argv[1:])
