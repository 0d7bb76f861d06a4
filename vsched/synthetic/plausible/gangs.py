"""Large gangs, of which most do not fit."""

from collections.abc import Callable, Iterator
from random import Random

from vsched.synthetic.parts import GPU, POD_GROUP, labelled, pod, pod_group
from vsched.synthetic.plausible.common import racked_node, tuned_app
from vsched.synthetic.plausible.preemption import full_cluster
from vsched.synthetic.standard import AppTemplate, app
from vsched.synthetic.workload import Object, Workload

_MEMBERS = 64


def _gangs(pods: int, template: Callable[[str], AppTemplate]) -> Iterator[Object]:
    """Yield one PodGroup after another with its members. `template` gives the app of a gang's name."""
    for first in range(0, pods, _MEMBERS):
        name = f"gang-{first // _MEMBERS}"
        members = min(_MEMBERS, pods - first)
        spec = template(name).spec
        yield pod_group(name, members)
        yield from (labelled(pod(f"{name}-{rank}", name, spec), {POD_GROUP: name}) for rank in range(members))


def _short(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield nodes of which two in five have GPUs, and members that each need all of one node's."""
    gpus = {GPU: "8"}
    for index in range(nodes):
        yield racked_node(index, 96, 768, resources=gpus if index % 5 < 2 else {})
    yield from _gangs(pods, lambda name: tuned_app(rng, name, devices=gpus))


def _preempting(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    yield from full_cluster(rng, nodes, budgets=True)
    yield from _gangs(
        pods, lambda name: app(name, rng.randrange(9000, 16_000), 4096, priorityClassName="high")
    )


WORKLOADS = {
    "gangs-short": Workload("Gangs of 64 that need GPUs, of which there are too few", _short, has_gangs=True),
    "gangs-preempt": Workload(
        "Gangs of 64 that preempt under budgets, until the victims run out", _preempting, has_gangs=True
    ),
}
