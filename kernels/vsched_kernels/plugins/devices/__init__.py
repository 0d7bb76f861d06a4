"""The parts of DynamicResources: what claims hold, the search on one node, and the nodes that fit."""
