"""NodeResourcesBalancedAllocation: prefers nodes whose resources would be used in equal shares."""

from collections.abc import Sequence

from vsched.columns.arrays import grow
from vsched.columns.catalog import Catalog
from vsched.config.profile import Profile
from vsched_kernels.columns.tables import NONE
from vsched_kernels.plugins.noderesourcesbalancedallocation import state
from vsched_kernels.state import State

NAME = "NodeResourcesBalancedAllocation"


def configure(s: State, catalog: Catalog, profiles: Sequence[Profile]) -> None:
    """Pack the resources that each profile balances."""
    own = state(s)
    most = max(len(profile.balanced_resources) for profile in profiles)
    grow(own, "configured", len(profiles), most, fill=NONE)
    grow(own, "scored fractions", most)
    for row, profile in enumerate(profiles):
        # Upstream finds no allocatable for `pods`, so that drops out of the score.
        tags = [catalog.tags.resource(name) for name in profile.balanced_resources if name != "pods"]
        own.configured[row, : len(tags)] = tags
