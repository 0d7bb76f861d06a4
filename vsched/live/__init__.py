"""Runs vsched in a real cluster: watches keep an engine current, and its decisions become API writes.

Each folder imports only those before it here, and the two modules beside them, `logs` and `tasks`:

    api        requests to the API server
    cache      the watched objects, the assumed pods, and an engine in step with them
    binding    the writes that carry out a decision
    plan       `vsched bind`
    scheduler  `vsched run`
"""
