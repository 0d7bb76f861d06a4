"""Apps with rules about other pods: topology spread, affinity and anti-affinity."""

from collections.abc import Iterator
from random import Random

from vsched.synthetic.parts import (
    HOSTNAME,
    RACK,
    ZONE,
    apart,
    apart_from_others,
    combined,
    pod,
    pod_spec,
    spread,
    together,
)
from vsched.synthetic.plausible.common import (
    common_app,
    highly_available,
    racked_node,
    tuned_app,
    untainted_fleet,
)
from vsched.synthetic.standard import AppTemplate, app, app_names, backlog
from vsched.synthetic.workload import Object, Workload

_JOB_PODS = 8
_TENANTS = 100


def _spread_at_each_level(rng: Random, name: str, *, hard: bool) -> AppTemplate:
    """Return an app that spreads over zones, racks and nodes."""
    constraints = [spread(name, key, hard=hard) for key in (ZONE, RACK, HOSTNAME)]
    return common_app(rng, name, topologySpreadConstraints=constraints)


def _racks(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    yield from untainted_fleet(rng, nodes)
    yield from backlog(rng, [_spread_at_each_level(rng, name, hard=False) for name in app_names(pods)], pods)


def _hard_hosts(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    yield from untainted_fleet(rng, nodes)
    apps = [_spread_at_each_level(rng, f"app-{index}", hard=True) for index in range(4)]
    yield from backlog(rng, apps, pods)


def _deployments(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield small apps that must spread over zones, and prefer to keep their pods apart."""
    yield from untainted_fleet(rng, nodes)
    apps = []
    for name in app_names(pods, replicas=8):
        constraints = [spread(name, ZONE, hard=True), spread(name, HOSTNAME, hard=False)]
        affinity = combined(apart(name, HOSTNAME, 100), apart(name, ZONE, 50))
        apps.append(tuned_app(rng, name, topologySpreadConstraints=constraints, affinity=affinity))
    yield from backlog(rng, apps, pods)


def _call_graph(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield apps that prefer the racks of two apps that they call, and the nodes of a third."""
    yield from untainted_fleet(rng, nodes)
    names = app_names(pods)
    apps = []
    for name in names:
        callees = [together(rng.choice(names), key, rng.randint(1, 100)) for key in (RACK, RACK, HOSTNAME)]
        apps.append(common_app(rng, name, affinity=combined(*callees)))
    yield from backlog(rng, apps, pods)


def _rack_affinity(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    yield from untainted_fleet(rng, nodes)
    apps = [
        common_app(rng, name, affinity=together(name, RACK, 50) | apart(name, HOSTNAME, 100))
        for name in app_names(pods)
    ]
    yield from backlog(rng, apps, pods)


def _exclusive(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield one job after another, each of which needs one node to itself."""
    yield from untainted_fleet(rng, nodes)
    for first in range(0, pods, _JOB_PODS):
        name = f"job-{first // _JOB_PODS}"
        affinity = together(name, HOSTNAME) | apart_from_others("app", name, HOSTNAME)
        spec = pod_spec("job", 1000, 1024, affinity=affinity)
        yield from (pod(f"{name}-{index}", name, spec) for index in range(min(_JOB_PODS, pods - first)))


def _tenants(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    yield from untainted_fleet(rng, nodes)
    names = [f"tenant-{index}" for index in range(_TENANTS)]
    apps = [common_app(rng, name, affinity=apart_from_others("app", name, HOSTNAME)) for name in names]
    yield from backlog(rng, apps, pods)


def _overfull(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield nodes of four cores, and small apps of which a node holds one to three pods."""
    yield from (racked_node(index, 4, 16) for index in range(nodes))
    apps = [
        app(name, rng.randrange(1000, 3800), 1024, **highly_available(name))
        for name in app_names(pods, replicas=10)
    ]
    yield from backlog(rng, apps, pods)


WORKLOADS = {
    "racks": Workload("Apps of 100 pods that prefer to spread over zones, racks and nodes", _racks),
    "hard-hosts": Workload("Four apps that must spread over zones, racks and nodes", _hard_hosts),
    "deployments": Workload("Apps of 8 pods with their own requests, spread and anti-affinity", _deployments),
    "call-graph": Workload("Apps of 100 pods that prefer to be near three other apps", _call_graph),
    "rack-affinity": Workload("Apps of 100 pods that prefer to share racks, but not nodes", _rack_affinity),
    "exclusive": Workload("Jobs of 8 pods that each keep all other jobs off their node", _exclusive),
    "tenants": Workload("100 tenants that each keep all others off their nodes", _tenants),
    "overfull": Workload("Far more pods than fit, with zone spread and anti-affinity", _overfull),
}
