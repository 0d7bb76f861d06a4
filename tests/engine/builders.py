"""Small clusters written in a line or two, and ways to run them."""

import warnings

import vsched
from vsched.config.loader import default_config
from vsched.engine.batch import Batch
from vsched.engine.engine import Engine
from vsched.engine.result import Result, Seconds
from vsched.engine.utilisation import SavedUsage
from vsched.features import RELEASES
from vsched.synthetic.parts import HOSTNAME, timestamp


def node(name, cpu="4", memory="8Gi", labels=None, resources=None, images=(), **spec):
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name, **(labels or {})}},
        "spec": spec,
        "status": {
            "allocatable": {"cpu": cpu, "memory": memory, "pods": "110", **(resources or {})},
            "images": images,
        },
    }


def pod(
    name, cpu="1", memory="1Gi", *, on=None, started=None, metadata=None, status=None, container=None, **spec
):
    main = {"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu, "memory": memory}}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name.partition("-")[0]}, **(metadata or {})},
        "spec": {"containers": [main | (container or {})], "nodeName": on, **spec},
        "status": {"startTime": None if started is None else timestamp(started), **(status or {})},
    }


def load(objects, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", vsched.InputWarning)
        return vsched.load(objects, **options)


def profiles(config):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", vsched.InputWarning)
        return vsched.load_config(config) if config else default_config()


def plugin_args(name, **args):
    return {"profiles": [{"pluginConfig": [{"name": name, "args": args}]}]}


def schedule(objects, config=None, **options):
    """The rows of the result, by pod name."""
    rows = vsched.schedule(load(objects), profiles(config), **options).placements.to_dicts()
    return {row["name"]: row for row in rows}


def hosts(objects, config=None, **options):
    return {name: row["node"] for name, row in schedule(objects, config, **options).items()}


def run(engine, pods):
    reading = SavedUsage(engine.state)
    made = Batch(engine, pods).run()
    return Result(engine.catalog, engine.names, made, (reading, SavedUsage(engine.state)), Seconds(0, 0))


def rows_with(cluster, config, **options):
    return run(Engine.of(cluster, profiles(config), **options), cluster.pending).placements.to_dicts()


def assert_as_plain(objects, config, oldest=RELEASES[0], queued=False, **options):
    """Compare under the oldest and the newest release, which between them have each switch on and off."""
    for version in (oldest, RELEASES[-1]):
        cluster = load(objects, kubernetes_version=version, queued=queued)
        plain = rows_with(cluster, config, plain=True, **options)
        assert len(plain) == len(cluster.pending) > 0
        assert rows_with(cluster, config, **options) == plain, version


def weights(**by_plugin):
    enabled = [{"name": name, "weight": weight} for name, weight in by_plugin.items()]
    return {"profiles": [{"plugins": {"score": {"enabled": enabled}}}]}
