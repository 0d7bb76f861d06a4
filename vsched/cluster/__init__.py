"""Packs objects into the tables of a catalog."""
