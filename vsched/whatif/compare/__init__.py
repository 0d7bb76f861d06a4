"""One backlog on several clusters, under several configurations, with several seeds."""
