"""python -m bench.legacy BINARIES FOLDER. BINARIES has etcd and kubernetes-server=1.22.4 of conda-forge."""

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
    """Pending pods are offered one at a time. Ties fall at random, so each node's total is kept too."""
    pending = [each for each in objects if each["kind"] == "Pod" and "nodeName" not in each["spec"]]
    plane.create_all(each for each in objects if each not in pending)
    scheduler, steps = plane.spawn("kube-scheduler", *_flags(plane, config), "--v=10"), []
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
    """The order of the filters, the weights, and where default spread constraints come from."""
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
    path, policy = plane.folder / "legacy.json", plane.folder / "policy.json"
    flags, settings = [f"--config={path}"], config
    if config["kind"] == "Policy":
        # Without a v1beta1 file beside it, v1.22 cannot make the args of the plugins that v1beta2 lacks.
        policy.write_text(json.dumps(config))
        flags, settings = [*flags, f"--policy-config-file={policy}"], V1BETA1
    path.write_text(json.dumps(settings | {"clientConnection": {"kubeconfig": str(plane.kubeconfig)}}))
    return [*flags, "--leader-elect=false", "--port=0", "--secure-port=0"]


def _outcome(plane: ReusableControlPlane, pod: Object) -> Object:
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
    with ReusableControlPlane(Path(binaries)) as plane:
        _save(Path(folder, "profiles.json.gz"), {name: effective(plane, CONFIGS[name]) for name in CONFIGS})
    for name, (config, objects) in cases().items():
        with ReusableControlPlane(Path(binaries)) as plane:
            _save(Path(folder, f"{name}.json.gz"), record(plane, config, objects))


if __name__ == "__main__":
    main(*sys.argv[1:])
