"""NodeResourcesBalancedAllocation. It reads the requests that NodeResourcesFit packs."""

NAME = "NodeResourcesBalancedAllocation"
REASONS: dict[int, str] = {}
