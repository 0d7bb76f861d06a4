"""Sets of nodes as bitsets, and the equivalence classes that they split the nodes into."""
