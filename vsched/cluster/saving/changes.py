"""What an answer has changed in a cluster, by the names of the objects."""

from dataclasses import dataclass, field
from typing import Any

from vsched.cluster.devices.allocation import DeviceChoice
from vsched.controlplane.job_failure import Action
from vsched.objects.meta import Object
from vsched.objects.pod import Pod, PodSpec
from vsched.objects.store import Key, Reference

Json = dict[str, Any]


@dataclass
class Changes:
    """What the scheduler and the controllers did. What follows from that, as for budgets, is worked out."""

    # The pods that have left. A pod in `replaced` or `created` may take the name of one of these.
    gone: set[Key] = field(default_factory=set)
    terminating: dict[Key, str] = field(default_factory=dict)  # those that a lost node keeps, with that node
    replaced: dict[Key, PodSpec] = field(default_factory=dict)  # made again, alike but for this spec
    created: dict[Key, Pod] = field(default_factory=dict)  # made from a template, before admission
    withheld: set[Key] = field(default_factory=set)  # those of these two that a StatefulSet holds back
    hosts: dict[Key, str] = field(default_factory=dict)  # the node of each pod that got one
    unready: set[Key] = field(default_factory=set)  # those of them that do not become ready
    devices: dict[Key, list[DeviceChoice]] = field(default_factory=dict)  # of the pods in `hosts`
    deallocated: set[Key] = field(default_factory=set)  # the ResourceClaims that lost the devices they had
    volumes: dict[Key, str] = field(default_factory=dict)  # by claim: the volume that it was given
    selected_nodes: dict[Key, str] = field(default_factory=dict)  # by claim: where it is provisioned
    job_failures: dict[Key, list[tuple[Key, Action]]] = field(default_factory=dict)  # by Job, with the pods
    # The objects that are new or different, other than pods. A struct has only the fields that vsched reads,
    # so it changes just those of a manifest. None deletes the object.
    objects: dict[Reference, Object | Json | None] = field(default_factory=dict)
    removed_nodes: set[str] = field(default_factory=set)  # they take their pods and their own objects along
    unnominated: set[Key] = field(default_factory=set)  # the pending pods that are nominated to no node now
