"""vsched in a real cluster: watches keep the engine current, and its decisions become API writes."""
