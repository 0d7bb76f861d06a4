"""Finds the pods whose claims for devices bear on what the answer to a drain assumes."""

import numpy as np

from vsched.cluster.cluster import Ids
from vsched.columns.arrays import Ints, expand
from vsched.columns.catalog import Catalog
from vsched_kernels.columns.tables import NONE


def sharing_claims(catalog: Catalog, pods: Ids) -> list[int]:
    """Return those of some pods that name a ResourceClaim which another of them names too."""
    positions, claims = _named_claims(catalog, pods)
    _, claim, users = np.unique(claims, return_inverse=True, return_counts=True)
    return list(np.unique(pods[positions[users[claim] > 1]]).tolist())


def may_gain_devices(catalog: Catalog, pods: Ids) -> Ints:
    """Return, for each of some pods, whether devices that are freed on one node could serve it on another."""
    gains = np.zeros(len(pods), bool)
    gains[_named_claims(catalog, pods)[0]] = True
    slices = catalog.devices.slices.array
    if ((slices["affected_node"] == NONE) & (slices["devices"] != 0)).any():
        gains |= catalog.pods.array["claims"][pods] != NONE
    return gains


def _named_claims(catalog: Catalog, pods: Ids) -> tuple[Ints, Ints]:
    """Return, for each ResourceClaim that each of some pods names, the pod's position and the claim."""
    rows = catalog.pods.array["claims"][pods]
    users = np.flatnonzero(rows != NONE)
    owners, at = expand(catalog.pod_claims.array["entries"][rows[users]])
    entries = catalog.claim_entries.array[at]
    is_named = entries["when_full"] != NONE  # no other claim can have more than one consumer
    return users[owners[is_named]], entries["claim"][is_named]
