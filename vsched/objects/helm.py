"""Helm's hooks, which `helm template` prints beside the objects of a release."""

from vsched.objects.manifests import Metadata

HOOK = "helm.sh/hook"
# The others are for `helm test`, `helm uninstall` and `helm rollback`.
RELEASE_EVENTS = frozenset({"pre-install", "post-install", "pre-upgrade", "post-upgrade"})


def hook_events(metadata: Metadata) -> frozenset[str]:
    """Return the events at which Helm creates an object. There are none if it is no hook."""
    events = (metadata.annotations or {}).get(HOOK)
    return frozenset() if events is None else frozenset(map(str.strip, str(events).lower().split(",")))
