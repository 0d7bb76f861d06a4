"""What-if questions. Each changes a copy of a cluster and asks the engine, and holds no scheduling rule.

Each folder holds one question. The modules beside them are what the questions share.
"""
