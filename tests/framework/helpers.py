"""Shorthands for scheduling a few objects with plugins."""

import vsched
from tests.engine.builders import load, profiles


def schedule(objects, *plugins, config=None):
    """Schedule objects, and return the rows of the result by pod name."""
    rows = vsched.schedule(load(objects), profiles(config).with_plugins(*plugins)).placements.to_dicts()
    return {row["name"]: row for row in rows}


def hosts(objects, *plugins, config=None):
    """Schedule objects, and return each pending pod's node by pod name."""
    return {name: row["node"] for name, row in schedule(objects, *plugins, config=config).items()}


def enabling(name, weight=0, **args):
    """Return a configuration that enables one plugin, with these args."""
    plugins = {"multiPoint": {"enabled": [{"name": name, "weight": weight}]}}
    return {"profiles": [{"plugins": plugins, "pluginConfig": [{"name": name, "args": args}]}]}
