"""Reads which devices the claims of pods hold."""

import numpy as np

from vsched.columns.arrays import Ints, expand
from vsched_kernels.columns.tables import NONE
from vsched_kernels.state import State


def claim_results(s: State, pods: Ints, is_placed: Ints) -> tuple[Ints, Ints, Ints]:
    """Return three arrays, with an item for each device that a claim of a placed one of these pods holds.

    They have the pod's position, the claim's row of `Tables.claim_entries`, and a row of `Devices.results`.
    """
    own = s.devices
    rows = s.tables.pods["claims"][pods]
    users = np.flatnonzero(is_placed & (rows != NONE))
    spans = s.tables.pod_claims["entries"][rows[users]]
    owners, at = expand(spans)
    claims = s.tables.claim_entries["claim"][at]
    allocations = own.entries["allocation"][pods[users][owners], at - (spans >> 32)[owners]]
    allocations[claims != NONE] = own.claims["allocation"][claims[claims != NONE]]
    allocated = np.flatnonzero(allocations != NONE)
    holders, results = expand(own.allocations["results"][allocations[allocated]])
    holders = allocated[holders]
    return users[owners[holders]], at[holders], results
