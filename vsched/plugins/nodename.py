"""NodeName. A pod with spec.nodeName is not pending, so this plugin passes every node."""

NAME = "NodeName"
REASONS: dict[int, str] = {}
