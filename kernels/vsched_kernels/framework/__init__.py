"""Runs a profile's plugins over the nodes: filtering, sampling and scoring."""
