"""Upper bounds on the two resource scores, NodeResourcesFit's and NodeResourcesBalancedAllocation's.

These two differ from node to node, so equivalence classes cannot shorten them. Node selection is branch and
bound instead: it skips a node whose bound cannot beat the best exact score so far. A bound may be too high,
which costs time. It must never be too low, which would change the decision.

This folder knows those two plugins' formulas, and NodeResourcesFit's filter. A formula that has no vector
bound can use the exact score as its bound, as `request_cache._set_exact_bounds` does: slower, but right.
"""
