"""The configuration and flags under which kube-scheduler decides once per offer, and always alike."""

import yaml

from bench.differential.oracle.errors import UnrecordableError
from bench.differential.oracle.ties import WEIGHT_SCALE
from bench.plane import ReusableControlPlane
from vsched.benchmark.client import Object

_DAY = 86_400

# These change only when kube-scheduler acts, and would have it act out of turn.
_TIMING_GATES = {"SchedulerAsyncPreemption", "SchedulerPopFromBackoffQ"}
# The gate that VolumeBinding's `shape` needs, and its earlier name.
_SHAPE_GATES = ("StorageCapacityScoring", "VolumeCapacityPriority")


def scheduler_flags(plane: ReusableControlPlane, config: Object) -> list[str]:
    """Return the flags for the control plane's kube-scheduler, which refuses a gate that it does not have."""
    gates = dict.fromkeys(sorted(_TIMING_GATES & plane.feature_gates), "false")
    if any("shape" in _args(profile, "VolumeBinding") for profile in _profiles(config)):
        gates[next(gate for gate in _SHAPE_GATES if gate in plane.feature_gates)] = "true"
    return [
        *(f"--feature-gates={gate}={value}" for gate, value in gates.items()),
        "--pod-max-in-unschedulable-pods-duration=24h",
        "--vmodule=eventhandlers=4,binder=5,assume_cache=10,dynamicresources=5",  # what log.py reads
    ]


def scheduler_names(config: Object) -> set[str]:
    """Return the schedulerName of each profile of a configuration."""
    return {profile.get("schedulerName", "default-scheduler") for profile in _profiles(config)}


def volume_caches(complete: Object) -> int:
    """Count the caches of claims and volumes: one for each profile that enables VolumeBinding anywhere."""
    enabled = (
        [plugin["name"] for point in profile["plugins"].values() for plugin in point.get("enabled", [])]
        for profile in complete["profiles"]
    )
    return sum("VolumeBinding" in names for names in enabled)


def deterministic_config(
    plane: ReusableControlPlane, config: Object, extender: Object, num_nodes: int
) -> Object:
    """Return a configuration that prefers what the given one does, but leaves nothing to chance."""
    # kube-scheduler does the merging itself, so the weights scaled here are its own reading of them.
    complete: Object = yaml.safe_load(
        plane.complete_scheduler_config(config, *scheduler_flags(plane, config))
    )
    for given, profile in zip(_profiles(config), complete["profiles"], strict=True):
        scale_weights(profile["plugins"])
        _try_every_candidate(given, profile, num_nodes)
        # Waiting for volumes takes a second at best, and for ever without a provisioner.
        pre_bind = profile["plugins"].setdefault("preBind", {})
        pre_bind.setdefault("disabled", []).append({"name": "VolumeBinding"})
    return {
        **complete,
        "percentageOfNodesToScore": config.get("percentageOfNodesToScore", 100),
        "parallelism": 1,
        # A retry of its own would decide out of turn and move the sample's start.
        "podInitialBackoffSeconds": _DAY,
        "podMaxBackoffSeconds": _DAY,
        "extenders": [extender],
    }


def _profiles(config: Object) -> list[Object]:
    return config.get("profiles") or [{}]


def scale_weights(plugins: Object) -> None:
    """Multiply the weights of scores, so that the extender's scores only break ties."""
    for point in ("multiPoint", "score"):
        for plugin in plugins.get(point, {}).get("enabled", []):
            plugin["weight"] = (plugin.get("weight") or 1) * WEIGHT_SCALE


def _try_every_candidate(given: Object, profile: Object, num_nodes: int) -> None:
    """Make preemption consider every node, unless the given profile asks for fewer."""
    args = _args(profile, "DefaultPreemption")
    if not args:  # the plugin is disabled
        return
    limited = any(name.startswith("minCandidateNodes") for name in _args(given, "DefaultPreemption"))
    if (
        limited
        and args["minCandidateNodesPercentage"] < 100
        and args["minCandidateNodesAbsolute"] < num_nodes
    ):
        raise UnrecordableError("a limited number of preemption candidates is drawn at random")
    args["minCandidateNodesPercentage"] = 100


def _args(profile: Object, plugin: str) -> Object:
    """Return a profile's args for a plugin, which are empty if it has none."""
    entries = profile.get("pluginConfig", [])
    return next((entry["args"] for entry in entries if entry["name"] == plugin), {})
