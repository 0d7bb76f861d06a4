"""How many new nodes a backlog needs."""
