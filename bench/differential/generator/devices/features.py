"""What a cluster with devices may have, and under which releases."""

from bench.differential.generator.dice import Dice

# The share of clusters that have each feature.
_FEATURES = {
    "all": 0.55,
    "constraints": 0.65,
    "alternatives": 0.55,
    "admin_access": 0.35,
    "named_claims": 0.65,
    "network_pools": 0.55,
    "generations": 0.4,
    "missing": 0.3,
    "stateful_sets": 0.4,
}
_FEATURES_FROM_1_36 = {
    "overlap": 0.7,  # a request matches devices in several slices, whose order 1.34 leaves to chance
    "allocation_times": 1.0,  # without one, 1.36 cannot add a consumer to a claim
    "device_taints": 0.45,
    "partitions": 0.5,
    "shared_devices": 0.5,
    "extended_resources": 0.4,
    "node_selection": 0.4,  # perDeviceNodeSelection and bindsToNode
}
# What can end a pod's attempt with an error, and its weight. Which of several errors kube-scheduler reports
# is chance, so a cluster has one fault at most, and that gives a pod the same message on every node.
_FAULTS = {
    None: 5,
    "selector_errors": 3,
    "incomplete_pool": 1.3,
    "invalid_pool": 0.8,
    "mixed_models": 0.8,  # on one node, so that a request for all its GPUs breaks a constraint
    "oversized_claims": 0.5,
}


def device_dice(seed: int, from_1_36: bool) -> Dice:
    """Draw a cluster's features and its fault, and return the dice that have them."""
    shares = _FEATURES | _FEATURES_FROM_1_36 if from_1_36 else _FEATURES
    draw = Dice(seed + 2**32, ())  # not the numbers from which the rest of the cluster is drawn
    features = {name for name, share in shares.items() if draw.chance(share)}
    if fault := draw.weighted(_FAULTS):
        features.add(fault)
    if fault in ("incomplete_pool", "mixed_models"):
        features.add("all")
    if fault == "invalid_pool" and "overlap" not in features:
        features.discard("network_pools")  # whether 1.34 reaches the invalid pool would be chance
    return Dice(draw.getrandbits(64), features, known=features)
