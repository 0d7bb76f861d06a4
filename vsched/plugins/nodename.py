"""NodeName: a pod with spec.nodeName is not pending, so this plugin passes every node."""

NAME = "NodeName"
