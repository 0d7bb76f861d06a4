"""Gives the cluster that results from some changes, as a dump that any command reads."""
