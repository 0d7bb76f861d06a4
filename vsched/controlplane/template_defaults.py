"""Gives a pod template one form, whether it is as someone typed it or as the API server stores it.

The server fills in defaults, drops empty values and rewrites quantities. Here the defaults are taken out
instead, since that needs to know only their values, and not every place where they may be missing.
"""

import contextlib
from typing import Any

from vsched.objects.quantity import millis

Json = dict[str, Any]

_PROBE = {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3}
_CONTAINER = {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}
_FILE_MODE = {"defaultMode": 0o644}
# The API server's defaults, by the name of the field that holds the object, or the list of objects.
_DEFAULTS: dict[str, Json] = {
    "spec": {
        "restartPolicy": "Always",
        "dnsPolicy": "ClusterFirst",
        "schedulerName": "default-scheduler",
        "terminationGracePeriodSeconds": 30,
        "securityContext": {},
        "volumeMode": "Filesystem",  # in the spec of an ephemeral volume's claim
    },
    "containers": _CONTAINER,
    "initContainers": _CONTAINER,
    "ports": {"protocol": "TCP"},
    "livenessProbe": _PROBE,
    "readinessProbe": _PROBE,
    "startupProbe": _PROBE,
    "httpGet": {"path": "/", "scheme": "HTTP"},
    "fieldRef": {"apiVersion": "v1"},
    "resourceFieldRef": {"divisor": 0},
    "fileKeyRef": {"optional": False},
    "volumes": {"emptyDir": {}},
    "configMap": _FILE_MODE,
    "secret": _FILE_MODE,
    "projected": _FILE_MODE,
    "downwardAPI": _FILE_MODE,
    "serviceAccountToken": {"expirationSeconds": 3600},
    "iscsi": {"iscsiInterface": "default"},
    "rbd": {"pool": "rbd", "user": "admin", "keyring": "/etc/ceph/keyring"},
    "azureDisk": {"cachingMode": "ReadWrite", "kind": "Shared", "fsType": "ext4"},
}
# Maps whose keys are the user's own.
_TEXT_MAPS = frozenset(
    {"labels", "annotations", "nodeSelector", "matchLabels", "volumeAttributes", "options"}
)
_QUANTITY_MAPS = frozenset({"requests", "limits", "overhead"})
_QUANTITIES = frozenset({"sizeLimit", "divisor"})
# Fields in which false, 0 or {} is the same as nothing. In others, such as runAsUser, it is a value.
_ZERO_IS_ABSENT = frozenset(
    {"metadata", "resources", "hostNetwork", "hostPID", "hostIPC", "hostPort", "stdin", "stdinOnce", "tty"}
    | {"readOnly", "initialDelaySeconds", *_PROBE, *_TEXT_MAPS, *_QUANTITY_MAPS}
)


def without_defaults(template: Json) -> Json:
    """Return a template or a pod without what the API server would fill in, with quantities as numbers."""
    return _object(template, "")


def _object(fields: Json, holder: str) -> Json:
    """Return an object without defaults and empty values. `holder` is the name of the field that has it."""
    defaults = _DEFAULTS.get(holder, {})
    kept = {}
    for name, written in fields.items():
        value = _value(written, name)
        is_empty = value in (None, []) or (value == "" and name != "storageClassName")
        if not (is_empty or value == defaults.get(name) or (not value and name in _ZERO_IS_ABSENT)):
            kept[name] = value
    if alias := kept.pop("serviceAccount", None):
        kept.setdefault("serviceAccountName", alias)
    for image, policy in (("image", "imagePullPolicy"), ("reference", "pullPolicy")):
        if policy in kept and kept[policy] == _default_pull_policy(str(kept.get(image))):
            del kept[policy]
    return kept


def _value(value: Any, name: str) -> Any:
    """Return the value of the field `name` in its one form."""
    if isinstance(value, list):
        return [_value(item, name) for item in value if item is not None]
    if not isinstance(value, dict):
        return _quantity(value) if name in _QUANTITIES else value
    if name in _TEXT_MAPS:
        return {key: text or "" for key, text in value.items()}
    if name in _QUANTITY_MAPS:
        return {key: _quantity(each or 0) for key, each in value.items()}
    return _object(value, name)


def _quantity(value: Any) -> Any:
    """Return a quantity in thousandths, or as it is if it is none."""
    with contextlib.suppress(ValueError, TypeError):
        return millis(value)
    return value


def _default_pull_policy(image: str) -> str:
    """Return the policy that an image gets: Always for the tag `latest`, which is also the default tag."""
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"
