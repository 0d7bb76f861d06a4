"""NodeUnschedulable."""

NAME = "NodeUnschedulable"
REASONS = {1: "node(s) were unschedulable"}
