"""What-if questions. Each changes a copy of a cluster and asks the engine, and holds no scheduling rule.

The folders `capacity`, `drain`, `size` and `compare` hold one question each, and never import one another.
The modules beside them are what the questions share.
"""
