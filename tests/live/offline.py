"""Fills a cache by hand, and runs a scheduler on it, for the tests that need no control plane."""

import msgspec

from vsched.features import DEFAULT_FEATURES
from vsched.live.api.client import ApiClient
from vsched.live.api.resources import IF_SERVED, WATCHED, decode, key_of
from vsched.live.cache.cache import SchedulerCache
from vsched.live.cache.engine_sync import EngineSync
from vsched.live.scheduler.loop import SchedulingLoop
from vsched.live.scheduler.metrics import Metrics
from vsched.live.scheduler.profiles import with_scheduler_name
from vsched.objects import kinds

KINDS = {each.kind.__name__: each.kind for each in WATCHED + IF_SERVED}


def put(cache, obj, present=True, version=1):
    """Deliver a manifest to a cache, or its deletion, as a watch would."""
    obj = dict(obj)
    name = obj["metadata"]["name"]
    scope = {"namespace": "default"} if kinds.KINDS[obj["kind"]].namespaced else {}
    obj["metadata"] = {**scope, "uid": name, **obj["metadata"], "resourceVersion": str(version)}
    if obj["kind"] == "Pod":
        obj["spec"] = {"schedulerName": "default-scheduler", **obj["spec"]}
    decoded = decode(KINDS[obj["kind"]], msgspec.Raw(msgspec.json.encode(obj)))
    cache.apply(KINDS[obj["kind"]], key_of(decoded.metadata), decoded if present else None)


def synced_cache(*objects, features=DEFAULT_FEATURES):
    """Return a cache of these manifests, and an EngineSync that is current with it."""
    cache = SchedulerCache({"vsched"})
    cache.features = features
    for obj in objects:
        put(cache, obj)
    sync = EngineSync(cache, with_scheduler_name(None, None))
    sync.catch_up()
    return cache, sync


def dry_run_scheduler(cache, tasks, config=None):
    """Return a scheduler named vsched in a dry run. Its client has no server, since it makes no request."""
    config = with_scheduler_name(config, None)
    return SchedulingLoop(ApiClient(None, None, 1), cache, config, Metrics(), tasks, dry_run=True)
