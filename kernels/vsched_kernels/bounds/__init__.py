"""Upper bounds on the two resource scores, NodeResourcesFit's and NodeResourcesBalancedAllocation's.

These two differ from node to node, so equivalence classes cannot shorten them. Node selection is branch and
bound instead: it skips a node whose bound cannot beat the best exact score so far. A bound may be too high,
which costs time. It must never be too low, which would change the decision.

This is the one folder of the core that names plugins. A formula that has no vector bound can use the exact
score as its bound, as `request_cache._bound_exactly` does: that is slower, but always right.
"""
